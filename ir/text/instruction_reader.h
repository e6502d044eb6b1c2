#pragma once

#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "ferry/ir/module.h"
#include "ferry/ir/text/scanner.h"

namespace ferry {

// By their names in the text, which the module may have had to change.
using ComputationsByName = absl::flat_hash_map<std::string_view, Computation*>;

// Reads `{ instructions }` into `computation`, which may call those in `callable`. Unless `in` has
// failed, it then has a root, and no gap among its parameters.
void ReadInstructions(Scanner& in, const ComputationsByName& callable, Computation& computation);

}  // namespace ferry
