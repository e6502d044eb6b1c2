#include "ferry/passes/analysis/tile_region.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "ferry/passes/analysis/geometry.h"
#include "ferry/support/math.h"

namespace ferry {
namespace {

int64_t OperandExtent(const TileRegion::Member& member, int64_t operand) {
  return ArrayShape(*member.instruction->operand(operand)).dim(member.split.operand_axes[operand]);
}

int64_t ResultExtent(const TileRegion::Member& member) {
  return ArrayShape(*member.instruction).dim(member.split.result_axis);
}

// Whether the axis may have another length in operand 0 than in the result.
bool ChangesScale(const TileRegion::Member& member) {
  return member.split.window || member.instruction->Is(Opcode::kReshape);
}

// The fewest positions of the result that stand for whole positions of operand 0.
int64_t HaloStep(const TileRegion::Member& member) {
  return ResultExtent(member) / std::gcd(ResultExtent(member), OperandExtent(member, 0));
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
  if (operand != 0 || !ChangesScale(member)) return member.halo;
  const Halo window = member.split.window.value_or(Halo{});
  if (member.split.is_reduced()) return window;
  const int64_t step = HaloStep(member);
  const int64_t operand_step = OperandExtent(member, 0) / (ResultExtent(member) / step);
  return {member.halo.before / step * operand_step + window.before,
          member.halo.after / step * operand_step + window.after};
}

bool TileRegion::Connect() {
  for (Member& member : std::views::reverse(members_)) {
    const Instruction& user = *member.instruction;
    if (!member.split.is_reduced()) units_ = std::gcd(units_, ResultExtent(member));
    if (!member.split.is_reduced() && ChangesScale(member)) {
      const int64_t step = HaloStep(member);
      member.halo = {RoundUp(member.halo.before, step), RoundUp(member.halo.after, step)};
    }
    for (int64_t i = 0; i < user.operand_count(); ++i) {
      const int64_t axis = member.split.operand_axes[i];
      const auto found = positions_.find(user.operand(i));
      if (axis != kNoAxis) units_ = std::gcd(units_, OperandExtent(member, i));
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
