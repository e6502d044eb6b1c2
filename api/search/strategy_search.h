// The strategies that are worth trying for a module, and a local search among them.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "ferry/api/search/plan_trials.h"

namespace ferry {

// In instructions. Trials of such a module take milliseconds, and one decision can move its time by
// a tenth, so it is worth a search for each of a ladder of smaller limits.
inline constexpr int64_t kLargestClimbingModule = 600;
// A limit of up to this many times the smallest is worth climbing all the way to.
inline constexpr int64_t kShortClimb = 32;

// From stacking as little as possible to stacking whatever is faster to read than to compute.
inline constexpr std::array<int64_t, 6> kMemoryPrices = {1'000'000, 48, 16, 5, 2, 0};

// Those, or just the options' price if they have one, or if the module has no pair of scans.
std::vector<std::optional<int64_t>> PricesFor(const Module& module, const CompileOptions& options);

// The smallest tiles that any strategy asks for. It does not depend on a limit.
int64_t LeastTileBytes(const Module& module);

// The largest intermediate array. No larger tile would change anything.
int64_t LargestStoredBytes(const Module& module);

// Starts from a guess and changes one figure at a time for as long as that helps, and as a fixed
// amount of work allows. Unset if nothing that it tried fits `limits`, which has one for the
// device.
//
// Given the plan for the `smallest` limit, a small module climbs from there by steps that do not
// depend on `limits`, and keeps the best on its way. So a larger limit sees what a smaller one
// found.
absl::StatusOr<std::optional<Trial>> SearchStrategies(const Module& module,
                                                      const CompileOptions& options,
                                                      const MemoryLimits& limits,
                                                      const Trial* smallest, PlanTrials& trials,
                                                      bool may_move_arguments = true);

}  // namespace ferry
