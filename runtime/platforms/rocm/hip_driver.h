// AMD's HIP runtime: what Ferry uses of it beyond gpu/driver_api.h, and how it is opened.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "ferry/runtime/platforms/gpu/driver.h"

namespace ferry::gpu {

// The layout of ROCm 5, which later releases keep under the symbol's unversioned name.
struct HipProperties {
  std::array<std::byte, 336> unused_head;
  int32_t compute_units;
  std::array<std::byte, 56> unused_middle;
  std::array<char, 256> architecture;  // "gfx90a:sramecc+:xnack-"
  std::array<std::byte, 60> unused_before_pitch;
  size_t max_pitch;
  std::array<std::byte, 72> unused_tail;
};

inline constexpr int kHipCopyByAddress = 4;  // HIP finds the direction itself.

struct HipApi : DriverApi {
#define FERRY_HIP_FUNCTION(member, symbol, ...) EntryPoint<__VA_ARGS__> member;
#include "ferry/runtime/platforms/rocm/hip_functions.def"
#undef FERRY_HIP_FUNCTION
};

absl::StatusOr<SharedLibrary> OpenHipLibrary();
absl::StatusOr<HipApi> LoadHipApi();
absl::StatusOr<std::unique_ptr<Driver>> OpenHipDriver(const HipApi& api, int ordinal);

}  // namespace ferry::gpu
