// The details of a report, which its text and its page both show.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "ferry/api/report/numbering.h"
#include "ferry/api/report/report.h"
#include "ferry/api/report/rows.h"

namespace ferry {

struct Table {
  enum class Weight : uint8_t { kNone, kBytes, kSeconds };

  std::string title;
  Weight weight = Weight::kNone;  // What its rows are compared by.
  std::vector<Row> rows;
};

// The description with the count: of arrays before it, and of steps after it.
std::string LabelOf(const Row& row, Table::Weight weight);

// Those that have rows, with their long tails summed.
std::vector<Table> MakeTables(const Report& report, const Numbering& numbering);

// These two fold their rows, but do not sum the tail.
std::vector<Row> RecomputedRows(const Report& report, const Numbering& numbering);

template <typename Decision>
std::vector<Row> DecisionRows(const std::vector<Decision>& decisions, const Numbering& numbering) {
  std::vector<Row> rows;
  for (const Decision& decision : decisions) {
    Row& row = rows.emplace_back(decision.summary);
    if constexpr (requires { decision.bytes; }) row.bytes = decision.bytes;
  }
  return Fold(std::move(rows), numbering);
}

}  // namespace ferry
