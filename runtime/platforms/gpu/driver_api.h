// What Ferry uses of the binary interface that CUDA's driver and HIP share. It is declared here so
// that the build needs neither's headers; where they are installed, a test compares it with them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "ferry/support/shared_library.h"

namespace ferry::gpu {

enum class Result : int32_t {
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kStubLibrary = 34,  // CUDA's.
  kNoDevice = 100,
  kInvalidDevice = 101,
  kNotFound = 500,
  kNotReady = 600,
};

enum class PoolAttribute : int32_t {
  kReleaseThreshold = 4,
  kReserved = 5,
  kReservedHigh = 6,
  kUsed = 7,
  kUsedHigh = 8,
};

enum class JitOption : int32_t { kErrorLog = 5, kErrorLogSize = 6 };

inline constexpr unsigned kStreamNonBlocking = 1;
inline constexpr unsigned kEventWithoutTiming = 2;
inline constexpr unsigned kHostPortableAndMapped = 3;  // For allocating and for registering.

struct PoolProperties {
  int32_t allocation_type = 1;  // Pinned, which is to say not managed.
  int32_t handle_types = 0;
  int32_t location_type = 1;  // A device.
  int32_t device = 0;
  void* windows_security = nullptr;
  size_t maximum_size = 0;  // From CUDA 12.2.
  std::array<uint8_t, 56> reserved = {};
};

using StreamCallback = void(void* stream, Result status, void* argument);

// A function of the driver's, with its name for error messages.
template <typename Signature>
struct EntryPoint;

template <typename Returned, typename... Parameters>
struct EntryPoint<Returned(Parameters...)> {
  void Bind(SharedLibrary& library, const char* name) {
    symbol = name;
    library.Require(symbol, function);
  }

  Returned (*function)(Parameters...) = nullptr;
  const char* symbol = "the driver";
};

struct DriverApi {
#define FERRY_DRIVER_FUNCTION(member, cuda, hip, ...) EntryPoint<Result(__VA_ARGS__)> member;
#include "ferry/runtime/platforms/gpu/driver_functions.def"
#undef FERRY_DRIVER_FUNCTION
};

}  // namespace ferry::gpu
