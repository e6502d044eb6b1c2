// A report's timeline in a fixed number of columns, so that a chart of it does not grow with the
// program.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "ferry/api/report/report.h"

namespace ferry {

inline constexpr int kColumnCount = 500;

struct Column {
  struct Lane {
    double busy = 0;                        // As a share of the column.
    const Report::Span* longest = nullptr;  // The step that takes the most of it.
    double longest_share = 0;
  };

  std::array<Lane, kEngineCount> lanes;
  double recomputing = 0;    // Part of the compute lane's share.
  int64_t device_bytes = 0;  // The most that is live.
  int64_t host_bytes = 0;
};

// The later iterations of a long loop get the average of its first ones.
std::vector<Column> MakeColumns(const Report& report);

}  // namespace ferry
