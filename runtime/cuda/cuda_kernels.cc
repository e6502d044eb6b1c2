#include "ferry/runtime/cuda/cuda_kernels.h"

#include <string_view>

#include "ferry/runtime/kernels/make_batch_pointers.h"

namespace ferry {
namespace {

using std::literals::operator""sv;

// PTX, which the build makes from make_batch_pointers.cu.
constexpr std::string_view kMakeBatchPointers =
#include "cuda/make_batch_pointers.inc"
    ;

}  // namespace

absl::Status RegisterCudaKernels(KernelRegistry& registry) {
  return registry.Register<MakeBatchPointersKernel>(
      Platform::kCuda, {.image = {.format = KernelImage::Format::kPtx,
                                  .names = {std::string(MakeBatchPointersKernel::kName)},
                                  .code = std::string(kMakeBatchPointers)},
                        .block_size = 128});
}

}  // namespace ferry
