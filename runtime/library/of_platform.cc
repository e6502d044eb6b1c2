// Finds each library, and its need of scratch memory, in the table of the platform.

#include "ferry/runtime/device/platform_support.h"
#include "ferry/runtime/library/attention_library.h"
#include "ferry/runtime/library/convolution_library.h"
#include "ferry/runtime/library/lapack_library.h"
#include "ferry/runtime/library/libraries.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

template <typename Library>
absl::StatusOr<Library*> Load(PlatformSupport::Loader<Library> loader, Device& device,
                              std::string_view what) {
  if (loader != nullptr) return loader(device);
  return absl::NotFoundError(
      Cat("the ", Spelling(device.description().platform), " platform has no library for ", what));
}

template <typename Call>
int64_t BytesOrZero(PlatformSupport::ScratchBytes<Call> bytes, const Call& call) {
  return bytes != nullptr ? bytes(call) : 0;
}

}  // namespace

absl::StatusOr<GemmLibrary*> GemmLibrary::Of(Device& device) {
  return Load(SupportOf(device).gemm, device, "matrix products");
}

absl::StatusOr<SolverLibrary*> SolverLibrary::Of(Device& device) {
  return Load(SupportOf(device).solver, device, "solves");
}

absl::StatusOr<FftLibrary*> FftLibrary::Of(Device& device) {
  return Load(SupportOf(device).fft, device, "FFTs");
}

absl::StatusOr<AttentionLibrary*> AttentionLibrary::Of(Device& device) {
  return Load(SupportOf(device).attention, device, "attention");
}

absl::StatusOr<ConvolutionLibrary*> ConvolutionLibrary::Of(Device& device) {
  return Load(SupportOf(device).convolution, device, "convolutions");
}

const LapackLibrary& LapackLibrary::For(const Device& device, const LapackDescriptor& call) {
  const LapackLibrary* own = SupportOf(device).lapack;
  return own != nullptr && own->takes(call) ? *own : *SupportOf(Platform::kHost).lapack;
}

bool LacksBlas(Device& device) {
  return SupportOf(device).may_lack_gemm && absl::IsNotFound(GemmLibrary::Of(device).status());
}

int64_t GemmScratchBytes(const GemmDescriptor& gemm, Platform platform) {
  return BytesOrZero(SupportOf(platform).gemm_scratch, gemm);
}

int64_t ManyGemmsScratchBytes(const GemmDescriptor& largest, Platform platform) {
  return BytesOrZero(SupportOf(platform).many_gemms_scratch, largest);
}

int64_t AttentionScratchBytes(const AttentionDescriptor& attention, Platform platform) {
  return BytesOrZero(SupportOf(platform).attention_scratch, attention);
}

int64_t ConvolutionScratchBytes(const ConvolutionDescriptor& convolution, Platform platform) {
  return BytesOrZero(SupportOf(platform).convolution_scratch, convolution);
}

}  // namespace ferry
