// What a report says first: whether the program fits, its time, and what the plan does for that.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ferry/api/report/numbering.h"
#include "ferry/api/report/report.h"

namespace ferry {

struct Finding {
  std::string_view topic;
  std::string text;  // Whole sentences, with the user's names between backticks.
};

std::vector<Finding> MakeOverview(const Report& report, const Numbering& numbering);

// The exact totals behind it, a line each.
std::vector<std::string> DescribeTotals(const PlanSummary& summary);

// "4.86 s", "12.3 ms"
std::string FormatSeconds(double seconds);

}  // namespace ferry
