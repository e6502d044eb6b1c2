// Lists of passes that 0.1 offered in pass.h, and that Ferry itself no longer uses.
#include <initializer_list>

#include "ferry/passes/pass_manager.h"

namespace ferry {
namespace {

std::vector<Pass> Named(std::initializer_list<std::string_view> names) {
  std::vector<Pass> passes;
  for (const std::string_view name : names) passes.push_back(FindPass(name).value());
  return passes;
}

}  // namespace

std::vector<Pass> OverlapPasses() {
  return Named({"unroll-loops", "split-host-calls", "stream-updates", "forward-slices",
                "pipeline-loops", "async-transfers", "hide-latency"});
}

std::vector<Pass> MemoryPasses() { return Named({"schedule", "insert-copies"}); }

std::vector<Pass> PlanningPasses() {
  return Named({"replay-residuals", "offload-stacks", "evict-values"});
}

}  // namespace ferry
