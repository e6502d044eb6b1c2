#include "ferry/passes/planning/decision_records.h"

#include <algorithm>

#include "ferry/passes/cost/peak_buffers.h"
#include "ferry/passes/cost/unfused_estimates.h"
#include "ferry/support/byte_size.h"
#include "ferry/support/math.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

Plan::Name NameOf(const Instruction& it) { return {it.parent()->name(), it.name()}; }

std::string Describe(const Instruction& value) {
  return Cat(value.shape().ToStringWithoutLayout(), " ", DescribeOrigin(value));
}

std::string DescribeScan(const ScanPair& pair) {
  return Cat("the ", pair.layer_count, " steps of ", DescribeOrigin(*pair.forward));
}

// A cut weighs time as well as bytes, so it may stack as much as the program did, or more.
std::string DescribeStacking(int64_t before, int64_t after) {
  const std::string old_size = FormatByteSize(before);
  const std::string new_size = FormatByteSize(after);
  if (new_size == old_size) {
    return Cat("still stack ", new_size, ": what is computed again saves next to no memory");
  }
  return Cat("stack ", new_size, after < before ? ", not " : ", up from ", old_size,
             ", and the rest is computed again");
}

std::vector<Plan::Member> MembersOf(const TileRegion& region) {
  std::vector<Plan::Member> members;
  for (const TileRegion::Member& member : region.members()) {
    members.push_back({member.instruction->name(), member.split_number, member.is_output});
  }
  return members;
}

}  // namespace

Plan::Absorption RecordSinking(const Instruction& value) {
  return {
      NameOf(value), {}, Cat(Describe(value), " is computed a slice at a time, where it is read")};
}

Plan::Absorption RecordNarrowing(const LayerStacks::Stack& stack, ElementType type) {
  return {
      NameOf(*stack.result),
      {},
      Cat(Describe(*stack.layer), " is stacked as ", Spelling(type), ", and widened when read")};
}

Plan::Absorption RecordAbsorption(const TileRegion& region, const LayerStacks& stacks) {
  const auto outputs = std::ranges::count(region.members(), true, &TileRegion::Member::is_output);
  return {NameOf(*stacks.stacks[0].result), MembersOf(region),
          Cat(outputs, outputs == 1 ? " value that follows" : " values that follow",
              " from the stacks of ", DescribeOrigin(*stacks.loop), outputs == 1 ? " is" : " are",
              " computed in that loop, a layer at a time")};
}

Plan::Checkpoint RecordCheckpoint(const ScanPair& pair, const CheckpointChoice& choice) {
  return {NameOf(*pair.stacks[0].update), choice.segment,
          Cat(DescribeScan(pair), " run again, ", choice.segment,
              " at a time, as they would stack ", FormatByteSize(choice.stacked_bytes))};
}

Plan::Replay RecordReplay(const ScanPair& pair, const ResidualCut& cut) {
  Plan::Replay replay = {NameOf(*pair.stacks[0].update)};
  int64_t before = 0;
  int64_t after = 0;
  for (const ResidualStack& stack : pair.stacks) before += stack.update->shape().byte_size();
  for (const Instruction* value : cut.saved) {
    replay.saved.push_back(value->name());
    after += pair.layer_count * value->shape().byte_size();
  }
  replay.summary = Cat(DescribeScan(pair), " ", DescribeStacking(before, after));
  return replay;
}

Plan::Tiling RecordTiling(const TileChoice& choice) {
  const TileRegion& region = choice.region;
  const auto largest = std::ranges::max(region.members(), {}, [](const TileRegion::Member& it) {
    return std::tuple(!it.split.is_reduced(), IsStored(*it.instruction),
                      it.instruction->shape().byte_size());
  });
  const std::string axis =
      largest.split.is_reduced() ? "a reduced axis" : Cat("axis ", largest.split.result_axis);
  const size_t count = region.members().size();
  return {largest.instruction->parent()->name(), MembersOf(region), choice.tile_units,
          Cat(Describe(*largest.instruction), " in ", CeilDiv(region.units(), choice.tile_units),
              " tiles along ", axis, count == 1 ? "" : Cat(", among ", count, " operations"))};
}

Plan::Home RecordHome(const Lineage& lineage, int64_t number, const Module& module) {
  const Instruction& first = !lineage.values.empty()  ? *lineage.values[0]
                             : !lineage.ports.empty() ? *lineage.ports[0].holder
                                                      : *ValueLeaving(lineage.exits[0], module);
  const bool is_argument = !lineage.arguments.empty();
  const std::string_view role = lineage.results.empty()
                                    ? (is_argument ? "argument" : "temporary")
                                    : (is_argument ? "argument and result" : "result");
  const auto update =
      std::ranges::find(lineage.values, Opcode::kDynamicUpdateSlice, &Instruction::opcode);
  const Instruction& namesake = is_argument || update == lineage.values.end() ? first : **update;
  return {number, lineage.bytes * lineage.copies, lineage.arguments, lineage.results,
          Cat(role, " ", Describe(namesake))};
}

}  // namespace ferry
