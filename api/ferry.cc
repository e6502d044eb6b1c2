#include "ferry/api/ferry.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "ferry/api/machine/dnn_probe.h"
#include "ferry/api/machine/this_machine.h"
#include "ferry/ir/parser.h"
#include "ferry/runtime/disk/disk_store.h"
#include "ferry/runtime/library/libraries.h"
#include "ferry/runtime/program/errors.h"
#include "ferry/support/progress.h"
#include "ferry/support/strings.h"

namespace ferry {

std::optional<Platform> ParsePlatform(std::string_view name) {
  const std::string lower = absl::AsciiStrToLower(ToAbsl(name));
  if (lower == "cpu") return Platform::kHost;
  for (const Platform it : kPlatforms) {
    if (Spelling(it) == lower) return it;
  }
  return std::nullopt;
}

absl::StatusOr<std::shared_ptr<Executor>> OpenExecutor(std::optional<Platform> platform,
                                                       const DeviceOptions& options) {
  if (platform || options.simulated_link_rate)
    return Executor::Open(platform.value_or(Platform::kHost), options);
  absl::Status unusable;
  for (const Platform gpu : kPlatforms) {
    if (IsCpu(gpu)) continue;
    auto executor = Executor::Open(gpu, options);
    if (executor.ok()) {
      const DeviceDescription& card = (*executor)->device().description();
      const absl::Status known = Target::FromName(card.target).status();
      if (known.ok()) return executor;
      unusable.Update(WithContext(card.name, known));
    } else if (!absl::IsNotFound(executor.status())) {
      unusable.Update(executor.status());
    }
  }
  FERRY_ASSIGN_OR_RETURN(auto executor, Executor::Open(Platform::kHost, options));
  if (!unusable.ok()) {
    executor->device().Warn(
        Cat("running on the CPU, since the GPU cannot be used: ", unusable.message()));
  }
  return executor;
}

absl::StatusOr<CompileOptions> OptionsFor(Device& device, CompileOptions options,
                                          int64_t resident_argument_bytes) {
  // A mistake in it should not wait for the end of a long compilation.
  if (!options.spill_directory.empty()) {
    FERRY_RETURN_IF_ERROR(DiskStore::In(options.spill_directory).status());
  }
  FERRY_ASSIGN_OR_RETURN(MachineDescription machine, MachineOf(device));
  options.target = std::move(machine.target);
  if (!IsCpu(device.description().platform)) {
    options.target.hardware.memory_bytes += resident_argument_bytes;
  }
  if (options.progress == nullptr) options.progress = Progress::OfThisThread();
  if (LacksBlas(device)) options.use_blas = false;
  if (device.description().platform == Platform::kCuda && options.use_dnn) {
    FERRY_ASSIGN_OR_RETURN(options.library_probe, CudnnProbeOf(device));
    options.use_dnn = options.library_probe != nullptr;
  }
  return options;
}

absl::StatusOr<std::unique_ptr<Executable>> Compile(std::shared_ptr<Executor> executor,
                                                    SourceFile source, CompileOptions options) {
  FERRY_ASSIGN_OR_RETURN(const std::unique_ptr<Module> module, ParseModule(std::move(source)));
  FERRY_ASSIGN_OR_RETURN(options, OptionsFor(executor->device(), std::move(options)));
  return Compile(std::move(executor), *module, Compiler(std::move(options)));
}

absl::StatusOr<std::unique_ptr<Executable>> Compile(std::shared_ptr<Executor> executor,
                                                    Module& module, const Compiler& compiler) {
  FERRY_ASSIGN_OR_RETURN(const CompileOptions needed,
                         OptionsFor(executor->device(), {.use_dnn = false}));
  if (compiler.options().target.name != needed.target.name) {
    return absl::InvalidArgumentError(Cat("the compiler's target is ",
                                          compiler.options().target.name, ", but the device needs ",
                                          needed.target.name));
  }
  FERRY_ASSIGN_OR_RETURN(Compiler::Compiled compiled, compiler.Compile(module));
  return Executable::Load(std::move(executor), std::move(compiled.program));
}

}  // namespace ferry
