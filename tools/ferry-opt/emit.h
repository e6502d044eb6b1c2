// Runs the compiler up to a stage, and gives what that stage makes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "ferry/api/compiler.h"

namespace ferry {

enum class EmitStage : uint8_t {
  kOptimized,
  kThunks,
  kMlir,
  kLlvm,
  kPtx,
  kHsaco,
  kReport,
  kPlan,
  kExecutable
};

absl::StatusOr<EmitStage> ParseStage(std::string_view name);

// Fails if the target has no such stage.
absl::Status CheckStage(EmitStage stage, const Target& target);

struct ReportFiles {
  bool any() const { return !json.empty() || !html.empty(); }

  std::string json;
  std::string html;
};

// Also writes the reports that are asked for.
absl::StatusOr<std::string> Emit(const Compiler& compiler, Module& module, EmitStage stage,
                                 const ReportFiles& reports);

// Verifies a saved executable, and gives what it holds of that stage.
absl::StatusOr<std::string> EmitSaved(std::string_view bytes, EmitStage stage);

}  // namespace ferry
