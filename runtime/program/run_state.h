#pragma once

#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "ferry/runtime/device/kernel.h"
#include "ferry/runtime/program/scalar_expr.h"
#include "ferry/runtime/program/thunk.h"

namespace ferry {

class Peers;
struct DiskTransfer;
struct HostCall;

struct LoopState {
  int64_t iteration = 0;      // Since the loop was last entered.
  int64_t run_iteration = 0;  // Since the run began; rotations follow this one.
  bool continues = false;     // What the condition last gave.
};

// What one run offers its thunks. Only the launching thread uses it.
class RunState {
 public:
  virtual ~RunState() = default;

  virtual DeviceMemory Resolve(const Slice& slice) = 0;
  // One of the program's kernels.
  virtual const Kernel& kernel(std::string_view name) const = 0;
  virtual LoopState& loop(int32_t number) = 0;
  // Blocks for a load, until what writes its slice is over.
  virtual absl::StatusOr<Dims> Evaluate(const ScalarFormula& formula) = 0;
  virtual void CountCopy(MemorySpace from, MemorySpace to, int64_t bytes) = 0;

  // Enqueues one of the current thunk's Bodies().
  virtual absl::Status EnqueueBody(int64_t index) = 0;

  virtual absl::Status StartHostCall(const HostCall& call, Stream& stream) = 0;
  virtual absl::Status FinishHostCall(const HostCall& call, Stream& stream) = 0;

  // Copies one of the current thunk's Loads() to `destination`, and waits for that.
  virtual absl::Status Load(const Slice& /*slice*/, void* /*destination*/) {
    return absl::UnimplementedError("this kind of run cannot load an array");
  }

  // Enqueues a read or a write of that allocation, which is on the disk.
  virtual absl::Status TransferDisk(int32_t /*allocation*/, const DiskTransfer& /*transfer*/,
                                    Stream& /*stream*/) {
    return absl::UnimplementedError("this kind of run has no disk");
  }

  // Null unless the run is one of several devices'.
  virtual Peers* peers() { return nullptr; }
};

}  // namespace ferry
