#include "ferry/passes/phase_checks.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "ferry/ir/diagnostics.h"
#include "ferry/ir/packing.h"
#include "ferry/ir/verifier.h"
#include "ferry/passes/analysis/flat_state.h"
#include "ferry/passes/analysis/kernels/gemm_mapping.h"
#include "ferry/passes/analysis/kernels/kernel_analysis.h"
#include "ferry/passes/analysis/plain_steps.h"
#include "ferry/passes/placement/annotations.h"
#include "ferry/passes/planning/plan.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

// Host calls are left out: each goes through the pipeline as a module of its own.
absl::Status ForEachStep(const Module& module,
                         absl::FunctionRef<absl::Status(const Instruction&)> check) {
  for (const Computation* computation : module.ControlFlowComputations()) {
    for (const Instruction* step : computation->instructions()) FERRY_RETURN_IF_ERROR(check(*step));
  }
  return absl::OkStatus();
}

absl::Status Left(const Instruction& step, std::string_view fault, std::string_view pass) {
  return ErrorAt(step, Cat("'", step.name(), "' ", fault, ", which ", pass, " does not leave"),
                 absl::StatusCode::kFailedPrecondition);
}

bool IsRowMajor(const Shape& shape) {
  return shape.is_tuple() ? std::ranges::all_of(shape.elements(), IsRowMajor)
                          : shape.is_row_major();
}

bool IsOneKernel(const Instruction& fusion) {
  const KernelBody body = KernelBody::Of(fusion);
  return MemberWithoutKernel(body) == nullptr && AnalyzeKernel(body);
}

absl::Status CheckHomes(const Module& module, const std::vector<Shape>& leaves,
                        const std::vector<int64_t>& moved, std::string_view what) {
  for (const int64_t leaf : moved) {
    if (leaf >= 0 && leaf < std::ssize(leaves) && leaves[leaf].on_host()) continue;
    return ErrorAt(*module.entry()->root(),
                   Cat(what, " ", leaf, " is not on the host, where the plan has it"),
                   absl::StatusCode::kFailedPrecondition);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckNormalized(const Module& module, const CompileOptions& /*options*/) {
  absl::flat_hash_set<const Computation*> called;
  return ForEachStep(module, [&](const Instruction& step) {
    if (step.Is(Opcode::kFusion) || (step.Is(Opcode::kCall) && !step.is_host_compute())) {
      return Left(step, "is a call", "inline-calls");
    }
    if (!step.Is(Opcode::kWhile) && !step.Is(Opcode::kConditional)) return absl::OkStatus();
    for (const Computation* callee : step.callees()) {
      if (!called.insert(callee).second) {
        return Left(step, Cat("is a second caller of '", callee->name(), "'"), "inline-calls");
      }
      if (!IsFlatTuple(callee->parameter(0)->shape()) || !IsFlatTuple(step.shape())) {
        return Left(step, "has a state other than a flat tuple", "flatten-state");
      }
    }
    return absl::OkStatus();
  });
}

absl::Status CheckPlaced(const Module& module, const CompileOptions& /*options*/) {
  FERRY_RETURN_IF_ERROR(ForEachStep(module, [](const Instruction& step) {
    if (IsMoveAnnotation(step) || IsDeviceHint(step))
      return Left(step, "is an annotation", "host-offloader");
    if (step.is_host_compute() && !step.IsCustomCall(kHostExecute)) {
      return Left(step, "is host compute outside a host call", "outline-host-compute");
    }
    if (!IsRowMajor(step.shape())) return Left(step, "is not row-major", "normalize-layouts");
    return absl::OkStatus();
  }));
  return VerifyMemorySpaces(module);
}

absl::Status CheckExpanded(const Module& module, const CompileOptions& /*options*/) {
  return ForEachStep(module, [](const Instruction& step) {
    if (step.Has(kIsExpanded))
      return Left(step, Cat("is a ", Spelling(step.opcode())), "its expansion");
    if (step.shape().is_array() && IsPacked(step.shape().type())) {
      return Left(step, Cat("is of type ", Spelling(step.shape().type())), "expand-packed");
    }
    return absl::OkStatus();
  });
}

absl::Status CheckPlanned(const Module& module, const CompileOptions& options) {
  if (options.plan == nullptr) return absl::OkStatus();
  const std::vector<Shape> arguments = Shape::Tuple(module.header().parameter_shapes).Leaves();
  const std::vector<Shape> results = module.header().result_shape.Leaves();
  for (const Plan::Home& home : options.plan->homes) {
    FERRY_RETURN_IF_ERROR(CheckHomes(module, arguments, home.arguments, "argument"));
    FERRY_RETURN_IF_ERROR(CheckHomes(module, results, home.results, "result"));
  }
  return absl::OkStatus();
}

absl::Status CheckFused(const Module& module, const CompileOptions& /*options*/) {
  FERRY_RETURN_IF_ERROR(ExpectPlainSteps(module));
  return ForEachStep(module, [](const Instruction& step) {
    if (!step.Is(Opcode::kFusion) || IsGemm(step) || IsOneKernel(step)) return absl::OkStatus();
    return Left(step, "cannot run as one kernel", "fuse");
  });
}

absl::Status CheckScheduled(const Module& module, const CompileOptions& /*options*/) {
  FERRY_RETURN_IF_ERROR(ExpectPlainSteps(module));
  if (!module.header().is_scheduled)
    return Left(*module.entry()->root(), "is in a module with no order", "schedule");
  const auto is_done = [](const Instruction* user) {
    return user->Is(Opcode::kAsyncDone) || user->Is(Opcode::kCopyDone);
  };
  return ForEachStep(module, [&](const Instruction& step) {
    if (!step.Is(Opcode::kAsyncStart) && !step.Is(Opcode::kCopyStart)) return absl::OkStatus();
    if (step.users().size() == 1 && is_done(step.users()[0])) return absl::OkStatus();
    return Left(step, "is a start whose one user is not its done", "async-transfers");
  });
}

}  // namespace ferry
