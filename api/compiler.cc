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

bool HasLimits(const CompileOptions& options) {
  const MemoryLimits limits = LimitsOf(options);
  return limits.device_bytes || limits.host_bytes;
}

bool HasDecisions(const Module& module) {
  return std::ranges::any_of(module.PostOrder(),
                             [](const Instruction* it) { return DecisionOf(*it).has_value(); });
}

}  // namespace

absl::Status Compiler::Optimize(Module& module) const {
  if (!HasLimits(options_)) return pipeline_.Run(module, options_, observer_);
  return Fit(module, [&] { return LowerForSize(module, options_); }).status();
}

absl::StatusOr<Compiler::Lowered> Compiler::Fit(Module& module, Lowering lower) const {
  const std::unique_ptr<Module> original = HasLimits(options_) ? module.Clone() : nullptr;
  FERRY_RETURN_IF_ERROR(pipeline_.Run(module, options_, observer_));
  if (original == nullptr) return lower();
  if (!HasDecisions(module)) {
    FERRY_ASSIGN_OR_RETURN(Lowered lowered, lower());
    if (CheckLimits(FootprintOf(lowered.program), LimitsOf(options_)).ok()) return lowered;
  }
  FERRY_RETURN_IF_ERROR(Replan(*original, module));
  return lower();
}

absl::Status Compiler::Replan(const Module& original, Module& module) const {
  const auto compile = [this](Module& trial,
                              const CompileOptions& options) -> absl::StatusOr<Program> {
    FERRY_RETURN_IF_ERROR(pipeline_.Run(trial, options));
    FERRY_ASSIGN_OR_RETURN(Lowered lowered, LowerForSize(trial, options));
    return std::move(lowered.program);
  };
  const auto start = std::chrono::steady_clock::now();
  FERRY_ASSIGN_OR_RETURN(const CompileOptions planned, SearchPlan(original, options_, compile));
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  module = std::move(*original.Clone());
  if (observer_) observer_({"search-plan", /*changed=*/true, elapsed.count()}, module);
  return pipeline_.Run(module, planned, observer_);
}

absl::StatusOr<Compiler::Lowered> Compiler::LowerWith(const Module& module,
                                                      const CompileOptions& options,
                                                      HostStage compile_for_host) const {
  auto kernels = std::make_unique<KernelCompiler>(options.target, cache_folder_);
  FERRY_ASSIGN_OR_RETURN(Program program,
                         LowerToThunks(module, options, *kernels, compile_for_host));
  return Lowered{std::move(program), std::move(kernels)};
}

absl::StatusOr<Compiler::Lowered> Compiler::LowerForSize(const Module& module,
                                                         const CompileOptions& options) const {
  return LowerWith(module, options, [this](Module& host_module) -> HostProgram {
    Compiler host = ForHost();
    host.observer_ = nullptr;
    FERRY_ASSIGN_OR_RETURN(Lowered lowered, host.Lower(host_module));
    return std::make_shared<Program>(std::move(lowered.program));
  });
}

absl::StatusOr<Compiler::Lowered> Compiler::Lower(Module& module) const {
  const auto compile_for_host = [this](Module& host_module) -> HostProgram {
    FERRY_ASSIGN_OR_RETURN(Compiled compiled, ForHost().Compile(host_module));
    return std::move(compiled.program);
  };
  return Fit(module, [&] { return LowerWith(module, options_, compile_for_host); });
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
