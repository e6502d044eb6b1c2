#include "ferry/api/search/fitter.h"

#include <algorithm>
#include <chrono>

#include "ferry/api/search/disk_planner.h"
#include "ferry/api/search/limits.h"
#include "ferry/api/search/machine_limits.h"
#include "ferry/api/search/planner.h"
#include "ferry/passes/analysis/buffers/boundary.h"
#include "ferry/passes/cost/prediction.h"
#include "ferry/support/progress.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

// Stands for no limit, and leaves room to add without overflow.
constexpr int64_t kMostBytes = int64_t{1} << 61;
// One part in this many of the host's limit is set aside for the disk's buffers.
constexpr int64_t kHostOverBuffers = 16;

bool HasLimits(const CompileOptions& options) {
  const MemoryLimits limits = LimitsOf(options);
  return limits.device_bytes || limits.host_bytes;
}

Plan AsWritten(const CompileOptions& options) {
  return {.budget = {.device_bytes = options.device_memory_limit,
                     .host_bytes = options.host_memory_limit,
                     .chunk_bytes = options.chunk_bytes}};
}

}  // namespace

absl::Status BeginStage(const CompileOptions& options, std::string stage) {
  return options.progress ? options.progress->Begin(std::move(stage)) : absl::OkStatus();
}

absl::StatusOr<std::optional<Plan>> Fitter::FitOptimized(Module& module) const {
  FERRY_RETURN_IF_ERROR(pipeline_.Verifiers().Run(module, options_));
  FERRY_ASSIGN_OR_RETURN(const Program program, lower_(module, options_));
  const Footprint footprint = FootprintOf(program);
  Plan plan = AsWritten(options_);
  if (CheckLimits(footprint, LimitsOf(options_)).ok()) return plan;
  if (!options_.has_disk() || !CheckLimits(footprint, {LimitsOf(options_).device_bytes}).ok())
    return std::nullopt;
  FERRY_ASSIGN_OR_RETURN(plan.disk, FitWithDisk(module, program, options_));
  return plan;
}

absl::StatusOr<Plan> Fitter::Fit(Module& module) const {
  FERRY_RETURN_IF_ERROR(BeginStage(options_, "optimising"));
  const bool may_outgrow_host = MayOutgrowHost(module, options_);
  // These phases read no limit, so every attempt below starts from what they leave.
  FERRY_RETURN_IF_ERROR(pipeline_.Before("apply-plan").Run(module, options_, observer_));
  if (!may_outgrow_host) return FitLimits(module);
  const std::unique_ptr<Module> original = module.Clone();
  FERRY_ASSIGN_OR_RETURN(Plan plan, FitLimits(module));
  if (!plan.disk.spills.empty()) return plan;
  FERRY_ASSIGN_OR_RETURN(const Program program, lower_(module, options_));
  const std::optional<CompileOptions> limited = LimitedToHost(FootprintOf(program), options_);
  if (!limited) return plan;
  Fitter again = *this;
  again.options_ = *limited;
  module = std::move(*original);
  absl::StatusOr<Plan> smaller = again.FitLimits(module);
  if (!absl::IsResourceExhausted(smaller.status())) return smaller;
  return absl::ResourceExhaustedError(Cat(
      smaller.status().message(), "\nnote: no such limit was given; it follows from the memory ",
      "that this process may use"));
}

absl::StatusOr<Plan> Fitter::FitLimits(Module& module) const {
  const auto [device, host, disk] = LimitsOf(options_);
  if (!options_.has_disk() || !host || options_.plan != nullptr) return FitMemory(module);
  const std::unique_ptr<Module> original = module.Clone();
  const int64_t on_host = BoundaryBytes(module, MemorySpace::kHost) +
                          std::max<int64_t>(0, BoundaryBytes(module, MemorySpace::kDevice) -
                                                   device.value_or(kMostBytes));
  if (on_host <= *host) {
    absl::StatusOr<Plan> plan = FitMemory(module);
    if (!absl::IsResourceExhausted(plan.status())) return plan;
    module = std::move(*original->Clone());
  }
  absl::StatusOr<Plan> plan = FitMemoryAndDisk(module, std::nullopt);
  if (!absl::IsResourceExhausted(plan.status()) || !options_.disk_limit) return plan;
  // The disk's limit may be what was missed, and a slower plan may need less.
  module = std::move(*original);
  absl::StatusOr<Plan> frugal = FitMemoryAndDisk(
      module, *host - *host / kHostOverBuffers + std::min(*options_.disk_limit, kMostBytes));
  return absl::IsResourceExhausted(frugal.status()) ? plan : frugal;
}

absl::StatusOr<Plan> Fitter::FitMemoryAndDisk(Module& module,
                                              std::optional<int64_t> host_and_disk) const {
  Fitter roomy = *this;
  roomy.options_.host_memory_limit = host_and_disk;
  roomy.spilling_ = &options_;
  FERRY_ASSIGN_OR_RETURN(Plan plan, roomy.FitMemory(module));
  FERRY_ASSIGN_OR_RETURN(const Program program, lower_(module, options_));
  FERRY_ASSIGN_OR_RETURN(plan.disk, FitWithDisk(module, program, options_));
  return plan;
}

absl::StatusOr<Plan> Fitter::FitMemory(Module& module) const {
  if (options_.plan != nullptr) {
    FERRY_RETURN_IF_ERROR(pipeline_.From("apply-plan")
                              .Run(module, OptionsUnder(*options_.plan, options_), observer_));
    return *options_.plan;
  }
  if (!HasLimits(options_)) {
    FERRY_RETURN_IF_ERROR(pipeline_.From("apply-plan").Run(module, options_, observer_));
    return AsWritten(options_);
  }
  const std::unique_ptr<Module> unplanned = module.Clone();
  FERRY_ASSIGN_OR_RETURN(const std::optional<Trial> written, RunAsWritten(module));
  if (written && !options_.device_memory_limit) return AsWritten(options_);

  FERRY_RETURN_IF_ERROR(BeginStage(options_, "planning"));
  const auto start = std::chrono::steady_clock::now();
  const Planner planner(*unplanned, pipeline_, options_, lower_,
                        spilling_ != nullptr ? TimerWithDisk(*spilling_) : nullptr);
  std::optional<Trial> trial;
  if (written) {
    FERRY_ASSIGN_OR_RETURN(trial, planner.Improve(*written));
    if (!trial) return AsWritten(options_);
  } else {
    FERRY_ASSIGN_OR_RETURN(trial, planner.Fit());
    if (spilling_ != nullptr) {
      FERRY_ASSIGN_OR_RETURN(trial, planner.Economize(*std::move(trial)));
    }
  }
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  if (observer_) {
    // Trials go unobserved, so show the one that won.
    observer_({"search-plan", /*changed=*/true, elapsed.count()}, *unplanned);
    FERRY_RETURN_IF_ERROR(pipeline_.From("apply-plan")
                              .Run(*unplanned, OptionsUnder(trial->plan, options_), observer_));
  }
  module = std::move(*trial->module);
  FERRY_RETURN_IF_ERROR(pipeline_.Verifiers().Run(module, options_));
  return std::move(trial->plan);
}

absl::StatusOr<std::optional<Trial>> Fitter::RunAsWritten(Module& module) const {
  const MemoryLimits limits = LimitsOf(options_);
  const Footprint boundary = {BoundaryBytes(module, MemorySpace::kDevice),
                              BoundaryBytes(module, MemorySpace::kHost)};
  if (!CheckLimits(boundary, limits).ok()) return std::nullopt;
  FERRY_RETURN_IF_ERROR(
      pipeline_.From("apply-plan").Before("offload-stacks").Run(module, options_, observer_));
  if (!CheckLimits({.device_bytes = MemoryUsage(module).peak_bytes()}, limits).ok()) {
    return std::nullopt;
  }
  FERRY_RETURN_IF_ERROR(pipeline_.From("offload-stacks").Run(module, options_, observer_));
  FERRY_ASSIGN_OR_RETURN(const Program program, lower_(module, options_));
  if (!CheckLimits(FootprintOf(program), limits).ok()) return std::nullopt;
  const MemoryUsage memory(module);
  return Trial{.footprint = FootprintOf(program),
               .seconds = Predictor(memory, options_).of(module.entry()).seconds};
}

}  // namespace ferry
