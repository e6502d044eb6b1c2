#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ferry/runtime/device/device_memory.h"
#include "ferry/runtime/program/buffer_use.h"

namespace ferry {

// Runs one step of the host platform on private copies of just the bytes that it declares, with
// filler around them and in place of all that it does not declare as read. A stray write changes
// the filler, and a stray read or a missing write makes the results depend on it.
class UseChecker {
 public:
  UseChecker(const BufferUses& uses, absl::FunctionRef<DeviceMemory(const Slice&)> locate);

  // The copy of `memory`, which is where `slice` really is.
  DeviceMemory Redirect(const Slice& slice, DeviceMemory memory);

  // Calls `run`, which does the step's work through Redirect, more than once. If all is well, the
  // results are then in the real memory.
  absl::Status Check(absl::FunctionRef<absl::Status()> run);

 private:
  using Bytes = std::vector<std::byte>;

  struct LocatedUse {
    BufferUse use;
    std::byte* real;
    std::byte* copy = nullptr;
  };

  // The copy of some overlapping uses, between two guards.
  struct Block {
    std::byte* real;
    int64_t size;
    Slice first_use;
    Bytes storage;
    std::byte* copy = nullptr;
  };

  Block& AddBlock(const Slice& slice, std::byte* real, int64_t size);
  // Gives the contents of each use that is a write.
  absl::StatusOr<std::vector<Bytes>> Attempt(absl::FunctionRef<absl::Status()> run,
                                             std::byte filler);
  absl::Status CheckOnlyWritesChanged(const std::vector<Bytes>& before);

  std::vector<LocatedUse> uses_;
  std::deque<Block> blocks_;
  absl::Status undeclared_;
};

}  // namespace ferry
