// All that a platform provides. The rest of the runtime reaches a GPU's platform through this
// alone; only the host's is also used directly.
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

// A null member is something that the platform lacks. Every platform needs `open` and `connect`.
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
  ScratchBytes<GemmDescriptor> many_gemms_scratch = nullptr;  // For GemmLibrary::MultiplyAll.
  // If set, generated kernels stand in for a BLAS that is not installed. If not, that is an error.
  bool may_lack_gemm = false;
  Loader<SolverLibrary> solver = nullptr;
  Loader<FftLibrary> fft = nullptr;
  Loader<AttentionLibrary> attention = nullptr;
  ScratchBytes<AttentionDescriptor> attention_scratch = nullptr;
  Loader<ConvolutionLibrary> convolution = nullptr;
  ScratchBytes<ConvolutionDescriptor> convolution_scratch = nullptr;
  const LapackLibrary* lapack = nullptr;
};

// HostPlatform(), CudaPlatform() and so on. Each is in platforms/*/*_platform.cc.
#define FERRY_PLATFORM(name, spelling, support) const PlatformSupport& support();
#include "ferry/runtime/device/platforms.def"

const PlatformSupport& SupportOf(Platform platform);
inline const PlatformSupport& SupportOf(const Device& device) {
  return SupportOf(device.description().platform);
}

}  // namespace ferry
