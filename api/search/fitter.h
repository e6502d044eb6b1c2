// Takes a module through the pipeline, with a plan if the limits or the computer's size call for
// one.
#pragma once

#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "ferry/api/search/plan_trials.h"

namespace ferry {

class Fitter {
 public:
  // `pipeline` and `observer` must outlive this.
  Fitter(CompileOptions options, const Pipeline& pipeline, const PassObserver& observer,
         SizeLowering lower)
      : options_(std::move(options)),
        pipeline_(pipeline),
        observer_(observer),
        lower_(std::move(lower)) {}

  // The phases before the plan run once. The search tries the later ones on copies, and `module`
  // becomes the copy that won.
  absl::StatusOr<Plan> Fit(Module& module) const;

  // For a module that has been through the pipeline already. Unset if it does not fit as it is.
  absl::StatusOr<std::optional<Plan>> FitOptimized(Module& module) const;

 private:
  // These take a module that has been through the phases before the plan.
  absl::StatusOr<Plan> FitLimits(Module& module) const;
  // FitLimits tries these in turn, so the disk is used only if no plan fits without it. The second
  // plans as if the host's limit were `host_and_disk`, and then spills down to the true one.
  absl::StatusOr<Plan> FitMemory(Module& module) const;
  absl::StatusOr<Plan> FitMemoryAndDisk(Module& module, std::optional<int64_t> host_and_disk) const;
  // Runs the later phases with no plan. Gives the footprint and time, if the result fits.
  absl::StatusOr<std::optional<Trial>> RunAsWritten(Module& module) const;

  CompileOptions options_;
  const Pipeline& pipeline_;
  const PassObserver& observer_;
  SizeLowering lower_;
  // Set while `options_` pretend that the host has the disk's room too: the true options.
  const CompileOptions* spilling_ = nullptr;
};

// Tells the options' Progress, if any. Fails if that cancels the compilation.
absl::Status BeginStage(const CompileOptions& options, std::string stage);

}  // namespace ferry
