// Descriptions of computers to plan for: measured ones, and those that Ferry ships.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "ferry/passes/target.h"

namespace ferry {

inline constexpr int kMachineFormatVersion = 1;

struct MachineDescription {
  std::string name;
  std::string source;  // Where the figures are from.
  Target target;
};

// The first for each target is the one that Target::FromName gives.
const std::vector<MachineDescription>& KnownMachines();

// Describes the card that a driver calls `card`: from the known machine of that name, or else from
// its architecture's usual card. `memory_rate` is the card's peak, or zero if unknown.
absl::StatusOr<MachineDescription> DescribeCard(std::string_view card, std::string_view target,
                                                int core_count, double memory_rate);

std::string ToJson(const MachineDescription& machine);
// Figures that the text leaves out are those of its target.
absl::StatusOr<MachineDescription> ParseMachine(std::string_view json);

// Reads that file, or else finds the known machine of that name, ignoring case and punctuation.
absl::StatusOr<MachineDescription> FindMachine(const std::string& name_or_path);

}  // namespace ferry
