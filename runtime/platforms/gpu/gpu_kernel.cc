#include "ferry/runtime/platforms/gpu/gpu_kernel.h"

#include <array>
#include <bit>

#include "ferry/runtime/platforms/gpu/gpu_device.h"
#include "ferry/support/strings.h"

namespace ferry::gpu {
namespace {

absl::StatusOr<std::shared_ptr<void>> LoadModule(GpuDevice& device, const std::string& code) {
  std::array<char, 8192> log = {};
  std::array options = {JitOption::kErrorLog, JitOption::kErrorLogSize};
  std::array<void*, 2> values = {log.data(), std::bit_cast<void*>(log.size() - 1)};
  void* module = nullptr;
  const absl::Status loaded = device.driver().Call(device.api().module_load, &module, code.c_str(),
                                                   options.size(), options.data(), values.data());
  if (!loaded.ok()) {
    return absl::Status(loaded.code(), Cat("cannot load kernels: ", loaded.message(),
                                           log[0] != '\0' ? "\n" : "", log.data()));
  }
  return std::shared_ptr<void>(module, [&device](void* handle) {
    // Its kernels may still be running.
    device.WarnIfError(device.driver().Call(device.api().device_synchronize));
    device.WarnIfError(device.driver().Call(device.api().module_unload, handle));
  });
}

}  // namespace

absl::StatusOr<std::vector<std::shared_ptr<Kernel>>> LoadGpuKernels(GpuDevice& device,
                                                                    const KernelImage& image) {
  const Driver& driver = device.driver();
  if (image.format != driver.capabilities().code_format) {
    return absl::InvalidArgumentError(Cat("the ", Spelling(device.description().platform),
                                          " platform cannot load another platform's code"));
  }
  FERRY_ASSIGN_OR_RETURN(const std::shared_ptr<void> module, LoadModule(device, image.code));
  std::vector<std::shared_ptr<Kernel>> kernels;
  for (const std::string& name : image.names) {
    void* function = nullptr;
    FERRY_ASSIGN_OR_RETURN(const bool found,
                           driver.Try(Result::kNotFound, driver.api().module_function, &function,
                                      module.get(), name.c_str()));
    if (!found) return absl::NotFoundError(Cat("the image has no kernel '", name, "'"));
    kernels.push_back(std::make_shared<GpuKernel>(name, function, module));
  }
  return kernels;
}

}  // namespace ferry::gpu
