// Ties steps to the user's arrays, whose names say more than those of copies and slices do.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ferry/passes/cost/memory_usage.h"

namespace ferry {

class ArgumentTracer {
 public:
  explicit ArgumentTracer(const MemoryUsage& memory);

  // The argument leaf that a transfer moves, or the largest that another step reads. A slice, a
  // cast or any other value that is made from just one argument counts as that argument.
  std::optional<int32_t> ArgumentOf(const Instruction& step) const;

  // Which slice along the first axis of a stacked argument it works on, as a copy of an unrolled
  // scan's body does.
  std::optional<int64_t> SliceOf(const Instruction& step) const;

 private:
  using Sources = std::vector<std::optional<int32_t>>;

  void Trace(const MemoryUsage& memory, const Dataflow& flow, const Sources& parameters);
  void TraceSlices(const Dataflow& entry);

  absl::flat_hash_map<const Instruction*, std::optional<int32_t>> arguments_;
  absl::flat_hash_map<const Instruction*, int64_t> slices_;
};

}  // namespace ferry
