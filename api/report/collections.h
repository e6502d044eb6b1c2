// The arguments as the user passed them: a tree of weights is one thing, not hundreds.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ferry/api/report/numbering.h"
#include "ferry/api/report/report.h"

namespace ferry {

struct Collection {
  std::string name;
  int64_t bytes = 0;
  std::vector<int32_t> arguments;
};

// Arguments whose paths begin alike. Largest first.
std::vector<Collection> CollectArguments(const Report& report, const Numbering& numbering);

}  // namespace ferry
