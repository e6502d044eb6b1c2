// Gives every temporary an offset. Each computation packs its own into one block for each memory
// space, reusing bytes by liveness; a loop's or branch's blocks are scratch memory of its step.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "ferry/passes/cost/memory_usage.h"

namespace ferry {

// What libraries and vector loads are fastest with.
inline constexpr int64_t kBufferAlignment = 256;

// Lowering knows only these two spaces. The disk comes later, in codegen/spilling/.
template <typename T>
struct BySpace {
  T& operator[](MemorySpace space) { return space == MemorySpace::kHost ? host : device; }
  const T& operator[](MemorySpace space) const {
    return space == MemorySpace::kHost ? host : device;
  }

  T device{};
  T host{};
};

// Where one computation's temporaries and scratch memory lie within its blocks.
struct FrameLayout {
  struct Scratch {
    BySpace<int64_t> offset;
    BySpace<int64_t> size;
  };

  BySpace<int64_t> size;
  std::vector<int64_t> offsets;  // By buffer, for the temporaries; of a ring, its first slot's.
  std::vector<Scratch> scratch;  // By step. A loop's holds its body's block, then its condition's.
};

class BufferAssignment {
 public:
  // `scratch_bytes` is asked about each step that is not control flow.
  BufferAssignment(const MemoryUsage& memory,
                   absl::FunctionRef<BySpace<int64_t>(const FlowStep&)> scratch_bytes);

  const FrameLayout& of(const Computation* computation) const { return frames_.at(computation); }

 private:
  BySpace<int64_t> NestedBytes(const Instruction& control_flow) const;

  absl::flat_hash_map<const Computation*, FrameLayout> frames_;
};

}  // namespace ferry
