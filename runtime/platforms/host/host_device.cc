#include "ferry/runtime/platforms/host/host_device.h"

#include "ferry/runtime/memory/system_memory.h"
#include "ferry/runtime/platforms/host/host_stream.h"
#include "ferry/support/physical_memory.h"
#include "ferry/support/strings.h"
#include "ferry/support/thread_pool.h"

namespace ferry {
namespace {

absl::StatusOr<DeviceDescription> Describe(Platform platform, const DeviceOptions& options) {
  if (options.ordinal != 0) {
    return absl::NotFoundError(Cat("there is no device ", options.ordinal, ": the ",
                                   Spelling(platform), " platform has only device 0"));
  }
  const int cores = UsableCoreCount();
  if (platform == Platform::kHost) return DeviceDescription{platform, "CPU", "host", cores};
  const int lanes = options.simt_lanes;
  if (lanes != 32 && lanes != 64) {
    return absl::InvalidArgumentError(Cat("cannot emulate ", lanes, " lanes, expected 32 or 64"));
  }
  return DeviceDescription{platform, Cat("CPU emulating a GPU of ", lanes, " lanes"),
                           Cat("simt", lanes), cores};
}

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> HostDevice::Open(Platform platform,
                                                         const DeviceOptions& options) {
  FERRY_ASSIGN_OR_RETURN(DeviceDescription description, Describe(platform, options));
  std::unique_ptr<HostDevice> device(new HostDevice(std::move(description)));
  if (const std::optional<double> rate = options.simulated_link_rate) {
    if (!(*rate >= 1)) {
      return absl::InvalidArgumentError(
          Cat("a simulated link has ", *rate, " bytes a second, expected at least 1"));
    }
    for (auto& link : device->links_) link = std::make_unique<SimulatedLink>(*rate);
  }
  FERRY_RETURN_IF_ERROR(device->StartUp());
  return device;
}

absl::StatusOr<std::unique_ptr<Stream>> HostDevice::CreateStream() { return MakeHostStream(*this); }

absl::StatusOr<std::unique_ptr<Event>> HostDevice::CreateEvent(bool for_timing) {
  return MakeHostEvent(for_timing);
}

absl::StatusOr<std::vector<std::shared_ptr<Kernel>>> HostDevice::Load(const KernelImage& image) {
  if (image.format != KernelImage::Format::kCpuFunctions) {
    return absl::InvalidArgumentError(
        Cat("the ", Spelling(description_.platform), " platform cannot load a GPU's code"));
  }
  std::vector<std::shared_ptr<Kernel>> kernels;
  for (size_t i = 0; i < image.names.size(); ++i) {
    if (i >= image.functions.size() || image.functions[i] == nullptr) {
      return absl::NotFoundError(Cat("the image has no kernel '", image.names[i], "'"));
    }
    kernels.push_back(std::make_shared<HostKernel>(image.functions[i], image.owner));
  }
  return kernels;
}

absl::Status HostDevice::CheckClaim(DeviceMemory memory) const {
  if (memory.size == 0) return absl::OkStatus();
  if (memory.data == nullptr) return absl::InvalidArgumentError("found a null address");
  const std::optional<DeviceMemory> rest = allocations().From(memory.data);
  if (!rest) return absl::OkStatus();
  if (rest->space != memory.space) {
    return absl::InvalidArgumentError(Cat("found ", SpaceName(rest->space), " memory, expected ",
                                          SpaceName(memory.space), " memory"));
  }
  if (rest->size < memory.size) {
    return absl::InvalidArgumentError(
        Cat("found ", rest->size, " bytes to the end of the allocation, expected ", memory.size));
  }
  return absl::OkStatus();
}

int64_t HostDevice::Capacity(MemorySpace /*space*/) const { return PhysicalMemoryBytes(); }

absl::StatusOr<void*> HostDevice::Obtain(int64_t bytes, MemorySpace /*space*/,
                                         Attempt /*attempt*/) {
  return AllocateSystemMemory(bytes);
}

absl::Status HostDevice::Release(DeviceMemory memory) {
  FreeSystemMemory(memory.data, memory.size);
  return absl::OkStatus();
}

}  // namespace ferry
