#include "ferry/passes/placement/host_regions.h"

#include <algorithm>
#include <ranges>

#include "absl/container/flat_hash_map.h"
#include "ferry/ir/transfers.h"
#include "ferry/passes/placement/roles.h"

namespace ferry {
namespace {

// Bounds what many regions may each repeat of one long computation on constants.
constexpr int64_t kMaxConstantDepth = 8;

bool IsCopy(const Instruction& instruction, Direction direction) {
  return instruction.Is(Opcode::kCopy) && TransferDirection(instruction) == direction;
}

bool IsCheapToRepeat(const Instruction& instruction) {
  return instruction.Is(Opcode::kTuple) || instruction.Is(Opcode::kBroadcast) ||
         IsReshapeLike(instruction) || IsCopy(instruction, Direction::kHostToDevice) ||
         (instruction.Is(Opcode::kGetTupleElement) && instruction.operand(0)->Is(Opcode::kTuple));
}

class RegionFinder {
 public:
  explicit RegionFinder(const Computation& computation) : order_(computation.PostOrder()) {}

  HostRegions Run() && {
    for (const Instruction* instruction : order_) {
      if (IsMember(*instruction)) result_.members.insert(instruction);
    }
    if (result_.members.empty()) return {};
    FindRepeated();
    AssignLevels();
    CollectRegions();
    return std::move(result_);
  }

 private:
  struct Node {
    // The most times that a path to here has left host compute. Connected members of one level
    // cannot have anything else between them.
    int64_t level = 0;
    bool is_inside = false;  // A member, or repeated from a member of its level.
    int64_t region = -1;
  };

  bool IsMember(const Instruction& instruction) const {
    if (RoleOf(instruction) == Role::kHostCall) return true;
    const bool returns = IsCopy(instruction, Direction::kDeviceToHost);
    if (!returns && !instruction.Is(Opcode::kGetTupleElement)) return false;
    const Instruction* source = instruction.operand(0);
    while (source->Is(Opcode::kReshape) && !result_.members.contains(source)) {
      source = source->operand(0);
    }
    return result_.members.contains(source);
  }

  void FindRepeated() {
    absl::flat_hash_map<const Instruction*, int64_t> constant_depths;
    for (const Instruction* instruction : order_) {
      if (!instruction->Is(Opcode::kConstant) && !instruction->Is(Opcode::kIota) &&
          !instruction->Has(kElementwise) && !instruction->Has(kMovesData)) {
        continue;
      }
      int64_t depth = 0;
      for (const Instruction* operand : instruction->operands()) {
        const auto found = constant_depths.find(operand);
        depth =
            std::max(depth, found == constant_depths.end() ? kMaxConstantDepth : found->second + 1);
      }
      if (depth < kMaxConstantDepth && !result_.members.contains(instruction)) {
        constant_depths[instruction] = depth;
      }
    }
    const auto reads_inside = [&](const Instruction* user) {
      return result_.members.contains(user) || result_.repeated.contains(user);
    };
    for (const Instruction* instruction : std::views::reverse(order_)) {
      if (!result_.members.contains(instruction) &&
          (constant_depths.contains(instruction) || IsCheapToRepeat(*instruction)) &&
          std::ranges::any_of(instruction->users(), reads_inside)) {
        result_.repeated.insert(instruction);
      }
    }
  }

  void AssignLevels() {
    for (const Instruction* instruction : order_) {
      const bool is_member = result_.members.contains(instruction);
      const bool stays_inside = is_member || result_.repeated.contains(instruction);
      Node node;
      const auto follow = [&](const Instruction* input, bool leaves) {
        const Node& before = nodes_.at(input);
        node.level = std::max(node.level, before.level + (leaves && before.is_inside ? 1 : 0));
      };
      for (const Instruction* operand : instruction->operands()) follow(operand, !stays_inside);
      for (const Instruction* earlier : instruction->control_predecessors()) follow(earlier, true);
      node.is_inside =
          is_member || (stays_inside && std::ranges::any_of(instruction->operands(), [&](auto* it) {
                          return IsInside(it, node.level);
                        }));
      nodes_[instruction] = node;
    }
  }

  bool IsInside(const Instruction* instruction, int64_t level) const {
    const Node& node = nodes_.at(instruction);
    return node.is_inside && node.level == level;
  }

  void CollectRegions() {
    Instructions by_level = order_;
    std::erase_if(by_level, [&](const Instruction* it) { return !result_.members.contains(it); });
    std::ranges::stable_sort(by_level, {},
                             [&](const Instruction* it) { return nodes_.at(it).level; });
    for (Instruction* member : by_level) {
      if (nodes_.at(member).region < 0) StartRegion(member);
      result_.regions[nodes_.at(member).region].push_back(member);
    }
  }

  void StartRegion(const Instruction* first) {
    const int64_t level = nodes_.at(first).level;
    std::vector<const Instruction*> pending = {first};
    while (!pending.empty()) {
      const Instruction* next = pending.back();
      pending.pop_back();
      if (!IsInside(next, level) || nodes_.at(next).region >= 0) continue;
      nodes_.at(next).region = std::ssize(result_.regions);
      pending.insert(pending.end(), next->operands().begin(), next->operands().end());
      pending.insert(pending.end(), next->users().begin(), next->users().end());
    }
    result_.regions.emplace_back();
  }

  const Instructions order_;
  absl::flat_hash_map<const Instruction*, Node> nodes_;
  HostRegions result_;
};

}  // namespace

HostRegions FindHostRegions(const Computation& computation) {
  return RegionFinder(computation).Run();
}

}  // namespace ferry
