#include "ferry/api/compiler.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "ferry/api/plan_search.h"
#include "ferry/codegen/lowering/lowering.h"
#include "ferry/passes/planning/decisions.h"
#include "ferry/support/status.h"

namespace ferry {
namespace {

using HostProgram = absl::StatusOr<std::shared_ptr<const Program>>;

bool HasDecisions(const Module& module) {
  return std::ranges::any_of(module.PostOrder(),
                             [](const Instruction* it) { return DecisionOf(*it).has_value(); });
}

}  // namespace

absl::Status Compiler::Optimize(Module& module) const {
  const MemoryLimits limits = LimitsOf(options_);
  if (!limits.device_bytes && !limits.host_bytes) return pipeline_.Run(module, options_, observer_);
  const std::unique_ptr<Module> original = module.Clone();
  FERRY_RETURN_IF_ERROR(pipeline_.Run(module, options_, observer_));
  if (!HasDecisions(module)) {
    FERRY_ASSIGN_OR_RETURN(const Program program, LowerForSize(module, options_));
    if (CheckLimits(FootprintOf(program), limits).ok()) return absl::OkStatus();
  }
  return Replan(*original, module);
}

absl::Status Compiler::Replan(const Module& original, Module& module) const {
  const auto compile = [this](Module& trial,
                              const CompileOptions& options) -> absl::StatusOr<Program> {
    FERRY_RETURN_IF_ERROR(pipeline_.Run(trial, options));
    return LowerForSize(trial, options);
  };
  const auto start = std::chrono::steady_clock::now();
  FERRY_ASSIGN_OR_RETURN(const CompileOptions planned, SearchPlan(original, options_, compile));
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  module = std::move(*original.Clone());
  if (observer_) observer_({"search-plan", /*changed=*/true, elapsed.count()}, module);
  return pipeline_.Run(module, planned, observer_);
}

absl::StatusOr<Program> Compiler::LowerForSize(const Module& module,
                                               const CompileOptions& options) const {
  KernelCompiler unused(options.target, /*cache_folder=*/"");
  return LowerToThunks(module, options, unused, [this](Module& host_module) -> HostProgram {
    Compiler host = ForHost();
    host.observer_ = nullptr;
    FERRY_ASSIGN_OR_RETURN(Lowered lowered, host.Lower(host_module));
    return std::make_shared<Program>(std::move(lowered.program));
  });
}

absl::StatusOr<Compiler::Lowered> Compiler::Lower(Module& module) const {
  FERRY_RETURN_IF_ERROR(Optimize(module));
  auto kernels = std::make_unique<KernelCompiler>(options_.target, cache_folder_);
  const auto compile_for_host = [this](Module& host_module) -> HostProgram {
    FERRY_ASSIGN_OR_RETURN(Compiled compiled, ForHost().Compile(host_module));
    return std::move(compiled.program);
  };
  FERRY_ASSIGN_OR_RETURN(Program program,
                         LowerToThunks(module, options_, *kernels, compile_for_host));
  return Lowered{std::move(program), std::move(kernels)};
}

absl::StatusOr<Compiler::Compiled> Compiler::Compile(Module& module) const {
  FERRY_ASSIGN_OR_RETURN(Lowered lowered, Lower(module));
  FERRY_ASSIGN_OR_RETURN(lowered.program.kernels, lowered.kernels->Compile());
  return Compiled{std::make_shared<Program>(std::move(lowered.program)),
                  lowered.kernels->cache_hit()};
}

Compiler Compiler::ForHost() const {
  Compiler host = *this;
  host.options_ = {.target = Target::Cpu(), .unroll_limit = options_.unroll_limit};
  return host;
}

}  // namespace ferry
