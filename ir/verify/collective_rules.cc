// Collectives, for any number of devices. VerifyDevices checks them against the module's count.

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "ferry/ir/devices.h"
#include "ferry/ir/limits.h"
#include "ferry/ir/verify/expect.h"
#include "ferry/ir/verify/rules.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

absl::Status CheckGroups(const Instruction& op) {
  const bool is_permute = op.Is(Opcode::kCollectivePermute);
  absl::flat_hash_set<std::pair<size_t, int64_t>> seen;  // A permute has sources and targets.
  for (const Dims& group : op.attrs<CollectiveAttrs>().groups) {
    if (is_permute)
      FERRY_RETURN_IF_ERROR(ExpectLength(op, "a source-target pair", group.size(), 2));
    if (group.empty()) return Mismatch(op, "a group", "empty", "some devices");
    for (size_t i = 0; i < group.size(); ++i) {
      FERRY_RETURN_IF_ERROR(ExpectInRange(op, "a device", group[i], 0, kMaxReplicas - 1));
      if (seen.emplace(is_permute ? i : 0, group[i]).second) continue;
      return Mismatch(op, Cat("device ", group[i]), "named twice", "once");
    }
  }
  return ExpectLeastOperandCount(op, 1);
}

absl::Status CheckKeepsShapes(const Instruction& op) {
  FERRY_RETURN_IF_ERROR(CheckGroups(op));
  return ExpectResult(op, OneOrTuple(OperandShapes(op, 0, op.operand_count())));
}

absl::Status CheckAllReduce(const Instruction& op) {
  FERRY_RETURN_IF_ERROR(CheckKeepsShapes(op));
  return ExpectCombiner(op, 0, 1);
}

absl::Status ExpectOneDimension(const Instruction& op) {
  const Dims& dimensions = op.attrs<CollectiveAttrs>().dimensions;
  FERRY_RETURN_IF_ERROR(ExpectLength(op, "dimensions", dimensions.size(), 1));
  for (const Instruction* operand : op.operands()) {
    FERRY_RETURN_IF_ERROR(ExpectDimensions(op, "dimensions", dimensions, operand->shape().rank()));
  }
  return absl::OkStatus();
}

// Whether `whole` is some copies of `shard` along the dimension: one for each device of a group,
// or any number where the group's size depends on the module.
bool IsShardOf(const Shape& shard, const Shape& whole, const Instruction& op) {
  const auto& attrs = op.attrs<CollectiveAttrs>();
  if (shard.type() != whole.type() || shard.rank() != whole.rank()) return false;
  const int64_t along = attrs.dimensions[0];
  Dims dims = whole.dims();
  const int64_t devices = attrs.groups.empty() || GroupModeOf(op) == GroupMode::kWholeReplicas
                              ? dims[along] / std::max<int64_t>(shard.dim(along), 1)
                              : std::ssize(attrs.groups[0]);
  if (devices == 0) return shard.dims() == dims;
  if (dims[along] % devices != 0) return false;
  dims[along] /= devices;
  return shard.dims() == dims;
}

absl::Status CheckGatherOrScatter(const Instruction& op) {
  FERRY_RETURN_IF_ERROR(CheckGroups(op));
  FERRY_RETURN_IF_ERROR(ExpectOneDimension(op));
  const bool gathers = op.Is(Opcode::kAllGather);
  const std::vector<Shape> results =
      op.operand_count() == 1 ? std::vector{op.shape()} : op.shape().elements();
  const auto fits = [&](const Instruction* operand, const Shape& result) {
    return gathers ? IsShardOf(operand->shape(), result, op)
                   : IsShardOf(result, operand->shape(), op);
  };
  if (!std::ranges::equal(op.operands(), results, fits)) {
    return ResultMismatch(op, Cat("each operand ", gathers ? "joined" : "divided",
                                  " over its group along that dimension"));
  }
  return gathers ? absl::OkStatus() : ExpectCombiner(op, 0, 1);
}

// Either splits one array along a dimension, or exchanges whole operands.
absl::Status CheckAllToAll(const Instruction& op) {
  FERRY_RETURN_IF_ERROR(CheckGroups(op));
  if (op.attrs<CollectiveAttrs>().dimensions.empty()) {
    return ExpectResult(op, Shape::Tuple(OperandShapes(op, 0, op.operand_count())));
  }
  FERRY_RETURN_IF_ERROR(ExpectOperandCount(op, 1));
  FERRY_RETURN_IF_ERROR(ExpectOneDimension(op));
  return ExpectResult(op, op.operand(0)->shape());
}

// The operands are the input, the output so far, and four lists of offsets and sizes.
absl::Status CheckRaggedAllToAll(const Instruction& op) {
  FERRY_RETURN_IF_ERROR(CheckGroups(op));
  FERRY_RETURN_IF_ERROR(ExpectOperandType(op, 2, kIntegerTypes));
  for (int64_t i = 3; i < op.operand_count(); ++i) {
    FERRY_RETURN_IF_ERROR(ExpectOperand(op, i, op.operand(2)->shape(), "like operand 2"));
  }
  return ExpectResult(op, op.operand(1)->shape());
}

absl::Status CheckId(const Instruction& op) {
  return ExpectResult(op, Shape::Scalar(ElementType::kU32));
}

}  // namespace

std::vector<Rule> CollectiveRules() {
  return {
      {Opcode::kAllReduce, CheckAllReduce, 1},
      {Opcode::kReduceScatter, CheckGatherOrScatter, 1},
      {Opcode::kAllGather, CheckGatherOrScatter},
      {Opcode::kAllToAll, CheckAllToAll},
      {Opcode::kRaggedAllToAll, CheckRaggedAllToAll},
      {Opcode::kCollectiveBroadcast, CheckKeepsShapes},
      {Opcode::kCollectivePermute, CheckKeepsShapes},
      {Opcode::kPartitionId, CheckId},
      {Opcode::kReplicaId, CheckId},
  };
}

}  // namespace ferry
