// Chooses the plan with which a module fits its limits in the least predicted time.
#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "ferry/api/search/plan_trials.h"

namespace ferry {

class Planner {
 public:
  // `module` has been through the passes before apply-plan. All arguments must outlive this.
  Planner(const Module& module, const Pipeline& pipeline, const CompileOptions& options,
          SizeLowering lower, TrialTimer timer = nullptr);

  // Resource exhausted if no plan fits, with the memory that is short, the smallest limit that does
  // fit, and the arrays to blame.
  absl::StatusOr<Trial> Fit() const;

  // For when the host spills to the disk, which the timer charges for. Gives `trial`, or a plan
  // that needs less host memory and is therefore faster.
  absl::StatusOr<Trial> Economize(Trial trial) const;

  // For a module that fits as written, as `written` says: a plan that moves no argument and is
  // clearly faster.
  absl::StatusOr<std::optional<Trial>> Improve(const Trial& written) const;

 private:
  PlanTrials NewTrials() const { return {module_, pipeline_, options_, lower_, timer_}; }
  absl::StatusOr<Trial> LeastDeviceMemory(std::optional<int64_t> host_limit) const;
  absl::StatusOr<std::optional<Trial>> LeastHostMemory() const;
  absl::StatusOr<Trial> LastResort(const Trial* smallest) const;
  absl::Status RefuseBelow(const Trial& smallest) const;

  const Module& module_;
  const Pipeline& pipeline_;
  const CompileOptions& options_;
  SizeLowering lower_;
  TrialTimer timer_;
  MemoryLimits limits_;
};

}  // namespace ferry
