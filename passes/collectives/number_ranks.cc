#include "ferry/passes/collectives/number_ranks.h"

#include "ferry/ir/builder.h"
#include "ferry/ir/devices.h"
#include "ferry/ir/verifier.h"
#include "ferry/passes/rewriting/substitution.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

void ReplaceId(Instruction& id, DeviceGrid grid) {
  const bool is_replica = id.Is(Opcode::kReplicaId);
  if (!is_replica && grid.replicas == 1) return;
  Builder b(&id);
  id.parent()->Replace(&id, b.Binary(is_replica ? Opcode::kDivide : Opcode::kRemainder,
                                     b.Op(Opcode::kPartitionId, id.shape(), {}),
                                     b.Integer(grid.partitions, ElementType::kU32)));
}

bool IsIdleCopy(const Instruction& op) {
  return op.Is(Opcode::kCopy) && op.shape().is_array() && !op.shape().on_host() &&
         op.shape() == op.operand(0)->shape();
}

}  // namespace

absl::StatusOr<bool> NumberRanks(Module& module) {
  if (DeviceCount(module) == 1) return false;
  FERRY_RETURN_IF_ERROR(VerifyDevices(module));
  const DeviceGrid grid = ReadDeviceGrid(module.header()).value();
  for (Instruction* op : module.PostOrder()) {
    std::erase_if(op->raw_attributes(),
                  [](const RawAttribute& it) { return it.name == "sharding"; });
    if (op->Has(kCollective)) op->set_host_compute(false);
    if (IsExchange(*op)) {
      SetRankGroups(*op, RankGroups(*op, grid));
    } else if (op->Has(kCollective)) {
      ReplaceId(*op, grid);
    } else if (IsIdleCopy(*op) && !module.header().is_scheduled) {
      Substitute(op, op->operand(0));
    }
  }
  std::vector<RawAttribute>& attributes = module.header().raw_attributes;
  std::erase_if(attributes, [](const RawAttribute& it) {
    return it.name == "replica_count" || it.name == "num_partitions";
  });
  attributes.push_back({"num_partitions", Cat(grid.count())});
  return true;
}

}  // namespace ferry
