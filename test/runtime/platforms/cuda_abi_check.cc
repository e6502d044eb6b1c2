// Compiles only if Ferry's declarations agree with CUDA's header. Empty without that header.
#if __has_include(<cuda.h>)
#include <cuda.h>

#include <string_view>

#include "ferry/runtime/platforms/cuda/cuda_driver.h"
#include "test/runtime/platforms/abi_check.h"

namespace ferry::gpu {

// The header redirects each outdated symbol to its successor with a macro.
#define FERRY_EXPANDED(symbol) #symbol
#define FERRY_CHECK_FUNCTION(name, symbol, ...)                           \
  static_assert(kSameSignature<Result(__VA_ARGS__), decltype(::symbol)>); \
  static_assert(std::string_view(name) == FERRY_EXPANDED(symbol) ||       \
                std::string_view(name) == "cuEventElapsedTime");
#define FERRY_DRIVER_FUNCTION(member, cuda, hip, ...) FERRY_CHECK_FUNCTION(#cuda, cuda, __VA_ARGS__)
#define FERRY_CUDA_FUNCTION(member, cuda, ...) FERRY_CHECK_FUNCTION(#cuda, cuda, __VA_ARGS__)
#include "ferry/runtime/platforms/cuda/cuda_functions.def"
#include "ferry/runtime/platforms/gpu/driver_functions.def"

static_assert(kSameSignature<StreamCallback, std::remove_pointer_t<CUstreamCallback>>);

static_assert(Same(Result::kSuccess, CUDA_SUCCESS));
static_assert(Same(Result::kInvalidValue, CUDA_ERROR_INVALID_VALUE));
static_assert(Same(Result::kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY));
static_assert(Same(Result::kStubLibrary, CUDA_ERROR_STUB_LIBRARY));
static_assert(Same(Result::kNoDevice, CUDA_ERROR_NO_DEVICE));
static_assert(Same(CudaAttribute::kMemoryClock, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE));
static_assert(Same(CudaAttribute::kMemoryBusWidth, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH));
static_assert(Same(Result::kNotFound, CUDA_ERROR_NOT_FOUND));
static_assert(Same(Result::kNotReady, CUDA_ERROR_NOT_READY));
static_assert(Same(PoolAttribute::kReleaseThreshold, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD));
static_assert(Same(PoolAttribute::kReserved, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT));
static_assert(Same(PoolAttribute::kReservedHigh, CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH));
static_assert(Same(PoolAttribute::kUsed, CU_MEMPOOL_ATTR_USED_MEM_CURRENT));
static_assert(Same(PoolAttribute::kUsedHigh, CU_MEMPOOL_ATTR_USED_MEM_HIGH));
static_assert(Same(JitOption::kErrorLog, CU_JIT_ERROR_LOG_BUFFER));
static_assert(Same(JitOption::kErrorLogSize, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES));
static_assert(Same(kStreamNonBlocking, CU_STREAM_NON_BLOCKING));
static_assert(Same(kEventWithoutTiming, CU_EVENT_DISABLE_TIMING));
static_assert(Same(kHostPortableAndMapped, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP));
static_assert(Same(kHostPortableAndMapped,
                   CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP));
static_assert(Same(CudaAttribute::kMaxPitch, CU_DEVICE_ATTRIBUTE_MAX_PITCH));
static_assert(Same(CudaAttribute::kMultiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT));
static_assert(Same(CudaAttribute::kCapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR));
static_assert(Same(CudaAttribute::kCapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
static_assert(Same(CudaAttribute::kRegistersInPlace,
                   CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM));
static_assert(Same(CudaAttribute::kHasPools, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED));
static_assert(Same(CudaMemoryType::kHost, CU_MEMORYTYPE_HOST));
static_assert(Same(CudaMemoryType::kDevice, CU_MEMORYTYPE_DEVICE));
static_assert(Same(kCudaPointerMemoryType, CU_POINTER_ATTRIBUTE_MEMORY_TYPE));

static_assert(Same(PoolProperties().allocation_type, CU_MEM_ALLOCATION_TYPE_PINNED));
static_assert(Same(PoolProperties().location_type, CU_MEM_LOCATION_TYPE_DEVICE));
static_assert(offsetof(PoolProperties, location_type) == offsetof(CUmemPoolProps, location.type));
static_assert(offsetof(PoolProperties, device) == offsetof(CUmemPoolProps, location.id));
#if CUDA_VERSION >= 12020
static_assert(offsetof(PoolProperties, maximum_size) == offsetof(CUmemPoolProps, maxSize));
#endif

#define FERRY_CHECK_FIELD(ours, theirs) \
  static_assert(offsetof(CudaBoxCopy, ours) == offsetof(CUDA_MEMCPY3D, theirs))
FERRY_CHECK_FIELD(from.type, srcMemoryType);
FERRY_CHECK_FIELD(from.host, srcHost);
FERRY_CHECK_FIELD(from.device, srcDevice);
FERRY_CHECK_FIELD(from.pitch, srcPitch);
FERRY_CHECK_FIELD(from.rows_per_plane, srcHeight);
FERRY_CHECK_FIELD(to.type, dstMemoryType);
FERRY_CHECK_FIELD(to.host, dstHost);
FERRY_CHECK_FIELD(to.device, dstDevice);
FERRY_CHECK_FIELD(to.pitch, dstPitch);
FERRY_CHECK_FIELD(to.rows_per_plane, dstHeight);
FERRY_CHECK_FIELD(width, WidthInBytes);
FERRY_CHECK_FIELD(height, Height);
FERRY_CHECK_FIELD(depth, Depth);

}  // namespace ferry::gpu
#endif
