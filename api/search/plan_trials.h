// Finds out what a strategy comes to, by taking its plan through the rest of the pipeline.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "ferry/passes/pass_manager.h"
#include "ferry/passes/planning/plan.h"
#include "ferry/passes/planning/strategy.h"
#include "ferry/runtime/program/footprint.h"

namespace ferry {

// `options`, with the plan and its budget.
CompileOptions OptionsUnder(const Plan& plan, CompileOptions options);

// Gives the thunks of an optimized module. Kernels need not be compiled.
using SizeLowering = std::function<absl::StatusOr<Program>(const Module&, const CompileOptions&)>;

// Gives a trial's time in place of its module's, for what will yet be done to its program.
using TrialTimer =
    std::function<absl::StatusOr<double>(const Module&, const Program&, double module_seconds)>;

struct Trial {
  Plan plan;
  std::shared_ptr<Module> module;  // Optimized.
  Footprint footprint;
  double seconds = 0;  // Predicted.
  std::string device_note;
  std::string host_note;
  Strategy strategy;
};

enum class Loops : uint8_t { kRolled, kUnrolled };

class PlanTrials {
 public:
  // `module` has been through the passes before apply-plan. All arguments must outlive this.
  PlanTrials(const Module& module, const Pipeline& pipeline, const CompileOptions& options,
             SizeLowering lower, TrialTimer timer = nullptr);

  // Where scratch memory and gaps take the result over `limits`, schedules it again for less.
  // Unset if an earlier call has tried the same plan, or if there is nothing to unroll.
  absl::StatusOr<std::optional<Trial>> Try(const Strategy& strategy, const MemoryLimits& limits,
                                           Loops loops);

  // The instructions that the trials have worked on so far. It stands in for their time, which
  // would make plans differ from run to run.
  int64_t work() const { return work_; }

 private:
  absl::StatusOr<Trial> Schedule(const Module& ordered, Plan plan, const MemoryLimits& limits);

  const Module& module_;
  const CompileOptions& options_;
  Pipeline to_order_;
  Pipeline to_schedule_;
  SizeLowering lower_;
  TrialTimer timer_;
  absl::flat_hash_set<std::string> tried_;
  int64_t work_ = 0;
};

}  // namespace ferry
