// Compiles only if Ferry's declarations agree with NCCL's header. Empty without that header.
#if __has_include(<nccl.h>) && __has_include(<cuda_runtime.h>)
#include <nccl.h>

#include "ferry/runtime/platforms/gpu/nccl_communicator.h"
#include "test/runtime/platforms/abi_check.h"

namespace ferry::gpu {

using UniqueId = NcclApi::UniqueId;
#define FERRY_NCCL_FUNCTION(member, symbol, ...) \
  static_assert(kSameSignature<int(__VA_ARGS__), decltype(::symbol)>);
#include "ferry/runtime/platforms/gpu/nccl_functions.def"
static_assert(kSameSignature<std::remove_pointer_t<decltype(NcclApi::error_text)>,
                             decltype(ncclGetErrorString)>);
static_assert(kSameSignature<std::remove_pointer_t<decltype(NcclApi::last_error)>,
                             decltype(ncclGetLastError)>);

static_assert(Same(0, ncclSuccess) && Same(NcclApi::kInProgress, ncclInProgress));

constexpr ncclConfig_t kConfig = NCCL_CONFIG_INITIALIZER;
static_assert(NcclApi::Config().magic == kConfig.magic);
static_assert(NcclApi::Config().version == NCCL_VERSION(2, 14, 0));
static_assert(NcclApi::Config().next_field == NCCL_CONFIG_UNDEF_INT);
static_assert(offsetof(NcclApi::Config, magic) == offsetof(ncclConfig_t, magic));
static_assert(offsetof(NcclApi::Config, version) == offsetof(ncclConfig_t, version));
static_assert(offsetof(NcclApi::Config, blocking) == offsetof(ncclConfig_t, blocking));

static_assert(Same(NcclApi::TypeOf(ElementType::kS8), ncclInt8));
static_assert(Same(NcclApi::TypeOf(ElementType::kU8), ncclUint8));
static_assert(Same(NcclApi::TypeOf(ElementType::kS32), ncclInt32));
static_assert(Same(NcclApi::TypeOf(ElementType::kU32), ncclUint32));
static_assert(Same(NcclApi::TypeOf(ElementType::kS64), ncclInt64));
static_assert(Same(NcclApi::TypeOf(ElementType::kU64), ncclUint64));
static_assert(Same(NcclApi::TypeOf(ElementType::kF16), ncclFloat16));
static_assert(Same(NcclApi::TypeOf(ElementType::kBF16), ncclBfloat16));
static_assert(Same(NcclApi::TypeOf(ElementType::kF32), ncclFloat32));
static_assert(Same(NcclApi::TypeOf(ElementType::kF64), ncclFloat64));
static_assert(Same(NcclApi::ReductionOf(Opcode::kAdd), ncclSum));
static_assert(Same(NcclApi::ReductionOf(Opcode::kMultiply), ncclProd));
static_assert(Same(NcclApi::ReductionOf(Opcode::kMaximum), ncclMax));
static_assert(Same(NcclApi::ReductionOf(Opcode::kMinimum), ncclMin));

}  // namespace ferry::gpu
#endif
