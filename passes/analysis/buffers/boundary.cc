#include "ferry/passes/analysis/buffers/boundary.h"

#include <algorithm>

#include "ferry/passes/analysis/buffers/dataflow.h"
#include "ferry/support/math.h"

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

int64_t StreamingChunkBytes(int64_t spare_bytes, int64_t host_bytes) {
  // Streaming keeps some pieces of several arrays in flight.
  constexpr int64_t kChunksInSpareMemory = 32;
  // Smaller chunks than these would cost more steps than they save memory.
  constexpr int64_t kMaxChunkCount = 256;
  constexpr int64_t kLeastChunkBytes = 4 * kKiB;
  return CeilPowerOfTwo(std::max(
      {spare_bytes / kChunksInSpareMemory, kLeastChunkBytes, host_bytes / kMaxChunkCount}));
}

int64_t InstructionCount(const Module& module) {
  int64_t count = 0;
  for (const Computation* it : module.ControlFlowComputations()) count += it->instruction_count();
  return count;
}

}  // namespace ferry
