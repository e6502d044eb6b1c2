#include "ferry/api/compiler.h"

#include <malloc.h>

#include <algorithm>
#include <functional>
#include <utility>

#include "ferry/api/optimized_text.h"
#include "ferry/api/search/fitter.h"
#include "ferry/codegen/lowering/lowering.h"
#include "ferry/codegen/spilling/apply_spills.h"
#include "ferry/ir/packing.h"
#include "ferry/support/files.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

using HostProgram = absl::StatusOr<std::shared_ptr<const Program>>;

// The passes leave 4-bit arrays as their bytes, but callers see them as the module declared them.
void RestorePackedLeaves(const Shape& declared, std::vector<Shape>& leaves) {
  const std::vector<Shape> originals = declared.Leaves();
  for (size_t i = 0; i < std::min(originals.size(), leaves.size()); ++i) {
    const Shape& original = originals[i];
    if (IsPacked(original.type()) && SameIgnoringLayout(StorageShape(original), leaves[i])) {
      leaves[i] = leaves[i].WithDims(original.dims()).WithType(original.type());
    }
  }
}

}  // namespace

absl::Status Compiler::Optimize(Module& module) const { return Fit(module).status(); }

absl::StatusOr<Plan> Compiler::Fit(Module& module) const {
  const Fitter fitter(options_, pipeline_, observer_,
                      std::bind_front(&Compiler::LowerForSize, this));
  // Text from PrintOptimized need not go through the passes again.
  if (TakeSeal(module, options_) && options_.plan == nullptr) {
    FERRY_ASSIGN_OR_RETURN(std::optional<Plan> plan, fitter.FitOptimized(module));
    if (plan) return *std::move(plan);
  }
  return fitter.Fit(module);
}

absl::StatusOr<Program> Compiler::LowerForSize(const Module& module,
                                               const CompileOptions& options) const {
  const auto lower_for_host = [this](Module& host_module) -> HostProgram {
    const Compiler host = ForHost();
    FERRY_RETURN_IF_ERROR(pipeline_.Unverified().Run(host_module, host.options_));
    FERRY_ASSIGN_OR_RETURN(Program program, host.LowerForSize(host_module, host.options_));
    return std::make_shared<Program>(std::move(program));
  };
  return LowerToThunks(module, options, *KernelCompiler::Dry(), lower_for_host);
}

absl::StatusOr<Compiler::Lowered> Compiler::Lower(Module& module) const {
  const auto compile_for_host = [this](Module& host_module) -> HostProgram {
    FERRY_ASSIGN_OR_RETURN(Compiled compiled, ForHost().Compile(host_module));
    return std::move(compiled.program);
  };
  const Shape parameters = Shape::Tuple(module.header().parameter_shapes);
  const Shape result = module.header().result_shape;
  FERRY_ASSIGN_OR_RETURN(Plan plan, Fit(module));
  Lowered lowered = {.kernels = std::make_unique<KernelCompiler>(options_.target, cache_folder_)};
  FERRY_ASSIGN_OR_RETURN(lowered.program,
                         LowerToThunks(module, options_, *lowered.kernels, compile_for_host));
  if (!plan.disk.spills.empty()) {
    FERRY_ASSIGN_OR_RETURN(lowered.program, ApplySpills(lowered.program, plan.disk));
    if (!options_.spill_directory.empty()) {
      lowered.program.spill_directory = AbsolutePath(options_.spill_directory);
    }
  }
  RestorePackedLeaves(parameters, lowered.program.argument_shapes);
  RestorePackedLeaves(result, lowered.program.result_shapes);
  for (const Plan::Home& home : plan.homes) {
    std::ranges::copy(home.arguments, std::back_inserter(lowered.program.rehomed_arguments));
    std::ranges::copy(home.results, std::back_inserter(lowered.program.rehomed_results));
  }
  std::ranges::sort(lowered.program.rehomed_arguments);
  std::ranges::sort(lowered.program.rehomed_results);
  lowered.plan = std::move(plan);
  return lowered;
}

absl::StatusOr<Compiler::Compiled> Compiler::Compile(Module& module) const {
  FERRY_ASSIGN_OR_RETURN(Lowered lowered, Lower(module));
  FERRY_RETURN_IF_ERROR(BeginStage(options_, "compiling kernels"));
  FERRY_ASSIGN_OR_RETURN(lowered.program.kernels, lowered.kernels->Compile());
  if (const absl::Status& kept = lowered.kernels->cache_status(); !kept.ok()) {
    module.warnings().push_back({{}, Cat("the kernels were not cached: ", kept.message())});
  }
  // Planning leaves much freed memory with the allocator, and here the host has none to spare.
  if (!lowered.plan.disk.spills.empty()) malloc_trim(0);
  return Compiled{std::make_shared<Program>(std::move(lowered.program)),
                  lowered.kernels->cache_hit(), std::move(lowered.plan)};
}

Compiler Compiler::ForHost() const {
  Compiler host = *this;
  host.options_ = {.target = Target::Cpu(),
                   .unroll_limit = options_.unroll_limit,
                   .progress = options_.progress};
  return host;
}

}  // namespace ferry
