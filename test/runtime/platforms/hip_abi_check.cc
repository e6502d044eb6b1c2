// Compiles only if Ferry's declarations agree with HIP's header. Empty without that header.
#if __has_include(<hip/hip_runtime_api.h>)
// NOLINTBEGIN(readability-identifier-naming)
#define __HIP_PLATFORM_AMD__
#define __HIP_DISABLE_CPP_FUNCTIONS__
// NOLINTEND(readability-identifier-naming)
#include <hip/hip_runtime_api.h>

#include "ferry/runtime/platforms/rocm/hip_driver.h"
#include "test/runtime/platforms/abi_check.h"

namespace ferry::gpu {

// Picks the exported function from among its overloads for C++.
// NOLINTNEXTLINE(readability-identifier-naming)
constexpr hipError_t (&hipMallocFromPoolAsync)(void**, size_t, hipMemPool_t,
                                               hipStream_t) = ::hipMallocFromPoolAsync;

#define FERRY_DRIVER_FUNCTION(member, cuda, hip, ...) \
  static_assert(kSameSignature<Result(__VA_ARGS__), std::remove_reference_t<decltype(hip)>>);
#include "ferry/runtime/platforms/gpu/driver_functions.def"

// From ROCm 6 the header declares a newer layout, under another symbol.
#if HIP_VERSION_MAJOR < 6
#define FERRY_HIP_FUNCTION(member, symbol, ...) \
  static_assert(kSameSignature<__VA_ARGS__, decltype(symbol)>);
#include "ferry/runtime/platforms/rocm/hip_functions.def"

static_assert(offsetof(HipProperties, compute_units) ==
              offsetof(hipDeviceProp_t, multiProcessorCount));
static_assert(offsetof(HipProperties, architecture) == offsetof(hipDeviceProp_t, gcnArchName));
static_assert(offsetof(HipProperties, max_pitch) == offsetof(hipDeviceProp_t, memPitch));
#endif

static_assert(kSameSignature<StreamCallback, std::remove_pointer_t<hipStreamCallback_t>>);

static_assert(Same(Result::kSuccess, hipSuccess));
static_assert(Same(Result::kInvalidValue, hipErrorInvalidValue));
static_assert(Same(Result::kOutOfMemory, hipErrorOutOfMemory));
static_assert(Same(Result::kNoDevice, hipErrorNoDevice));
static_assert(Same(Result::kInvalidDevice, hipErrorInvalidDevice));
static_assert(Same(Result::kNotFound, hipErrorNotFound));
static_assert(Same(Result::kNotReady, hipErrorNotReady));
static_assert(Same(PoolAttribute::kReleaseThreshold, hipMemPoolAttrReleaseThreshold));
static_assert(Same(PoolAttribute::kReserved, hipMemPoolAttrReservedMemCurrent));
static_assert(Same(PoolAttribute::kReservedHigh, hipMemPoolAttrReservedMemHigh));
static_assert(Same(PoolAttribute::kUsed, hipMemPoolAttrUsedMemCurrent));
static_assert(Same(PoolAttribute::kUsedHigh, hipMemPoolAttrUsedMemHigh));
static_assert(Same(JitOption::kErrorLog, hipJitOptionErrorLogBuffer));
static_assert(Same(JitOption::kErrorLogSize, hipJitOptionErrorLogBufferSizeBytes));
static_assert(Same(kStreamNonBlocking, hipStreamNonBlocking));
static_assert(Same(kEventWithoutTiming, hipEventDisableTiming));
static_assert(Same(kHostPortableAndMapped, hipHostMallocPortable | hipHostMallocMapped));
static_assert(Same(kHostPortableAndMapped, hipHostRegisterPortable | hipHostRegisterMapped));
static_assert(Same(kHipCopyByAddress, hipMemcpyDefault));

static_assert(Same(PoolProperties().allocation_type, hipMemAllocationTypePinned));
static_assert(Same(PoolProperties().location_type, hipMemLocationTypeDevice));
static_assert(offsetof(PoolProperties, location_type) == offsetof(hipMemPoolProps, location.type));
static_assert(offsetof(PoolProperties, device) == offsetof(hipMemPoolProps, location.id));

}  // namespace ferry::gpu
#endif
