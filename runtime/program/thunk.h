// Thunk, the base class of every step, and the lanes that steps run on.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "ferry/runtime/device/device_memory.h"
#include "ferry/runtime/program/buffer_use.h"
#include "ferry/runtime/program/step_traits.h"

namespace ferry {

class Device;
class RunState;
class Stream;
class Thunk;
struct Program;
struct StepData;

using ThunkSequence = std::vector<std::unique_ptr<Thunk>>;

// The streams of a run. kLauncher is the launching thread itself: a step there is over before the
// next is enqueued, and touches no bytes but its Loads().
enum class Lane : uint8_t {
  kCompute,
  kHostToDevice,
  kDeviceToHost,
  kHostCompute,
  kDiskRead,
  kDiskWrite,
  kNetwork,
  kLauncher
};
inline constexpr int kLaneCount = 8;

std::string_view Spelling(Lane lane);

// An execution edge waits for its source to finish, a scheduling edge only for it to start.
enum class EdgeKind : uint8_t { kExecution, kScheduling };

// What orders steps without being memory, such as a token. Compared by identity. A control
// dependency is a resource that the earlier step writes and the later one reads.
struct Resource {
  EdgeKind order = EdgeKind::kExecution;
};

struct ResourceUse {
  std::shared_ptr<const Resource> resource;
  bool writes = false;
};

// What a thunk works with during one run.
struct ThunkContext {
  DeviceMemory operator[](const Slice& slice) const;

  Stream& stream;  // The thunk's lane, already waiting for all that the thunk depends on.
  RunState& run;   // Kernels, loop counters, statistics; see run_state.h.
};

// One step of a program. It holds nothing of any one run, so runs may share it.
class Thunk {
 public:
  // `name` is that of the instruction, for traces and errors.
  explicit Thunk(std::string name) : name_(std::move(name)) {}
  virtual ~Thunk() = default;

  const std::string& name() const { return name_; }
  virtual Lane lane() const { return Lane::kCompute; }

  // Every byte that the step touches, in a stable order. There is no default, since an empty list
  // would silently mean that the step depends on nothing. Nested thunks list their own.
  virtual BufferUses Uses() const = 0;

  // The reads among Uses() that the launching thread makes, such as those of a ScalarExpr.
  virtual std::vector<Slice> Loads() const { return {}; }

  const std::vector<ResourceUse>& resource_uses() const { return resource_uses_; }
  void AddResourceUse(ResourceUse use) { resource_uses_.push_back(std::move(use)); }

  // The sequences that control flow runs.
  virtual std::vector<const ThunkSequence*> Bodies() const { return {}; }

  // Whether the step is a loop, a host call, a collective and so on. By default it is none of them.
  virtual StepTraits traits() const { return {}; }

  // Checks the step against the program that holds it, whose allocations its uses lie within.
  // Unless overridden, a step can reach device memory alone.
  virtual absl::Status Validate(const Program& program) const;

  // What the step does, for --emit=thunks: "kernel softmax_0 <<<128, 256>>>".
  virtual std::string Describe() const = 0;

  // Does once, on loading, what the first run would otherwise pay for. May be repeated.
  virtual absl::Status Initialize(Device& /*device*/) const { return absl::OkStatus(); }

  virtual absl::Status Enqueue(const ThunkContext& context) const = 0;

  // Sets the kind of `data`, for saving; see steps/steps.h. False for an embedder's own thunk.
  virtual bool ToData(StepData& /*data*/) const { return false; }

 private:
  std::string name_;
  std::vector<ResourceUse> resource_uses_;
};

// Each kind of step is saved as a struct, such as CopyStep, whose ToThunk makes the thunk again
// from its own fields and from this. ToThunk moves the bodies out, and gives null if the step is
// malformed.
struct StepFrame {
  const std::string& name;
  std::vector<ThunkSequence>& bodies;
};

// Visits each thunk, and then those nested in it.
void ForEachThunk(const ThunkSequence& thunks, absl::FunctionRef<void(const Thunk&)> visit);

}  // namespace ferry
