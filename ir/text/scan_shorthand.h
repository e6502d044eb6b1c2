// `scan(inputs..., carries...)` applies a body to each slice of the inputs along one dimension.
// The body maps (slices..., carries...) to (outputs..., carries...), and the result is the stacked
// outputs followed by the last carries. No module holds a scan: it is read as a call.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "ferry/ir/instruction.h"
#include "ferry/ir/text/scanner.h"

namespace ferry {

struct ScanAttrs {
  std::optional<int64_t> dimension;
  std::optional<int64_t> carry_count;
  bool is_reverse = false;
  bool is_associative = false;
};

// Returns false, having read nothing, if `name` is not one of ScanAttrs.
bool ReadScanAttribute(Scanner& in, std::string_view name, ScanAttrs& scan);

// `call` has the shape, operands and body of a scan. Gives it a callee that performs the scan in
// place of the body, or fails `in` if they do not fit together.
void ExpandScan(Scanner& in, const ScanAttrs& scan, Instruction& call);

}  // namespace ferry
