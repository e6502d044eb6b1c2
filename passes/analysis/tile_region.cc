#include "ferry/passes/analysis/tile_region.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "ferry/passes/fusion/geometry.h"

namespace ferry {
namespace {

int64_t OperandExtent(const TileRegion::Member& member, int64_t operand) {
  return ArrayShape(*member.instruction->operand(operand)).dim(member.split.operand_axes[operand]);
}

int64_t ResultExtent(const TileRegion::Member& member) {
  return ArrayShape(*member.instruction).dim(member.split.result_axis);
}

}  // namespace

std::optional<TileRegion> TileRegion::Of(std::vector<Member> members) {
  TileRegion region;
  for (Member& member : members) {
    std::vector<Split> splits = SplitsOf(*member.instruction);
    if (member.split_number < 0 || member.split_number >= splits.size() ||
        (member.is_output && member.instruction->shape().is_tuple()) ||
        !region.positions_.emplace(member.instruction, region.positions_.size()).second) {
      return std::nullopt;
    }
    member.split = std::move(splits[member.split_number]);
    member.halo = {};
  }
  region.members_ = std::move(members);
  if (!region.Connect() || region.units_ < 2) return std::nullopt;
  region.BoundTiles();
  if (region.most_units_in_tile_ < 1) return std::nullopt;
  return region;
}

const TileRegion::Member* TileRegion::Find(const Instruction* instruction) const {
  const auto found = positions_.find(instruction);
  return found == positions_.end() ? nullptr : &members_[found->second];
}

Halo TileRegion::HaloOfOperand(const Member& member, int64_t operand) {
  if (!member.split.window || operand != 0) return member.halo;
  const Halo& window = *member.split.window;
  if (member.split.is_reduced()) return window;
  const int64_t stride = OperandExtent(member, 0) / ResultExtent(member);
  return {member.halo.before * stride + window.before, member.halo.after * stride + window.after};
}

bool TileRegion::Connect() {
  for (Member& member : std::views::reverse(members_)) {
    const Instruction& user = *member.instruction;
    if (!member.split.is_reduced()) units_ = std::gcd(units_, ResultExtent(member));
    for (int64_t i = 0; i < user.operand_count(); ++i) {
      const int64_t axis = member.split.operand_axes[i];
      const auto found = positions_.find(user.operand(i));
      if (axis != kNoAxis) units_ = std::gcd(units_, OperandExtent(member, i));
      if (user.Is(Opcode::kReshape) && member.halo != Halo{} &&
          OperandExtent(member, 0) != ResultExtent(member)) {
        return false;
      }
      if (found == positions_.end()) {
        if (user.operand(i)->shape().is_tuple()) return false;
        continue;
      }
      Member& source = members_[found->second];
      if (&source >= &member || axis == kNoAxis || source.split.result_axis != axis) return false;
      const Halo needed = HaloOfOperand(member, i);
      source.halo = {std::max(source.halo.before, needed.before),
                     std::max(source.halo.after, needed.after)};
    }
  }
  return true;
}

void TileRegion::BoundTiles() {
  most_units_in_tile_ = units_;
  for (const Member& member : members_) {
    for (int64_t i = 0; i < member.instruction->operand_count(); ++i) {
      if (member.split.operand_axes[i] == kNoAxis) continue;
      const Halo halo = HaloOfOperand(member, i);
      const int64_t extent = OperandExtent(member, i);
      const int64_t room =
          extent - std::max<int64_t>(halo.before, 0) - std::max<int64_t>(halo.after, 0);
      most_units_in_tile_ = std::min(most_units_in_tile_, room / (extent / units_));
    }
  }
}

}  // namespace ferry
