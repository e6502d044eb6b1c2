#include "ferry/runtime/platforms/cuda/cuda_kernels.h"

#include <string_view>

#include "ferry/runtime/device/make_batch_pointers.h"
#include "ferry/runtime/platforms/cuda/make_gemm_pointers.h"

namespace ferry {
namespace {

using std::literals::operator""sv;

// PTX, which the build makes from the .cu files.
constexpr std::string_view kMakeBatchPointers =
#include "cuda/make_batch_pointers.inc"
    ;

constexpr std::string_view kMakeGemmPointers =
#include "cuda/make_gemm_pointers.inc"
    ;

template <typename Trait>
absl::Status RegisterPtx(KernelRegistry& registry, std::string_view ptx) {
  return registry.Register<Trait>(Platform::kCuda, {.image = {.format = KernelImage::Format::kPtx,
                                                              .names = {std::string(Trait::kName)},
                                                              .code = std::string(ptx)},
                                                    .block_size = 128});
}

}  // namespace

absl::Status RegisterCudaKernels(KernelRegistry& registry) {
  FERRY_RETURN_IF_ERROR(RegisterPtx<MakeBatchPointersKernel>(registry, kMakeBatchPointers));
  return RegisterPtx<MakeGemmPointersKernel>(registry, kMakeGemmPointers);
}

}  // namespace ferry
