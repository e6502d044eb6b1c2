#include "ferry/runtime/checks/shuffler.h"

#include <algorithm>
#include <chrono>
#include <ranges>
#include <thread>
#include <utility>

#include "ferry/runtime/checks/execution_graph.h"
#include "ferry/runtime/ordering/interval_map.h"
#include "ferry/runtime/program/steps/memory_thunks.h"
#include "ferry/runtime/program/uses.h"

namespace ferry {
namespace {

// Follows a sequence backwards, knowing which bytes will be overwritten before anything reads them.
class DeadBytes {
 public:
  void Add(const Slice& slice) { dead_.Assign(slice, true); }

  // Moves from after `thunk` to before it. Gives the bytes that it was the last to use.
  std::vector<Slice> StepBack(const Thunk& thunk) {
    BufferUses uses;
    ForThunkAndNested(thunk, [&](const Thunk& part) {
      for (const BufferUse& use : part.Uses()) {
        // A write that may not happen, or not to this slot, leaves the old contents alive. So does
        // a done, which only declares what its start is still using.
        const bool is_sure =
            &part == &thunk && use.slice.rotation.count == 1 && part.traits().finishes == nullptr;
        for (const Slice& slot : SlotsOf(use.slice)) {
          uses.push_back(is_sure ? BufferUse{slot, use.kind} : Reads(slot));
        }
      }
    });
    std::vector<Slice> released;
    for (const BufferUse& use : uses) {
      dead_.Visit(use.slice, [&](const Slice& part, bool& dead) {
        if (std::exchange(dead, false)) released.push_back(part);
      });
    }
    for (const BufferUse& use : uses) {
      if (!use.needs_contents()) dead_.Assign(use.slice, true);
    }
    for (const BufferUse& use : uses) {
      if (use.needs_contents()) dead_.Assign(use.slice, false);
    }
    return released;
  }

 private:
  IntervalMap<bool> dead_;
};

Slice Whole(const Program& program, int32_t allocation) {
  return {allocation, 0, program.allocations[allocation].size};
}

}  // namespace

Shuffler::Shuffler(const Program& program, uint64_t seed) : program_(program), random_(seed) {
  schedule_ = PlanWaits(Shuffle(program.thunks, /*is_whole_program=*/true));
}

std::vector<Step> Shuffler::Shuffle(const ThunkSequence& thunks, bool is_whole_program) {
  const int32_t allocation_count = is_whole_program ? std::ssize(program_.allocations) : 0;
  DeadBytes dead;
  for (int32_t i = 0; i < allocation_count; ++i) {
    if (program_.allocations[i].is_temporary()) dead.Add(Whole(program_, i));
  }
  std::vector<Step> steps;  // Last first.
  for (const Thunk* thunk : RandomOrder(thunks) | std::views::reverse) {
    for (const Slice& slice : dead.StepBack(*thunk)) steps.push_back(Poison(slice));
    Step& step = steps.emplace_back(StepOf(*thunk));
    for (const ThunkSequence* body : thunk->Bodies()) {
      step.bodies.push_back(Shuffle(*body, /*is_whole_program=*/false));
    }
  }
  for (int32_t i = 0; i < allocation_count; ++i) {
    const Allocation& allocation = program_.allocations[i];
    if (!allocation.argument && !allocation.constants) steps.push_back(Poison(Whole(program_, i)));
  }
  std::ranges::reverse(steps);
  return steps;
}

std::vector<const Thunk*> Shuffler::RandomOrder(const ThunkSequence& thunks) {
  const ExecutionGraph graph(thunks);
  std::vector<int32_t> ready = graph.Sources();
  std::vector<size_t> edges_passed(thunks.size());
  std::vector<const Thunk*> order;
  while (!ready.empty()) {
    std::swap(ready[random_() % ready.size()], ready.back());
    const int32_t node = ready.back();
    ready.pop_back();
    order.push_back(thunks[node].get());
    for (const auto [next, kind] : graph.nodes()[node].out) {
      if (++edges_passed[next] == graph.nodes()[next].in.size()) ready.push_back(next);
    }
  }
  return order;
}

Step Shuffler::Poison(const Slice& slice) {
  poisons_.push_back(std::make_unique<FillThunk>("poison", Place(program_, slice), 0xff));
  return StepOf(*poisons_.back());
}

absl::Status Shuffler::MaybeDelay(Stream& stream) {
  if (random_() % 8 != 0) return absl::OkStatus();
  return stream.Call(
      [delay = std::chrono::microseconds(random_() % 300)] { std::this_thread::sleep_for(delay); });
}

}  // namespace ferry
