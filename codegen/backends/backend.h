// What differs between targets on the way from LLVM IR to machine code.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ferry/passes/target.h"
#include "ferry/runtime/device/kernel.h"

namespace llvm {
class Module;
}  // namespace llvm

namespace ferry {

// A processor, as LLVM names it.
struct Machine {
  std::string triple;
  std::string processor;
  std::string features;
};

// Several threads use one back end at once, each on its own module.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual KernelImage::Format format() const = 0;
  virtual Machine machine() const = 0;
  virtual void RegisterWithLlvm() const = 0;
  // Makes the lowered functions of `kernels` launchable, and resolves all that they call.
  virtual absl::Status Adapt(llvm::Module& module,
                             absl::Span<const KernelLaunch> kernels) const = 0;
  // Turns what LLVM emits into what a device loads.
  virtual absl::StatusOr<std::string> Link(std::string emitted) const { return emitted; }
};

std::unique_ptr<Backend> MakeBackend(const Target& target);

std::unique_ptr<Backend> MakeCpuBackend();
std::unique_ptr<Backend> MakeNvptxBackend(const Target& target);
std::unique_ptr<Backend> MakeAmdgpuBackend(const Target& target);
std::unique_ptr<Backend> MakeSimtBackend(const Target& target);

}  // namespace ferry
