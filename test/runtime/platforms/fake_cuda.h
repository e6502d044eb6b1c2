// A stand-in for CUDA's driver, built on the host platform, so that the code of the GPU platforms
// runs without a GPU. It insists on a current context and on the right direction for each copy,
// and it reads pageable memory early, as the real one may.
#pragma once

#include <cstdint>
#include <memory>

#include "ferry/runtime/device/device.h"
#include "ferry/support/math.h"

namespace ferry {

struct FakeCudaSettings {
  int capability = 90;
  int64_t device_bytes = kGiB;
  int64_t pinnable_bytes = kGiB;
  bool registers = true;
  int max_pitch = 1 << 30;
  bool refuses_boxes = false;
};

// The settings are those of every fake device from now on.
absl::StatusOr<std::unique_ptr<Device>> OpenFakeCuda(const FakeCudaSettings& settings);

// The copies that the driver has taken since the last call.
int64_t TakeFakeCudaCopyCount();

}  // namespace ferry
