#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ferry/ir/shape.h"
#include "ferry/runtime/device/kernel.h"
#include "ferry/runtime/program/thunk.h"

namespace ferry {

// One block of memory that a run needs. No two overlap.
struct Allocation {
  MemorySpace space = MemorySpace::kDevice;
  int64_t size = 0;
  // The argument leaf that supplies it. If it is also a result, that argument is donated.
  std::optional<int64_t> argument;
  // The result leaf that it becomes. With neither, it holds constants or temporaries.
  std::optional<int64_t> result;
  // Read-only contents, put in place once on loading.
  std::optional<std::vector<std::byte>> constants;

  bool is_temporary() const { return !argument && !result && !constants; }
};

// A compiled module, not yet tied to a device. Its meaning is that of running its thunks one after
// the other; any order that respects their buffer uses gives the same bytes.
struct Program {
  std::string name;
  std::string target;
  // Leaves, with their memory spaces. Arrays are dense and row-major, and each has an allocation.
  std::vector<Shape> argument_shapes;
  std::vector<Shape> result_shapes;
  std::vector<Allocation> allocations;
  std::vector<KernelImage> kernels;
  ThunkSequence thunks;
  int32_t loop_count = 0;  // Loops are numbered from 0, for Rotation and ScalarExpr.
  // The largest buffers at the peak of each space, as text to add to an error about that space.
  std::string device_peak_note;
  std::string host_peak_note;
  // The leaves that the planner, not the module, has put on the host, in ascending order. To the
  // caller they are still device values, so a run moves them between the spaces as needed.
  std::vector<int64_t> rehomed_arguments;
  std::vector<int64_t> rehomed_results;
  // Where its allocations on the disk go. It belongs to one computer, and so is not saved.
  std::string spill_directory;
};

// A slice, with the space of its allocation.
struct PlacedSlice {
  Slice slice;
  MemorySpace space = MemorySpace::kDevice;
};

inline PlacedSlice Place(const Program& program, Slice slice) {
  return {slice, program.allocations[slice.allocation].space};
}

// Fails unless the slice's allocation is in the space that goes with it, and that is not the disk.
absl::Status CheckSpace(const Program& program, const PlacedSlice& placed);

}  // namespace ferry
