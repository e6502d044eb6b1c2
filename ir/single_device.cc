#include "ferry/ir/single_device.h"

#include "ferry/ir/diagnostics.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

constexpr std::string_view kOneDevice = "Ferry runs a module on a single device";

absl::Status CheckHeader(const Module& module) {
  for (const auto& [name, value] : module.header().raw_attributes) {
    if ((name != "num_partitions" && name != "replica_count") || value == "1") continue;
    const SourceFile* source = module.source();
    const size_t offset = source != nullptr ? source->text.find(name) : std::string::npos;
    SourceRange range;
    if (offset != std::string::npos) range = {static_cast<int64_t>(offset), std::ssize(name)};
    return absl::UnimplementedError(FormatDiagnostic(
        source, range, "error", Cat(name, " is ", value, ", expected 1: ", kOneDevice)));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckSingleDevice(const Module& module) {
  FERRY_RETURN_IF_ERROR(CheckHeader(module));
  for (const Instruction* op : module.PostOrder()) {
    if (op->Has(kCollective)) FERRY_RETURN_IF_ERROR(CheckSingleDevice(*op));
  }
  return absl::OkStatus();
}

absl::Status CheckSingleDevice(const Instruction& collective) {
  if (collective.operands().empty()) return absl::OkStatus();
  const auto refuse = [&](std::string_view reason) {
    return ErrorAt(collective,
                   Cat("'", Spelling(collective.opcode()), "' ", reason, ": ", kOneDevice),
                   absl::StatusCode::kUnimplemented);
  };
  for (const Dims& group : collective.attrs<CollectiveAttrs>().groups) {
    for (const int64_t device : group) {
      if (device != 0) return refuse(Cat("involves device ", device, ", expected only 0"));
    }
  }
  std::vector<Shape> operands;
  for (const Instruction* operand : collective.operands()) operands.push_back(operand->shape());
  if (!SameIgnoringLayout(Shape::Tuple(operands), Shape::Tuple(collective.shape().Leaves()))) {
    return refuse("has the shape of a result from several devices");
  }
  return absl::OkStatus();
}

bool PassesOperandsOn(const Instruction& collective) {
  if (collective.Is(Opcode::kCollectivePermute)) {
    return !collective.attrs<CollectiveAttrs>().groups.empty();
  }
  return !collective.operands().empty();
}

}  // namespace ferry
