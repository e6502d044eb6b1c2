#include "ferry/passes/planning/home_choice.h"

#include <algorithm>
#include <deque>
#include <numeric>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "ferry/passes/analysis/layer_stacks.h"
#include "ferry/passes/analysis/loop_analysis.h"
#include "ferry/passes/cost/prediction.h"
#include "ferry/passes/cost/unfused_estimates.h"
#include "ferry/passes/planning/room.h"
#include "ferry/support/range_max_tree.h"

namespace ferry {
namespace {

// Smaller arrays between tile loops are left to the schedule, which parks them only when it must.
constexpr int64_t kTilesInParkedTemporary = 4;
// Arrays of less than this share of the device stay on it, where they cost next to nothing.
constexpr int64_t kNegligibleShare = 1 << 14;

// Every instruction's place in one run through the module, with each callee where it is called.
class Clock {
 public:
  explicit Clock(const Module& module) { Walk(*module.entry(), 1); }

  int64_t end() const { return end_; }
  int64_t TimeOf(const Instruction* it) const { return times_.at(it); }
  double RunsOf(const Instruction* it) const { return runs_.at(it->parent()); }

 private:
  void Walk(const Computation& computation, double runs) {
    runs_[&computation] = runs;
    for (const Instruction* step : computation.PostOrder()) {
      if (step->Is(Opcode::kWhile) || step->Is(Opcode::kConditional)) {
        const int64_t trips =
            step->Is(Opcode::kWhile) ? TripCount(*step).value_or(kAssumedTripCount) : 1;
        for (const Computation* callee : step->callees()) {
          Walk(*callee, runs * static_cast<double>(trips));
        }
      }
      times_[step] = end_++;
    }
  }

  absl::flat_hash_map<const Instruction*, int64_t> times_;
  absl::flat_hash_map<const Computation*, double> runs_;
  int64_t end_ = 0;
};

struct Candidate {
  const Lineage* lineage = nullptr;
  int64_t bytes = 0;
  int64_t begin = 0;
  int64_t end = 0;
  double passes = 0;                 // Over the link, if it were on the host.
  const Lineage* partner = nullptr;  // Goes wherever this one does, and is counted in the above.
};

bool IsBoundary(const Lineage& lineage) {
  return !lineage.arguments.empty() || !lineage.results.empty();
}

// Whether the schedule's evictions serve as well: it is in none of the user's loops, and no larger
// than a step may be.
bool IsLeftToSchedule(const Lineage& lineage, const Strategy& strategy) {
  const bool is_in_loop = std::ranges::any_of(lineage.ports, [](const Lineage::Port& port) {
    return port.holder->Is(Opcode::kWhile) && !IsTileLoop(*port.holder);
  });
  const int64_t tile = strategy.tile_bytes.value_or(strategy.device_bytes);
  return !IsBoundary(lineage) && !is_in_loop && lineage.bytes / kTilesInParkedTemporary <= tile;
}

Candidate Describe(const Lineage& lineage, const Module& module, const Clock& clock) {
  Candidate candidate = {&lineage, lineage.bytes * lineage.copies, clock.end(), 0};
  const auto touch = [&](const Instruction* it) {
    candidate.begin = std::min(candidate.begin, clock.TimeOf(it));
    candidate.end = std::max(candidate.end, clock.TimeOf(it) + 1);
  };
  const absl::flat_hash_set<const Instruction*> own(lineage.values.begin(), lineage.values.end());
  double traffic = 0;
  for (const Lineage::Exit& exit : lineage.exits) {
    const Instruction* value = ValueLeaving(exit, module);
    touch(exit.tuple != nullptr ? exit.tuple : value);
    if (!own.contains(value) && !value->IsCustomCall(kAllocateBuffer)) {
      traffic += clock.RunsOf(value) * static_cast<double>(lineage.bytes);
    }
  }
  for (const Instruction* value : lineage.values) {
    int64_t whole_reads = 0;
    for (const Instruction* user : value->users()) {
      touch(user);
      if (own.contains(user) && !user->Is(Opcode::kReshape)) {
        traffic += clock.RunsOf(user) * static_cast<double>(user->operand(1)->shape().byte_size());
      } else if (ReadsPart(*user, *value)) {
        traffic += clock.RunsOf(user) * static_cast<double>(user->shape().byte_size());
      } else if (!own.contains(user) && !user->Is(Opcode::kTuple)) {
        ++whole_reads;
      }
    }
    // Of many readers, most are near each other and share a load.
    traffic += clock.RunsOf(value) * std::min<int64_t>(whole_reads, 2) * lineage.bytes;
  }
  if (IsBoundary(lineage)) {
    candidate.begin = 0;
    candidate.end = clock.end();
  }
  // Rounded, so that size decides among arrays that are used alike.
  candidate.passes = std::round(8 * traffic / static_cast<double>(candidate.bytes)) / 8;
  return candidate;
}

// Folds each lone result into the first lone argument of its shape that has no partner yet.
void PairResults(const Module& module, std::vector<Candidate>& candidates) {
  const std::vector<Shape> arguments = Shape::Tuple(module.header().parameter_shapes).Leaves();
  const std::vector<Shape> results = module.header().result_shape.Leaves();
  absl::flat_hash_map<std::string, std::deque<Candidate*>> waiting;
  for (Candidate& next : candidates) {
    const Lineage& lineage = *next.lineage;
    if (lineage.arguments.empty() == lineage.results.empty()) continue;
    if (lineage.results.empty()) {
      waiting[arguments[lineage.arguments[0]].ToStringWithoutLayout()].push_back(&next);
      continue;
    }
    std::deque<Candidate*>& alike = waiting[results[lineage.results[0]].ToStringWithoutLayout()];
    if (alike.empty()) continue;
    Candidate& argument = *alike.front();
    alike.pop_front();
    argument.passes = std::midpoint(argument.passes, next.passes);
    argument.bytes += next.bytes;
    argument.partner = std::exchange(next.lineage, nullptr);
  }
  std::erase_if(candidates, [](const Candidate& it) { return it.lineage == nullptr; });
}

}  // namespace

std::vector<const Lineage*> ChooseHomes(const Module& module, const std::vector<Lineage>& lineages,
                                        const Strategy& strategy, int64_t host_room,
                                        bool pair_homes) {
  const Clock clock(module);
  RangeMaxTree device(std::vector<int64_t>(clock.end()));
  RangeMaxTree host(std::vector<int64_t>(clock.end()));
  std::vector<Candidate> candidates;
  for (const Lineage& lineage : lineages) {
    if (IsLeftToSchedule(lineage, strategy)) continue;
    const Candidate candidate = Describe(lineage, module, clock);
    const int64_t least = std::max(kPlanningGranule, strategy.device_bytes / kNegligibleShare);
    if (lineage.bytes < least || (IsBoundary(lineage) && !strategy.moves_arguments)) {
      if (candidate.begin < candidate.end)
        device.Add(candidate.begin, candidate.end, candidate.bytes);
    } else if (candidate.begin < candidate.end) {
      candidates.push_back(candidate);
    }
  }
  if (pair_homes) PairResults(module, candidates);
  std::ranges::stable_sort(candidates, std::greater(),
                           [](const Candidate& it) { return std::pair(it.passes, it.bytes); });

  const int64_t room =
      strategy.device_bytes - WorkingSetBytes(*module.entry()) - *strategy.spare_bytes;
  std::vector<const Candidate*> homeless;
  for (const Candidate& next : candidates) {
    if (device.Max(next.begin, next.end) + next.bytes <= room) {
      device.Add(next.begin, next.end, next.bytes);
    } else {
      homeless.push_back(&next);
    }
  }
  std::vector<const Lineage*> parked;
  for (const Candidate* next : std::views::reverse(homeless)) {
    // A whole load of the user's own host array takes no more room there.
    const bool is_loaded =
        std::ranges::count(next->lineage->values, Opcode::kCopy, &Instruction::opcode) > 0;
    const int64_t bytes = is_loaded ? 0 : next->bytes;
    if (bytes > 0 && host.Max(next->begin, next->end) + bytes > host_room) continue;
    host.Add(next->begin, next->end, bytes);
    parked.push_back(next->lineage);
    if (next->partner != nullptr) parked.push_back(next->partner);
  }
  std::ranges::sort(parked);
  return parked;
}

}  // namespace ferry
