// VerifyDevices and VerifySingleDevice: whether collectives and shardings suit the device count.

#include "ferry/ir/devices.h"

#include <algorithm>

#include "ferry/ir/diagnostics.h"
#include "ferry/ir/limits.h"
#include "ferry/ir/verifier.h"
#include "ferry/ir/verify/expect.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

std::string SeveralDevices(std::string_view culprit) {
  return Cat(culprit, " is for several devices; this has one");
}

// A collective does if it names a device other than 0, or gives more or fewer bytes than it takes.
bool NeedsAnotherDevice(const Instruction& instruction) {
  const auto* collective = std::get_if<CollectiveAttrs>(&instruction.attributes());
  if (collective == nullptr) return false;
  for (const Dims& group : collective->groups) {
    if (std::ranges::any_of(group, [](int64_t id) { return id != 0; })) return true;
  }
  if (instruction.Is(Opcode::kAllToAll)) return instruction.operand_count() > 1;
  int64_t bytes = 0;
  for (const Instruction* operand : instruction.operands()) bytes += operand->shape().byte_size();
  return bytes != instruction.shape().byte_size();
}

// Tiles, as in `devices=[2,1]<=[2]`, whose counts are not all 1.
bool IsTiled(const RawAttribute& attribute) {
  constexpr std::string_view kTiles = "devices=[";
  if (attribute.name != "sharding") return false;
  const std::string& value = attribute.value;
  for (size_t at = value.find(kTiles); at != std::string::npos; at = value.find(kTiles, at)) {
    at += kTiles.size();
    while (value.compare(at, 2, "1,") == 0) at += 2;
    if (value.compare(at, 2, "1]") != 0) return true;
  }
  return false;
}

absl::Status CheckNeedsNoPeer(const Instruction& instruction) {
  if (!instruction.Has(kNeedsPeer)) return absl::OkStatus();
  return ErrorAt(instruction,
                 Cat("'", Spelling(instruction.opcode()), "' talks to another program, ",
                     "so Ferry can read, verify and print it, but not run it"),
                 absl::StatusCode::kUnimplemented);
}

// Whether the shapes of a gather, a scatter or an all-to-all fit groups of `size` devices.
bool SuitsShapes(const Instruction& exchange, int64_t size) {
  const Dims& dimensions = exchange.attrs<CollectiveAttrs>().dimensions;
  if (exchange.Is(Opcode::kAllToAll)) {
    return dimensions.empty() ? exchange.operand_count() == size
                              : exchange.shape().dim(dimensions[0]) % size == 0;
  }
  const bool gathers = exchange.Is(Opcode::kAllGather);
  if (!gathers && !exchange.Is(Opcode::kReduceScatter)) return true;
  return std::ranges::equal(
      exchange.operands(), exchange.shape().Leaves(), [&](const Instruction* x, const Shape& y) {
        const auto [part, whole] =
            std::minmax({x->shape().dim(dimensions[0]), y.dim(dimensions[0])});
        return whole % size == 0 && whole / size == part;
      });
}

absl::Status CheckExchange(const Instruction& exchange, DeviceGrid grid) {
  const int64_t ids = IdCount(GroupModeOf(exchange), grid);
  for (const Dims& group : exchange.attrs<CollectiveAttrs>().groups) {
    FERRY_RETURN_IF_ERROR(ExpectInRange(exchange, "a device", std::ranges::max(group), 0, ids - 1));
  }
  for (const Instruction* operand : exchange.operands()) {
    if (operand->shape().is_array()) continue;
    return Mismatch(exchange, "an operand", operand->shape().ToString(), "an array");
  }
  if (exchange.Is(Opcode::kAllToAll) && exchange.shape().is_tuple()) {
    for (int64_t i = 1; i < exchange.operand_count(); ++i) {
      FERRY_RETURN_IF_ERROR(
          ExpectOperand(exchange, i, exchange.operand(0)->shape(), "like operand 0"));
    }
  }
  if (exchange.Is(Opcode::kCollectivePermute) || exchange.Is(Opcode::kCollectiveBroadcast)) {
    return absl::OkStatus();
  }
  const std::vector<Dims> groups = RankGroups(exchange, grid);
  const int64_t size = std::ssize(groups[0]);
  for (const Dims& group : groups) {
    if (std::ssize(group) == size) continue;
    return Mismatch(exchange, "a group", Cat(group.size(), " devices"),
                    Cat(size, " like the first"));
  }
  if (!SuitsShapes(exchange, size)) {
    return Mismatch(exchange, "a group", Cat(size, " devices"), "as many as its shapes imply");
  }
  const int64_t ranks = size * std::ssize(groups);
  if (ranks == grid.count()) return absl::OkStatus();
  return Mismatch(exchange, "the groups' total", Cat(ranks, " devices"), Cat("all ", grid.count()));
}

// Parameters keep their shardings after partitioning, so the sign of it is the entry's new name.
bool AwaitsPartitioning(const Instruction& instruction) {
  if (instruction.IsCustomCall("SPMDFullToShardShape") ||
      (instruction.Is(Opcode::kCustomCall) &&
       instruction.attrs<CustomCallAttrs>().target.starts_with("xla.sdy."))) {
    return true;
  }
  return std::ranges::any_of(instruction.raw_attributes(), IsTiled) &&
         !instruction.module().entry()->name().ends_with("_spmd");
}

}  // namespace

absl::Status VerifyDevices(const Module& module) {
  const std::optional<DeviceGrid> grid = ReadDeviceGrid(module.header());
  if (!grid) {
    return ErrorAtHeader(module, Cat("expected a replica_count and a num_partitions of at least 1, "
                                     "for at most ",
                                     kMaxReplicas, " devices"));
  }
  if (grid->count() == 1) return VerifySingleDevice(module);
  for (const Instruction* instruction : module.PostOrder()) {
    FERRY_RETURN_IF_ERROR(CheckNeedsNoPeer(*instruction));
    if (IsExchange(*instruction)) FERRY_RETURN_IF_ERROR(CheckExchange(*instruction, *grid));
    if (AwaitsPartitioning(*instruction)) {
      return ErrorAt(*instruction, Cat("'", instruction->name(), "' has not been partitioned; ",
                                       "ferry.partitioned_hlo gives one device's share"));
    }
  }
  return absl::OkStatus();
}

absl::Status VerifySingleDevice(const Module& module) {
  for (const auto& [name, value] : module.header().raw_attributes) {
    if ((name == "num_partitions" || name == "replica_count") && value != "1") {
      return ErrorAtHeader(module, SeveralDevices(Cat("a module with ", name, "=", value)));
    }
  }
  for (const Instruction* instruction : module.PostOrder()) {
    FERRY_RETURN_IF_ERROR(CheckNeedsNoPeer(*instruction));
    if (NeedsAnotherDevice(*instruction)) {
      return ErrorAt(*instruction,
                     SeveralDevices(Cat("this '", Spelling(instruction->opcode()), "'")));
    }
    if (std::ranges::any_of(instruction->raw_attributes(), IsTiled)) {
      return ErrorAt(*instruction,
                     SeveralDevices(Cat("the sharding of '", instruction->name(), "'")));
    }
  }
  return absl::OkStatus();
}

}  // namespace ferry
