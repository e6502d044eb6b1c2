// An embedder's own implementations of `custom-call` targets. They hold for the whole process, and
// are registered before the modules that use them are compiled. Thread-safe.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "ferry/ir/shape.h"
#include "ferry/runtime/device/device.h"
#include "ferry/runtime/device/kernel_registry.h"

namespace ferry {

// One execution of a custom call. A copy stays good until the run is over.
struct CustomCall {
  // Dense and row-major, in whichever space the module put it.
  struct Array {
    template <typename T>
    T* data() const {
      return static_cast<T*>(memory.data);
    }

    const Shape& shape;
    DeviceMemory memory;
  };

  Stream& stream;
  // Tuples are flattened. A result in `output_to_operand_aliasing` has the memory of its operand.
  std::vector<Array> operands;
  std::vector<Array> results;
  std::string_view config;  // The backend_config, without quotes and escapes.
};

// Enqueues the work on the call's stream: with RunOnCpu on the host platform, and through its
// native_handle on a GPU. Only that work may touch the arrays. Runs may call it from many threads.
using CustomCallHandler = std::function<absl::Status(const CustomCall&)>;

// Fails if the target is one of Ferry's own, or already has an implementation on that platform.
absl::Status RegisterCustomCall(const std::string& target, Platform platform,
                                CustomCallHandler handler);

// The kernel takes a pointer for each operand and each result, and then the first result's element
// count as an int64_t. It is launched with a work item for each of those elements.
absl::Status RegisterCustomKernel(const std::string& target, Platform platform, KernelSpec kernel);

absl::StatusOr<const CustomCallHandler*> FindCustomCall(const std::string& target,
                                                        Platform platform);

}  // namespace ferry
