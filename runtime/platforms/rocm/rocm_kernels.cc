#include "ferry/runtime/platforms/rocm/rocm_kernels.h"

#include <string_view>

#include "ferry/runtime/device/make_batch_pointers.h"

namespace ferry {
namespace {

using std::literals::operator""sv;

// A code object for each architecture, which the build bundles from make_batch_pointers.hip.
constexpr std::string_view kMakeBatchPointers =
#include "rocm/make_batch_pointers.inc"
    ;

}  // namespace

absl::Status RegisterRocmKernels(KernelRegistry& registry) {
  return registry.Register<MakeBatchPointersKernel>(
      Platform::kRocm, {.image = {.format = KernelImage::Format::kAmdCodeObject,
                                  .names = {std::string(MakeBatchPointersKernel::kName)},
                                  .code = std::string(kMakeBatchPointers)},
                        .block_size = 256});
}

}  // namespace ferry
