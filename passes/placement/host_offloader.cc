#include "ferry/passes/placement/host_offloader.h"

#include "ferry/ir/diagnostics.h"
#include "ferry/passes/placement/apply_residences.h"
#include "ferry/passes/placement/flow_graph.h"
#include "ferry/passes/placement/prepare_placement.h"
#include "ferry/passes/placement/report_host_compute.h"
#include "ferry/passes/placement/residence.h"
#include "ferry/passes/placement/unread_fills.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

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
