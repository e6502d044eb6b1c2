#pragma once

#include <utility>

#include "ferry/runtime/device/device.h"
#include "ferry/runtime/device/device_memory.h"

namespace ferry {

// The sole owner of memory from Device::Allocate. The device must outlive it, and freeing is not
// ordered on any stream.
class DeviceMemoryHandle {
 public:
  DeviceMemoryHandle() = default;
  DeviceMemoryHandle(Device& device, DeviceMemory memory) : device_(&device), memory_(memory) {}

  DeviceMemoryHandle(DeviceMemoryHandle&& other) noexcept
      : device_(other.device_), memory_(std::exchange(other.memory_, {})) {}

  DeviceMemoryHandle& operator=(DeviceMemoryHandle&& other) noexcept {
    if (this != &other) {
      Free();
      device_ = other.device_;
      memory_ = std::exchange(other.memory_, {});
    }
    return *this;
  }

  ~DeviceMemoryHandle() { Free(); }

  const DeviceMemory& memory() const { return memory_; }
  DeviceMemory* mutable_memory() { return &memory_; }

 private:
  void Free() {
    if (memory_.data != nullptr) device_->WarnIfError(device_->Deallocate(memory_));
  }

  Device* device_ = nullptr;
  DeviceMemory memory_;
};

}  // namespace ferry
