#include "ferry/passes/placement/host_offloader.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "ferry/ir/diagnostics.h"
#include "ferry/passes/placement/annotations.h"
#include "ferry/passes/placement/apply_residences.h"
#include "ferry/passes/placement/flow_graph.h"
#include "ferry/passes/placement/prepare_placement.h"
#include "ferry/passes/placement/residence.h"
#include "ferry/passes/placement/roles.h"
#include "ferry/passes/placement/spaces.h"
#include "ferry/passes/placement/unread_fills.h"
#include "ferry/support/byte_size.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

bool MentionsHost(const Module& module) {
  return HasHostLeaf(module.header().result_shape) ||
         std::ranges::any_of(module.header().parameter_shapes, HasHostLeaf) ||
         std::ranges::any_of(module.PostOrder(), [](const Instruction* it) {
           return HasHostLeaf(it->shape()) || IsMoveAnnotation(*it) || it->is_host_compute() ||
                  RoleOf(*it) == Role::kHostCall;
         });
}

// A host value leaves in host memory even where the header did not foresee that.
absl::Status DeclareHostResults(Module& module, const FlowGraph& graph,
                                const Residences& residences) {
  const Instruction& root = *module.entry()->root();
  Shape& result = module.header().result_shape;
  const std::vector<ShapeIndex> indices = result.LeafIndices();
  for (int64_t i = 0; i < indices.size(); ++i) {
    Shape& declared = result.at(indices[i]);
    if (declared.on_host() || residences[graph.FirstLeaf(&root) + i] == Residence::kDevice)
      continue;
    if (!declared.layout().details.empty()) {
      return ErrorAt(root, Cat("output location mismatch: result ", i, " of '", root.name(),
                               "' is in host memory, but the header gives it the device layout ",
                               declared.ToString()));
    }
    declared.set_space(MemorySpace::kHost);
  }
  return absl::OkStatus();
}

// A result cannot take over a parameter's buffer in the other memory.
absl::Status DropAliasesAcrossSpaces(Module& module) {
  ModuleHeader& header = module.header();
  const auto crosses = [&](const InputOutputAlias& alias) {
    return header.result_shape.at(alias.output).on_host() !=
           header.parameter_shapes[alias.parameter].at(alias.parameter_index).on_host();
  };
  for (const InputOutputAlias& alias : header.aliases) {
    if (!crosses(alias)) continue;
    const Instruction& parameter = *module.entry()->parameter(alias.parameter);
    const std::string message =
        Cat("'", parameter.name(), "' is donated to a result in the other memory space");
    if (alias.must_alias) return ErrorAt(parameter, message);
    WarnAt(parameter, Cat(message, ", so its buffer is not reused"));
  }
  std::erase_if(header.aliases, crosses);
  return absl::OkStatus();
}

using InstructionSet = absl::flat_hash_set<const Instruction*>;

// Takes out of `marked` what is connected to `start`, and returns how many of those do work.
int64_t TakeRegion(const Instruction* start, InstructionSet& marked) {
  int64_t size = 0;
  std::vector<const Instruction*> pending = {start};
  while (!pending.empty()) {
    const Instruction* next = pending.back();
    pending.pop_back();
    if (marked.erase(next) == 0) continue;
    size += next->is_host_compute() && !IsReshapeLike(*next) ? 1 : 0;
    pending.insert(pending.end(), next->operands().begin(), next->operands().end());
    pending.insert(pending.end(), next->users().begin(), next->users().end());
  }
  return size;
}

std::string DescribeHostUse(const Instruction& instruction) {
  const auto& operands = instruction.operands();
  const auto host = std::ranges::find_if(
      operands, [](const Instruction* operand) { return HasHostLeaf(operand->shape()); });
  const std::string line = UserSourceLine(instruction);
  std::string text = Cat(Spelling(instruction.opcode()), " '", instruction.name(), "'",
                         line.empty() ? "" : Cat(" (", line, ")"), " reads ");
  if (host == operands.end()) return Cat(text, "a value in host memory");
  return Cat(text, "'", (*host)->name(), "' (", FormatByteSize((*host)->shape().byte_size()),
             ") in host memory");
}

absl::Status ReportHostCompute(const Instructions& marked, const CompileOptions& options) {
  InstructionSet unreported(marked.begin(), marked.end());
  for (const Instruction* instruction : marked) {
    if (!instruction->shape().is_tuple()) continue;
    for (const Instruction* user : instruction->users()) {
      if (user->Is(Opcode::kGetTupleElement)) unreported.insert(user);
    }
  }
  for (const Instruction* instruction : marked) {
    // On the host these are views, which cost nothing.
    if (IsReshapeLike(*instruction)) continue;
    if (!options.automatic_host_compute) {
      if (instruction->Is(Opcode::kCopy) && options.allow_host_to_host_copy) continue;
      return ErrorAt(*instruction,
                     Cat(DescribeHostUse(*instruction), ", but automatic host compute is off"));
    }
    if (!unreported.contains(instruction)) continue;
    const int64_t others = TakeRegion(instruction, unreported) - 1;
    WarnAt(*instruction,
           Cat(DescribeHostUse(*instruction), ", so it runs as host compute on the CPU",
               others == 0 ? "" : Cat(", with ", others, " more connected to it")));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<bool> OffloadToHost(Module& module, const CompileOptions& options) {
  if (!MentionsHost(module)) return false;
  FERRY_RETURN_IF_ERROR(PrepareForPlacement(module));
  const FlowGraph graph(module);
  const Residences residences(module, graph);
  FERRY_RETURN_IF_ERROR(DeclareHostResults(module, graph, residences));
  FERRY_RETURN_IF_ERROR(DropAliasesAcrossSpaces(module));
  const HostWork work = ApplyResidences(module, graph, residences);
  FERRY_RETURN_IF_ERROR(ReportHostCompute(work.marked, options));
  DropUnreadFills(module, work.fills);
  return true;
}

}  // namespace ferry
