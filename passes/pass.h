// What a pass is, and the lists of those that Ferry has.
#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"
#include "ferry/passes/options.h"

namespace ferry {

// A named function that rewrites a module and returns whether it changed anything.
struct Pass {
  using Function = std::function<absl::StatusOr<bool>(Module&, const CompileOptions&)>;

  Pass(std::string name, std::string summary, Function run)
      : name(std::move(name)), summary(std::move(summary)), run(std::move(run)) {}
  Pass(std::string name, std::string summary, absl::StatusOr<bool> (*run)(Module&))
      : Pass(std::move(name), std::move(summary),
             [run](Module& module, const CompileOptions&) { return run(module); }) {}

  std::string name;
  std::string summary;
  Function run;
};

// Each folder lists its passes in its catalog.cc.
std::vector<Pass> SimplifyPasses();
std::vector<Pass> PlacementPasses();
std::vector<Pass> CollectivePasses();
std::vector<Pass> ExpandPasses();
std::vector<Pass> AttentionPasses();
std::vector<Pass> ApplyPasses();
std::vector<Pass> LibraryPasses();
std::vector<Pass> FusionPasses();
std::vector<Pass> SchedulePasses();

// How 0.1 grouped the passes of apply/ and schedule/.
std::vector<Pass> OverlapPasses();
std::vector<Pass> MemoryPasses();
std::vector<Pass> PlanningPasses();

}  // namespace ferry
