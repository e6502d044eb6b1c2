#include <algorithm>

#include "ferry/ir/diagnostics.h"
#include "ferry/ir/verifier.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

std::string SeveralDevices(std::string_view culprit) {
  return Cat(culprit, " is for several devices; Ferry compiles for one");
}

// By naming one, or by giving more or fewer bytes than it takes.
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

}  // namespace

absl::Status VerifySingleDevice(const Module& module) {
  for (const auto& [name, value] : module.header().raw_attributes) {
    if ((name == "num_partitions" || name == "replica_count") && value != "1") {
      return absl::InvalidArgumentError(
          FormatDiagnostic(module.source(), module.header().location, "error",
                           SeveralDevices(Cat("a module with ", name, "=", value))));
    }
  }
  for (const Instruction* instruction : module.PostOrder()) {
    if (instruction->Has(kNeedsPeer)) {
      return ErrorAt(*instruction,
                     Cat("'", Spelling(instruction->opcode()), "' talks to another program, ",
                         "so Ferry can read, verify and print it, but not run it"),
                     absl::StatusCode::kUnimplemented);
    }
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
