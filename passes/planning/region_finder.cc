#include "ferry/passes/planning/region_finder.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "ferry/passes/analysis/dependencies.h"
#include "ferry/passes/analysis/geometry.h"

namespace ferry {
namespace {

// A row's statistics take a few steps on their way back into the row.
constexpr int kLongestSmallChain = 16;
// A large value that takes more products than this is written out, not computed again.
constexpr int kMostRepeatedProducts = 2;

}  // namespace

bool TakesSmallPart(const Instruction& slice) {
  return (slice.Is(Opcode::kSlice) || slice.Is(Opcode::kDynamicSlice)) &&
         2 * ElementCount(slice) <= ElementCount(*slice.operand(0));
}

class Growth {
 public:
  // With `stacks`, only light work joins, and it may depend on their loop only by reading layers.
  Growth(const RegionFinder& finder, int64_t elements, const LayerStacks* stacks = nullptr)
      : finder_(finder), elements_(elements), stacks_(stacks) {}

  void Add(Instruction* instruction, int64_t split_number, Split split, int small_chain) {
    nodes_.emplace(PositionOf(instruction),
                   Node{{instruction, split_number, false, std::move(split)}, small_chain});
    pending_.push_back(PositionOf(instruction));
  }

  void AddUsers(const Instruction& value, int64_t axis, int small_chain) {
    const bool is_large = IsLarge(value);
    for (Instruction* user : value.users()) {
      if (Find(user) != nullptr || (IsHeavy(*user) && (!is_large || stacks_ != nullptr))) continue;
      const int64_t operand =
          std::ranges::find(user->operands(), &value) - user->operands().begin();
      AddMatching(user, IsLarge(*user) ? 0 : small_chain + 1,
                  [&](const Split& split) { return split.operand_axes[operand] == axis; });
    }
  }

  std::optional<TileRegion> Finish() && {
    while (!pending_.empty()) {
      const Node& node = nodes_.at(pending_.back());
      pending_.pop_back();
      Spread(node);
    }
    if (nodes_.empty()) return std::nullopt;
    DropBlocked();
    CountProducts();
    return TileRegion::Of(Trimmed());
  }

 private:
  struct Node {
    TileRegion::Member member;
    int small_chain = 0;
    int products = 0;  // On the longest path to it within the region.
    bool is_needed = false;
    bool stays = false;  // Whether the original is still used afterwards.
  };

  int32_t PositionOf(const Instruction* it) const { return finder_.positions_[it->id()]; }

  Node* Find(const Instruction* instruction) {
    const auto found = nodes_.find(PositionOf(instruction));
    return found == nodes_.end() ? nullptr : &found->second;
  }

  bool IsLarge(const Instruction& value) const {
    const Shape& shape = value.shape();
    return (shape.is_array() || value.Is(Opcode::kReduce) || value.Is(Opcode::kSort)) &&
           2 * ElementCount(value) > elements_;
  }

  // A step in unpacking quantised weights, before their parts are put side by side.
  bool HoldsPackedParts(const Instruction& value) const {
    return IsInteger(value.shape().type()) && ByteWidth(value.shape().type()) == 1 &&
           !IsHeavy(value) && 8 * ElementCount(value) >= elements_;
  }

  template <typename Predicate>
  void AddMatching(Instruction* instruction, int small_chain, Predicate matches) {
    if (small_chain > kLongestSmallChain) return;
    std::vector<Split> splits = SplitsOf(*instruction);
    const auto split = std::ranges::find_if(splits, matches);
    if (split == splits.end() || (stacks_ != nullptr && split->window)) return;
    Add(instruction, split - splits.begin(), std::move(*split), small_chain);
  }

  void Spread(const Node& node) {
    const Instruction& instruction = *node.member.instruction;
    const Split& split = node.member.split;
    for (int64_t i = 0; i < instruction.operand_count(); ++i) {
      Instruction* operand = instruction.operand(i);
      const int64_t axis = split.operand_axes[i];
      if (axis == kNoAxis || Find(operand) != nullptr || IsGenerator(*operand) ||
          (!IsLarge(*operand) && !HoldsPackedParts(*operand) && !operand->shape().is_tuple()) ||
          (stacks_ != nullptr && IsHeavy(*operand)) || TakesSmallPart(*operand)) {
        continue;
      }
      AddMatching(operand, 0, [&](const Split& it) { return it.result_axis == axis; });
    }
    if (!split.is_reduced() && (IsLarge(instruction) || !IsHeavy(instruction))) {
      AddUsers(instruction, split.result_axis, node.small_chain);
    }
  }

  bool IsLayer(const Instruction* value, const Node& user, int64_t operand) const {
    return stacks_ != nullptr && user.member.split.operand_axes[operand] == 0 &&
           std::ranges::count(stacks_->stacks, value, &LayerStacks::Stack::result) > 0;
  }

  // Drops the members that would have to wait for the region's end.
  void DropBlocked() {
    enum State : uint8_t { kFree, kMember, kBlocked };
    std::vector<State> states(finder_.order_.size(), kFree);
    int32_t position = nodes_.begin()->first;
    if (stacks_ != nullptr) {
      states[PositionOf(stacks_->loop)] = kBlocked;
      position = std::min(position, PositionOf(stacks_->loop));
    }
    for (auto next = nodes_.begin(); next != nodes_.end(); ++position) {
      const Instruction& instruction = *finder_.order_[position];
      const auto state_of = [&](const Instruction* it) { return states[PositionOf(it)]; };
      if (position != next->first) {
        if (std::ranges::any_of(instruction.operands(), state_of) ||
            std::ranges::any_of(instruction.control_predecessors(), state_of)) {
          states[position] = kBlocked;
        }
        continue;
      }
      states[position] = kMember;
      bool is_input = false;
      for (int64_t i = 0; i < instruction.operand_count(); ++i) {
        const Instruction* operand = instruction.operand(i);
        const int64_t axis = next->second.member.split.operand_axes[i];
        const bool is_blocked =
            state_of(operand) == kMember
                ? axis == kNoAxis || axis != Find(operand)->member.split.result_axis
                : state_of(operand) == kBlocked && !IsLayer(operand, next->second, i);
        if (is_blocked) states[position] = kBlocked;
        is_input |= state_of(operand) == kFree && operand->shape().is_tuple();
      }
      if (is_input) states[position] = kFree;
      next = states[position] == kMember ? std::next(next) : nodes_.erase(next);
    }
  }

  void CountProducts() {
    for (auto& [position, node] : nodes_) {
      for (const Instruction* operand : node.member.instruction->operands()) {
        if (const Node* source = Find(operand)) {
          node.products = std::max(node.products, source->products);
        }
      }
      node.products += IsHeavy(*node.member.instruction) ? 1 : 0;
    }
  }

  bool ReadsLargeTile(const Node& node) {
    const Instruction& instruction = *node.member.instruction;
    for (int64_t i = 0; i < instruction.operand_count(); ++i) {
      const Instruction* operand = instruction.operand(i);
      const Node* source = Find(operand);
      if (node.member.split.operand_axes[i] == kNoAxis) continue;
      if (operand->shape().is_tuple() ? source != nullptr && ReadsLargeTile(*source)
                                      : IsLarge(*operand)) {
        return true;
      }
    }
    return false;
  }

  // Users come first, so that what they need is known.
  void Decide(Node& node) {
    const Instruction& instruction = *node.member.instruction;
    bool is_needed_whole = instruction.is_root();
    node.stays = instruction.is_root();
    for (const Instruction* user : instruction.users()) {
      const Node* inside = Find(user);
      const bool joins = inside != nullptr && inside->is_needed;
      node.is_needed |= joins;
      node.stays |= !joins || inside->stays;
      is_needed_whole |= inside == nullptr && SplitsOf(*user).empty();
    }
    if (!node.stays || instruction.shape().is_tuple()) return;
    if (node.member.split.is_reduced() || !IsLarge(instruction)) {
      node.member.is_output = node.is_needed || ReadsLargeTile(node);
    } else {
      node.member.is_output = is_needed_whole || node.products > kMostRepeatedProducts;
    }
    if (node.member.is_output && stacks_ != nullptr && Precedes(instruction, *stacks_->loop)) {
      node.member.is_output = false;
    }
    node.is_needed |= node.member.is_output;
    node.stays = !node.member.is_output;
  }

  std::vector<TileRegion::Member> Trimmed() {
    for (auto& [position, node] : std::views::reverse(nodes_)) Decide(node);
    std::vector<TileRegion::Member> members;
    for (auto& [position, node] : nodes_) {
      if (node.is_needed) members.push_back(std::move(node.member));
    }
    return members;
  }

  const RegionFinder& finder_;
  int64_t elements_;
  const LayerStacks* stacks_;
  std::map<int32_t, Node> nodes_;  // By position.
  std::vector<int32_t> pending_;
};

RegionFinder::RegionFinder(const Computation& computation) : order_(computation.PostOrder()) {
  positions_.resize(std::ranges::max(order_, {}, &Instruction::id)->id() + 1);
  for (int32_t position = 0; position < order_.size(); ++position) {
    positions_[order_[position]->id()] = position;
  }
}

std::optional<TileRegion> RegionFinder::Grow(Instruction* seed, int64_t split_number,
                                             int64_t elements) const {
  Growth growth(*this, elements);
  growth.Add(seed, split_number, SplitsOf(*seed)[split_number], 0);
  return std::move(growth).Finish();
}

std::optional<TileRegion> RegionFinder::GrowFrom(const LayerStacks& stacks,
                                                 int64_t least_bytes) const {
  std::vector<const Instruction*> large;
  for (const LayerStacks::Stack& stack : stacks.stacks) {
    if (stack.result->shape().byte_size() >= least_bytes) large.push_back(stack.result);
  }
  if (large.empty()) return std::nullopt;
  const auto count = [](const Instruction* it) { return ElementCount(*it); };
  Growth growth(*this, count(std::ranges::min(large, {}, count)), &stacks);
  for (const Instruction* stack : large) growth.AddUsers(*stack, 0, 0);
  std::optional<TileRegion> region = std::move(growth).Finish();
  if (region && region->units() != large[0]->shape().dim(0)) return std::nullopt;
  return region;
}

}  // namespace ferry
