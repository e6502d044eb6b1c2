#include "ferry/passes/planning/boundary.h"

#include "ferry/passes/analysis/dataflow.h"

namespace ferry {

int64_t BoundaryBytes(const Module& module, MemorySpace space) {
  const ModuleHeader& header = module.header();
  const auto bytes_of = [&](const Shape& leaf) {
    return leaf.space() == space ? leaf.byte_size() : 0;
  };
  int64_t bytes = 0;
  for (const Shape& leaf : Shape::Tuple(header.parameter_shapes).Leaves()) bytes += bytes_of(leaf);
  const std::vector<std::optional<int32_t>> donors = DonatedLeaves(module);
  const std::vector<Shape> results = header.result_shape.Leaves();
  for (size_t leaf = 0; leaf < results.size(); ++leaf) {
    if (!donors[leaf]) bytes += bytes_of(results[leaf]);
  }
  return bytes;
}

int64_t InstructionCount(const Module& module) {
  int64_t count = 0;
  for (const Computation* it : module.ControlFlowComputations()) count += it->instruction_count();
  return count;
}

}  // namespace ferry
