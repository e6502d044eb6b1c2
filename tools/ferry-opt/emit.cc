#include "ferry/tools/ferry-opt/emit.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_join.h"
#include "ferry/api/compiled_module.h"
#include "ferry/api/optimized_text.h"
#include "ferry/api/report/plan_summary.h"
#include "ferry/api/report/report.h"
#include "ferry/runtime/checks/printer.h"
#include "ferry/runtime/checks/verifier.h"
#include "ferry/support/files.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

// In the order of EmitStage.
constexpr std::array kStageNames = {"optimized", "thunks", "mlir", "llvm",      "ptx",
                                    "hsaco",     "report", "plan", "executable"};

}  // namespace

absl::StatusOr<EmitStage> ParseStage(std::string_view name) {
  const auto* found = std::ranges::find(kStageNames, name);
  if (found == kStageNames.end()) {
    return absl::InvalidArgumentError(Cat("expected one of ", absl::StrJoin(kStageNames, ", ")));
  }
  return static_cast<EmitStage>(found - kStageNames.begin());
}

absl::Status CheckStage(EmitStage stage, const Target& target) {
  if (stage == EmitStage::kPtx && target.kind != Target::Kind::kNvidia) {
    return absl::InvalidArgumentError("--emit=ptx needs an NVIDIA target, such as --target=sm_90a");
  }
  if (stage == EmitStage::kHsaco && target.kind != Target::Kind::kAmd) {
    return absl::InvalidArgumentError("--emit=hsaco needs an AMD target, such as --target=gfx90a");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> Emit(const Compiler& compiler, Module& module, EmitStage stage,
                                 const ReportFiles& reports) {
  if (stage == EmitStage::kOptimized && !reports.any()) {
    FERRY_RETURN_IF_ERROR(compiler.Optimize(module));
    return PrintOptimized(module, compiler.options());
  }
  FERRY_ASSIGN_OR_RETURN(Compiler::Lowered lowered, compiler.Lower(module));
  const CompileOptions& options = compiler.options();
  FERRY_RETURN_IF_ERROR(
      VerifyProgram(lowered.program, {options.device_memory_limit, options.host_memory_limit}));
  if (!reports.json.empty()) {
    FERRY_RETURN_IF_ERROR(WriteFile(
        reports.json, ToJson(SummarizePlan(module, lowered.program, options), lowered.plan)));
  }
  if (!reports.html.empty()) {
    FERRY_RETURN_IF_ERROR(WriteFile(
        reports.html, ToHtml(MakeReport(module, lowered.program, options, lowered.plan))));
  }
  switch (stage) {
    case EmitStage::kReport:
      return ToText(MakeReport(module, lowered.program, options, lowered.plan));
    case EmitStage::kPlan:
      return ToJson(lowered.plan);
    case EmitStage::kExecutable: {
      FERRY_ASSIGN_OR_RETURN(lowered.program.kernels, lowered.kernels->Compile());
      return SaveProgram(lowered.program, NotesOn(module, lowered.program, options, lowered.plan));
    }
    case EmitStage::kOptimized:
      return PrintOptimized(module, options);
    case EmitStage::kThunks:
      return Print(lowered.program);
    case EmitStage::kMlir:
      return lowered.kernels->EmitMlir();
    case EmitStage::kLlvm:
      return lowered.kernels->EmitLlvm();
    default:
      return lowered.kernels->EmitBinary();
  }
}

absl::StatusOr<std::string> EmitSaved(std::string_view bytes, EmitStage stage) {
  FERRY_ASSIGN_OR_RETURN(SavedProgram saved, ReadProgram(bytes));
  FERRY_RETURN_IF_ERROR(VerifyProgram(*saved.program));
  switch (stage) {
    case EmitStage::kReport:
      return saved.notes[kReportNote];
    case EmitStage::kPlan:
      return saved.notes[kPlanNote];
    case EmitStage::kThunks:
      return Print(*saved.program);
    default:
      return absl::InvalidArgumentError(
          "a saved executable has only its thunks, its report and its plan to emit");
  }
}

}  // namespace ferry
