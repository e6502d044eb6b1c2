// What NCCL, RCCL and Gloo have in common.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "ferry/ir/collective_descriptor.h"
#include "ferry/runtime/device/device.h"

namespace ferry {

// One member's part in a collective. Members are counted by their place in the group.
struct Exchange {
  CollectiveDescriptor::Kind kind = {};
  ElementType type = ElementType::kU8;
  Opcode reduction = Opcode::kAdd;
  DeviceMemory input;
  DeviceMemory output;
  // Of a permute: other members. Without a source the output is left alone.
  std::optional<int> source;
  std::optional<int> target;
};

// One device's connections to the others of a group.
class Communicator {
 public:
  virtual ~Communicator() = default;

  virtual absl::Status Enqueue(const Exchange& exchange, Stream& stream) = 0;

  // Any thread may call these two.

  // A failure that the library has noticed and that will fail no stream.
  virtual absl::Status Poll() { return absl::OkStatus(); }
  // Ends the work in flight, whose results are then undefined, and makes all later work fail.
  virtual void Abort() = 0;
};

// What a member needs to find the others. Only `on_failure` is used after that.
struct Meeting {
  int member = 0;
  int size = 1;
  std::string interface;  // Of the network, for every socket that listens.
  std::function<absl::Status(const std::string& key, const std::string& value)> post;
  std::function<absl::StatusOr<std::string>(const std::string& key)> await;
  std::function<absl::Status()> status;                 // Not OK once there is no point in waiting.
  std::function<void(const absl::Status&)> on_failure;  // For work on a stream, before it ends.
};

// Returns once all members have called it. The device's context must be current.
using Connector =
    std::function<absl::StatusOr<std::unique_ptr<Communicator>>(Device&, const Meeting&)>;

// Gloo for the CPU, and NCCL or RCCL for a GPU.
absl::StatusOr<std::unique_ptr<Communicator>> ConnectWithLibrary(Device& device,
                                                                 const Meeting& meeting);

}  // namespace ferry
