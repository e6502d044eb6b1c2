// What the host and simt platforms provide. Their LAPACK also serves a GPU that lacks a routine.
#include <algorithm>
#include <functional>
#include <vector>

#include "ferry/runtime/device/on_host.h"
#include "ferry/runtime/device/platform_support.h"
#include "ferry/runtime/library/lapack_library.h"
#include "ferry/runtime/platforms/host/gloo/gloo_communicator.h"
#include "ferry/runtime/platforms/host/host_attention.h"
#include "ferry/runtime/platforms/host/host_convolution.h"
#include "ferry/runtime/platforms/host/host_device.h"
#include "ferry/runtime/platforms/host/host_kernels.h"
#include "ferry/runtime/platforms/host/host_lapack.h"
#include "ferry/runtime/platforms/host/host_libraries.h"
#include "ferry/runtime/platforms/host/openblas.h"
#include "ferry/support/shared_library.h"
#include "ferry/support/vendor_folders.h"

namespace ferry {
namespace {

absl::StatusOr<std::unique_ptr<Communicator>> ConnectWithGloo(Device& /*device*/,
                                                              const Meeting& meeting) {
  const std::string path = LibraryFolder() + "/libferry_gloo.so";
  FERRY_ASSIGN_OR_RETURN(SharedLibrary library, SharedLibrary::Open("Gloo", {path}));
  decltype(ferry_connect_with_gloo)* connect = nullptr;
  library.Require("ferry_connect_with_gloo", connect);
  FERRY_RETURN_IF_ERROR(library.status());
  absl::StatusOr<std::unique_ptr<Communicator>> made;
  connect(meeting, made);
  return made;
}

absl::Status PrepareLapack(Device& /*device*/, const LapackDescriptor& call) {
  FERRY_ASSIGN_OR_RETURN(const int type, BlasTypeIndex(call.type));
  return OpenBlas::Lapack(call.routine, type).status();
}

absl::Status RunLapack(Stream& stream, const LapackDescriptor& call,
                       absl::Span<const DeviceMemory> operands,
                       absl::Span<const DeviceMemory> results) {
  const auto run = std::bind_front(RunLapackOnCpu, call);
  if (!IsCpu(stream.device().description().platform))
    return RunOnHostNow(stream, operands, results, run);
  const auto addresses_of = [](absl::Span<const DeviceMemory> memories) {
    std::vector<void*> addresses(memories.size());
    std::ranges::transform(memories, addresses.begin(), &DeviceMemory::data);
    return addresses;
  };
  return stream.RunOnCpu(
      [run, in = addresses_of(operands), out = addresses_of(results)] { return run(in, out); });
}

constexpr LapackLibrary kLapack = {[](const LapackDescriptor&) { return true; }, PrepareLapack,
                                   RunLapack};

constexpr PlatformSupport kHost = {
    .open = [](const DeviceOptions& options) { return HostDevice::Open(Platform::kHost, options); },
    .register_kernels = RegisterHostKernels,
    .connect = ConnectWithGloo,
    .gemm = HostGemmLibrary,
    .solver = HostSolverLibrary,
    .fft = HostFftLibrary,
    .attention = HostAttentionLibrary,
    .attention_scratch = HostAttentionScratchBytes,
    .convolution = HostConvolutionLibrary,
    .convolution_scratch = CpuConvolutionScratchBytes,
    .lapack = &kLapack,
};

constexpr PlatformSupport kSimt = [] {
  PlatformSupport simt = kHost;
  simt.open = [](const DeviceOptions& options) {
    return HostDevice::Open(Platform::kSimt, options);
  };
  simt.register_kernels = nullptr;  // The host's call registers them for both platforms.
  return simt;
}();

}  // namespace

const PlatformSupport& HostPlatform() { return kHost; }
const PlatformSupport& SimtPlatform() { return kSimt; }

}  // namespace ferry
