#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "ferry/runtime/buffer_use.h"
#include "ferry/runtime/device_memory.h"

namespace ferry {

class Device;
class RunState;
class Stream;

// The streams of a run.
enum class Lane : uint8_t { kCompute, kHostToDevice, kDeviceToHost, kHostCompute };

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
  // would silently mean that the step depends on nothing.
  virtual BufferUses Uses() const = 0;

  // What the step does, for --emit=thunks: "kernel softmax_0 <<<128, 256>>>".
  virtual std::string Describe() const = 0;

  // Does once, on loading, what the first run would otherwise pay for. May be repeated.
  virtual absl::Status Initialize(Device& /*device*/) const { return absl::OkStatus(); }

  virtual absl::Status Enqueue(const ThunkContext& context) const = 0;

 private:
  std::string name_;
};

using ThunkSequence = std::vector<std::unique_ptr<Thunk>>;

}  // namespace ferry
