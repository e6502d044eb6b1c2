// The devices that a module is for, and which of them each collective joins.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ferry/ir/module.h"

namespace ferry {

// Each device runs the same program. Its rank is `replica * partitions + partition`.
struct DeviceGrid {
  int64_t count() const { return replicas * partitions; }

  int64_t replicas = 1;
  int64_t partitions = 1;
};

// From `replica_count` and `num_partitions`. Unset unless they are counts that multiply to at most
// kMaxReplicas.
std::optional<DeviceGrid> ReadDeviceGrid(const ModuleHeader& header);
// One if ReadDeviceGrid gives nothing, which VerifyDevices reports.
int64_t DeviceCount(const Module& module);

// Whether it moves data between devices, unlike partition-id and replica-id.
inline bool IsExchange(const Instruction& instruction) {
  return instruction.Has(kCollective) && instruction.operand_count() > 0;
}

// What the numbers in a collective's groups count, by its channel_id and use_global_device_ids.
enum class GroupMode : uint8_t {
  kReplicas,       // Each partition has the groups to itself.
  kPartitions,     // Each replica has the groups to itself.
  kWholeReplicas,  // A group has all the partitions of its replicas.
  kRanks,
};
GroupMode GroupModeOf(const Instruction& exchange);
// How many such numbers there are.
int64_t IdCount(GroupMode mode, DeviceGrid grid);

// Its groups, or a permute's pairs, as ranks.
std::vector<Dims> RankGroups(const Instruction& exchange, DeviceGrid grid);

// Makes these its groups, in a module with one replica.
void SetRankGroups(Instruction& exchange, std::vector<Dims> groups);

}  // namespace ferry
