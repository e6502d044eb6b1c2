// NVIDIA's driver: what Ferry uses of it beyond gpu/driver_api.h, and how it is opened.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "ferry/runtime/platforms/gpu/driver.h"

namespace ferry::gpu {

enum class CudaAttribute : int32_t {
  kMaxPitch = 11,
  kMultiprocessors = 16,
  kMemoryClock = 36,
  kMemoryBusWidth = 37,
  kCapabilityMajor = 75,
  kCapabilityMinor = 76,
  kRegistersInPlace = 91,
  kHasPools = 115,
};

enum class CudaMemoryType : int32_t { kUnknown = 0, kHost = 1, kDevice = 2 };

inline constexpr int kCudaPointerMemoryType = 2;

struct CudaBoxCopy {
  struct Side {
    size_t x, y, z, level;
    CudaMemoryType type;
    void* host;
    void* device;
    void* array;
    void* reserved;
    size_t pitch;
    size_t rows_per_plane;
  };

  Side from;
  Side to;
  size_t width, height, depth;
};

struct CudaApi : DriverApi {
#define FERRY_CUDA_FUNCTION(member, symbol, ...) EntryPoint<Result(__VA_ARGS__)> member;
#include "ferry/runtime/platforms/cuda/cuda_functions.def"
#undef FERRY_CUDA_FUNCTION
};

std::string CudaVersionText(int version);  // "12.8"

absl::StatusOr<SharedLibrary> OpenCudaDriverLibrary();
absl::StatusOr<CudaApi> LoadCudaApi();

// Holds the GPU's primary context, which it shares with the rest of the process.
absl::StatusOr<std::unique_ptr<Driver>> OpenCudaDriver(const CudaApi& api, int ordinal);

}  // namespace ferry::gpu
