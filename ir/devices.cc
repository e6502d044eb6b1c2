#include "ferry/ir/devices.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/numbers.h"
#include "ferry/ir/limits.h"

namespace ferry {
namespace {

constexpr const char* kChannel = "channel_id";
constexpr const char* kGlobalIds = "use_global_device_ids";

const std::string* Find(const std::vector<RawAttribute>& attributes, std::string_view name) {
  const auto found = std::ranges::find(attributes, name, &RawAttribute::name);
  return found != attributes.end() ? &found->value : nullptr;
}

bool MayUseGlobalIds(const Instruction& exchange) {
  return exchange.Is(Opcode::kAllReduce) || exchange.Is(Opcode::kAllGather) ||
         exchange.Is(Opcode::kReduceScatter);
}

Dims Scaled(Dims ids, int64_t stride, int64_t offset) {
  for (int64_t& id : ids) id = id * stride + offset;
  return ids;
}

}  // namespace

std::optional<DeviceGrid> ReadDeviceGrid(const ModuleHeader& header) {
  const auto read = [&](std::string_view name, int64_t& count) {
    const std::string* text = Find(header.raw_attributes, name);
    return text == nullptr ||
           (absl::SimpleAtoi(*text, &count) && count >= 1 && count <= kMaxReplicas);
  };
  DeviceGrid grid;
  const bool is_read =
      read("replica_count", grid.replicas) && read("num_partitions", grid.partitions);
  return is_read && grid.count() <= kMaxReplicas ? std::optional(grid) : std::nullopt;
}

int64_t DeviceCount(const Module& module) {
  return ReadDeviceGrid(module.header()).value_or(DeviceGrid()).count();
}

GroupMode GroupModeOf(const Instruction& exchange) {
  if (Find(exchange.raw_attributes(), kChannel) == nullptr) return GroupMode::kReplicas;
  if (!MayUseGlobalIds(exchange)) return GroupMode::kPartitions;
  const std::string* is_global = Find(exchange.raw_attributes(), kGlobalIds);
  return is_global != nullptr && *is_global == "true" ? GroupMode::kRanks
                                                      : GroupMode::kWholeReplicas;
}

int64_t IdCount(GroupMode mode, DeviceGrid grid) {
  if (mode == GroupMode::kRanks) return grid.count();
  return mode == GroupMode::kPartitions ? grid.partitions : grid.replicas;
}

std::vector<Dims> RankGroups(const Instruction& exchange, DeviceGrid grid) {
  const GroupMode mode = GroupModeOf(exchange);
  std::vector<Dims> written = exchange.attrs<CollectiveAttrs>().groups;
  if (written.empty() && !exchange.Is(Opcode::kCollectivePermute)) {
    written = {Sequence(IdCount(mode, grid))};
  }
  if (mode == GroupMode::kRanks) return written;
  std::vector<Dims> groups;
  for (const Dims& ids : written) {
    if (mode == GroupMode::kReplicas) {
      for (int64_t p = 0; p < grid.partitions; ++p)
        groups.push_back(Scaled(ids, grid.partitions, p));
    } else if (mode == GroupMode::kPartitions) {
      for (int64_t r = 0; r < grid.replicas; ++r)
        groups.push_back(Scaled(ids, 1, r * grid.partitions));
    } else {
      Dims& group = groups.emplace_back();
      for (const int64_t replica : ids) {
        group = Joined(group, Scaled(Sequence(grid.partitions), 1, replica * grid.partitions));
      }
    }
  }
  return groups;
}

void SetRankGroups(Instruction& exchange, std::vector<Dims> groups) {
  exchange.attrs<CollectiveAttrs>().groups = std::move(groups);
  std::vector<RawAttribute>& attributes = exchange.raw_attributes();
  std::erase_if(attributes, [](const RawAttribute& it) {
    return it.name == kChannel || it.name == kGlobalIds;
  });
  attributes.push_back({kChannel, "1"});
  if (MayUseGlobalIds(exchange)) attributes.push_back({kGlobalIds, "true"});
}

}  // namespace ferry
