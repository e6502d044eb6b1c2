#include "ferry/passes/apply/draft_plan.h"

#include <algorithm>
#include <limits>
#include <ranges>

#include "ferry/passes/analysis/buffers/boundary.h"
#include "ferry/passes/apply/apply_plan.h"
#include "ferry/passes/apply/narrow_stack.h"
#include "ferry/passes/cost/unfused_estimates.h"
#include "ferry/passes/planning/checkpoint_choice.h"
#include "ferry/passes/planning/decision_records.h"
#include "ferry/passes/planning/home_choice.h"
#include "ferry/passes/planning/tile_choice.h"
#include "ferry/passes/rewriting/tile.h"
#include "ferry/passes/simplify/tidy.h"
#include "ferry/support/status.h"

namespace ferry {
namespace {

// Each checkpoint repeats its loops' bodies, so the module may grow only so far.
constexpr int64_t kMostInstructionsAdded = 20'000;
constexpr size_t kMostCheckpoints = 32;
constexpr int kMostTilingRounds = 6;
// Work on a whole array is worth moving into a loop if the array has 1/16 of a tile's bytes.
constexpr int64_t kLeastShareOfTile = 16;
// One part in this many of the host's room is kept back for the operands that host calls stage,
// whose size is known only once they are lowered.
constexpr int64_t kHostRoomOverStaging = 128;

// Whether it follows cheaply from arrays that exist anyway, so that nothing new lives on for it.
bool FollowsFromState(const Instruction& value, int depth = 0) {
  constexpr int kDeepest = 8;
  const auto follows = [&](const Instruction* operand) {
    return 4 * operand->shape().byte_size() <= value.shape().byte_size() ||
           operand->Is(Opcode::kParameter) || operand->Is(Opcode::kGetTupleElement) ||
           operand->Is(Opcode::kCopy) ||
           (!RunsAlone(*operand) && FollowsFromState(*operand, depth + 1));
  };
  return depth < kDeepest && std::ranges::all_of(value.operands(), follows);
}

class Drafter {
 public:
  Drafter(Module& module, const Strategy& strategy, const CompileOptions& options)
      : module_(module), strategy_(strategy), options_(options) {}

  absl::StatusOr<Plan> Run() && {
    if (strategy_.tile_bytes) {
      SinkProducers();
      FERRY_RETURN_IF_ERROR(StreamStacks());
      FERRY_RETURN_IF_ERROR(TidyAfter(plan_.absorptions));
    }
    if (strategy_.spare_bytes) FERRY_RETURN_IF_ERROR(AddCheckpoints());
    FERRY_RETURN_IF_ERROR(TidyAfter(plan_.checkpoints));
    if (strategy_.price) FERRY_RETURN_IF_ERROR(AddReplays());
    FERRY_RETURN_IF_ERROR(TidyAfter(plan_.replays));
    if (strategy_.tile_bytes) AddTilings();
    FERRY_RETURN_IF_ERROR(TidyAfter(plan_.tilings));
    if (strategy_.spare_bytes) FERRY_RETURN_IF_ERROR(AddHomes());
    plan_.budget = {.device_bytes = strategy_.device_bytes,
                    .prefetch_bytes = strategy_.prefetch_bytes,
                    .host_bytes = options_.host_memory_limit,
                    .chunk_bytes = ChunkBytes(),
                    .streams = strategy_.spare_bytes.has_value()};
    return std::move(plan_);
  }

 private:
  template <typename Decision>
  absl::Status Decide(std::vector<Decision>& list, Decision decision) {
    list.push_back(std::move(decision));
    return Apply(module_, list.back());
  }

  template <typename Decision>
  absl::Status TidyAfter(const std::vector<Decision>& list) {
    return list.empty() ? absl::OkStatus() : Tidy(module_);
  }

  int64_t LeastMovedBytes() const { return *strategy_.tile_bytes / kLeastShareOfTile; }

  int64_t HostRoom() const {
    if (!options_.host_memory_limit) return std::numeric_limits<int64_t>::max();
    const int64_t room = *options_.host_memory_limit - BoundaryBytes(module_, MemorySpace::kHost);
    return room - room / kHostRoomOverStaging;
  }

  // Users go first, and callers, so that a chain sinks link by link and through a nest of loops.
  void SinkProducers() {
    const std::vector<Computation*> computations = module_.ControlFlowComputations();
    for (const Computation* computation : std::views::reverse(computations)) {
      const Instructions order = computation->PostOrder();
      for (Instruction* value : std::views::reverse(order)) {
        const auto takes_part = [&](const Instruction* user) { return CanSink(*value, *user); };
        if (value->removed() || value->shape().byte_size() < LeastMovedBytes() ||
            value->Is(Opcode::kBroadcast) || !std::ranges::any_of(value->users(), takes_part) ||
            !FollowsFromState(*value)) {
          continue;
        }
        plan_.absorptions.push_back(RecordSinking(*value));
        Sink(value);
      }
    }
  }

  absl::Status StreamStacks() {
    for (const Computation* computation : module_.ControlFlowComputations()) {
      for (Instruction* loop : computation->PostOrder()) {
        if (loop->removed() || !loop->Is(Opcode::kWhile) ||
            LoopStartedBy(*loop->operand(0)) == nullptr) {
          continue;
        }
        FERRY_RETURN_IF_ERROR(AbsorbConsumers(*loop));
        FERRY_RETURN_IF_ERROR(NarrowStacks(*loop));
      }
    }
    return absl::OkStatus();
  }

  absl::Status AbsorbConsumers(Instruction& loop) {
    for (size_t group = 0;; ++group) {
      const std::vector<LayerStacks> groups = FindLayerStacks(loop);
      if (group >= groups.size()) return absl::OkStatus();
      const auto region = RegionFinder(*loop.parent()).GrowFrom(groups[group], LeastMovedBytes());
      if (!region) continue;
      FERRY_RETURN_IF_ERROR(Decide(plan_.absorptions, RecordAbsorption(*region, groups[group])));
    }
  }

  // Only where arithmetic reads them, which widens at no cost.
  absl::Status NarrowStacks(Instruction& loop) {
    const auto is_arithmetic = [](const Instruction* user) { return user->Has(kElementwise); };
    for (const LayerStacks& stacks : FindLayerStacks(loop)) {
      for (const LayerStacks::Stack& stack : stacks.stacks) {
        const Instruction* source = NarrowSource(stack);
        if (source == nullptr || stack.result->shape().byte_size() < LeastMovedBytes() ||
            stack.result->users().empty() ||
            !std::ranges::all_of(stack.result->users(), is_arithmetic)) {
          continue;
        }
        FERRY_RETURN_IF_ERROR(
            Decide(plan_.absorptions, RecordNarrowing(stack, source->shape().type())));
      }
    }
    return absl::OkStatus();
  }

  absl::Status AddCheckpoints() {
    const int64_t boundary = BoundaryBytes(module_, MemorySpace::kDevice);
    const int64_t staying =
        strategy_.moves_arguments ? std::min(boundary, strategy_.device_bytes / 4) : boundary;
    const int64_t room =
        std::max<int64_t>(0, (strategy_.device_bytes - staying) * 7 / 8 - *strategy_.spare_bytes);
    const int64_t moved = std::max<int64_t>(0, boundary - strategy_.device_bytes / 2);
    const int64_t host_room = HostRoom() - (strategy_.moves_arguments ? moved : 0);
    const int64_t most = InstructionCount(module_) + kMostInstructionsAdded;
    while (plan_.checkpoints.size() < kMostCheckpoints && InstructionCount(module_) < most) {
      std::optional<Plan::Checkpoint> largest;
      int64_t largest_bytes = 0;
      for (const ScanPair& pair : FindScanPairs(module_)) {
        const auto choice = ChooseCheckpoints(pair, strategy_, room, host_room, options_);
        if (!choice || choice->stacked_bytes <= largest_bytes) continue;
        largest_bytes = choice->stacked_bytes;
        largest = RecordCheckpoint(pair, *choice);
      }
      if (!largest) break;
      FERRY_RETURN_IF_ERROR(Decide(plan_.checkpoints, *std::move(largest)));
    }
    return absl::OkStatus();
  }

  absl::Status AddReplays() {
    absl::flat_hash_set<std::pair<int64_t, int64_t>> done;  // The ids of a pair's loops.
    while (true) {
      const std::vector<ScanPair> pairs = FindScanPairs(module_);
      const auto pair = std::ranges::find_if(pairs, [&](const ScanPair& it) {
        return done.insert({it.forward->id(), it.backward->id()}).second;
      });
      if (pair == pairs.end()) return absl::OkStatus();
      const ResidualCut cut = CutFor(*pair, strategy_, options_);
      if (cut.replayed.empty()) continue;
      FERRY_RETURN_IF_ERROR(Decide(plan_.replays, RecordReplay(*pair, cut)));
    }
  }

  // Later rounds take the new loops' bodies, and what a forward region has left for the backward.
  void AddTilings() {
    absl::flat_hash_set<const Computation*> finished;
    for (int round = 0; round < kMostTilingRounds; ++round) {
      for (const Computation* computation : module_.ControlFlowComputations()) {
        if (finished.contains(computation)) continue;
        const size_t before = plan_.tilings.size();
        AddTilingsIn(*computation);
        if (plan_.tilings.size() == before) finished.insert(computation);
      }
    }
  }

  void AddTilingsIn(const Computation& computation) {
    std::optional<RegionFinder> finder;
    absl::flat_hash_set<const Instruction*> settled;
    for (Instruction* seed : FindTileSeeds(computation, strategy_)) {
      while (!seed->removed() && !settled.contains(seed)) {
        if (!finder) finder.emplace(computation);
        const std::optional<TileChoice> choice = ChooseTiles(*finder, seed, strategy_, settled);
        if (!choice) break;
        finder.reset();
        plan_.tilings.push_back(RecordTiling(*choice));
        Tile(choice->region, choice->tile_units);
      }
    }
  }

  absl::Status AddHomes() {
    const std::vector<Lineage> lineages = FindLineages(module_);
    for (const Lineage* parked :
         ChooseHomes(module_, lineages, strategy_, HostRoom(), options_.pair_homes)) {
      plan_.homes.push_back(RecordHome(*parked, parked - lineages.data(), module_));
    }
    return Apply(module_, plan_.homes);
  }

  int64_t ChunkBytes() const {
    const int64_t spare = strategy_.device_bytes - BoundaryBytes(module_, MemorySpace::kDevice);
    const int64_t chunk = StreamingChunkBytes(spare, BoundaryBytes(module_, MemorySpace::kHost));
    return std::min(options_.chunk_bytes, chunk);
  }

  Module& module_;
  const Strategy& strategy_;
  const CompileOptions& options_;
  Plan plan_;
};

}  // namespace

absl::StatusOr<Plan> DraftPlan(Module& draft, const Strategy& strategy,
                               const CompileOptions& options) {
  return Drafter(draft, strategy, options).Run();
}

}  // namespace ferry
