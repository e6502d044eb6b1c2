// All that a platform provides. The rest of the runtime reaches platforms/ through this alone.
#pragma once

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "ferry/runtime/device/device.h"

namespace ferry {

class AttentionLibrary;
class Communicator;
class ConvolutionLibrary;
class FftLibrary;
class GemmLibrary;
class KernelRegistry;
class SolverLibrary;
struct AttentionDescriptor;
struct ConvolutionDescriptor;
struct GemmDescriptor;
struct LapackLibrary;
struct Meeting;

// A null member is something that the platform lacks.
struct PlatformSupport {
  template <typename Library>
  using Loader = absl::StatusOr<Library*> (*)(Device&);
  // Needs no device, so that a plan can count it anywhere.
  template <typename Call>
  using ScratchBytes = int64_t (*)(const Call&);

  absl::StatusOr<std::unique_ptr<Device>> (*open)(const DeviceOptions&) = nullptr;
  absl::Status (*register_kernels)(KernelRegistry&) = nullptr;
  absl::StatusOr<std::unique_ptr<Communicator>> (*connect)(Device&, const Meeting&) = nullptr;

  Loader<GemmLibrary> gemm = nullptr;
  ScratchBytes<GemmDescriptor> gemm_scratch = nullptr;
  ScratchBytes<GemmDescriptor> many_gemms_scratch = nullptr;  // For MultiplyAll.
  bool may_lack_gemm = false;  // Then generated kernels multiply. Otherwise that is an error.
  Loader<SolverLibrary> solver = nullptr;
  Loader<FftLibrary> fft = nullptr;
  Loader<AttentionLibrary> attention = nullptr;
  ScratchBytes<AttentionDescriptor> attention_scratch = nullptr;
  Loader<ConvolutionLibrary> convolution = nullptr;
  ScratchBytes<ConvolutionDescriptor> convolution_scratch = nullptr;
  const LapackLibrary* lapack = nullptr;
};

#define FERRY_PLATFORM(name, spelling, support) const PlatformSupport& support();
#include "ferry/runtime/device/platforms.def"

const PlatformSupport& SupportOf(Platform platform);
inline const PlatformSupport& SupportOf(const Device& device) {
  return SupportOf(device.description().platform);
}

}  // namespace ferry
