#include "ferry/passes/placement/convert_placement.h"

#include <array>
#include <utility>

#include "ferry/ir/custom_calls.h"
#include "ferry/ir/diagnostics.h"
#include "ferry/passes/placement/annotations.h"
#include "ferry/passes/placement/restate_transfers.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

constexpr std::string_view kPlacementAttribute = "_xla_buffer_placement";

struct MemoryKind {
  std::string_view name;
  std::string_view target;
};

constexpr std::array<MemoryKind, 5> kMemoryKinds = {{
    {"pinned_host", kMoveToHost},
    {"unpinned_host", kMoveToHost},
    {"device", kMoveToDevice},
    {"pinned_device", kPinToDevice},
    {"vmem", kPinToDeviceSram},
}};

absl::StatusOr<std::string_view> InternalTarget(const Instruction& annotation) {
  const std::optional<std::string_view> name = annotation.FrontendAttribute(kPlacementAttribute);
  std::string known;
  for (const MemoryKind& kind : kMemoryKinds) {
    if (name == kind.name) return kind.target;
    Append(known, known.empty() ? "" : ", ", kind.name);
  }
  const std::string found =
      name ? Cat("the placement \"", *name, "\"") : Cat("no ", kPlacementAttribute);
  return ErrorAt(annotation, Cat("annotation '", annotation.name(), "' has ", found,
                                 ", expected one of ", known));
}

}  // namespace

absl::StatusOr<bool> ConvertPlacement(Module& module) {
  bool changed = RestateTransfers(module);
  for (Instruction* call : module.PostOrder()) {
    if (call->Is(Opcode::kDomain)) {  // Only a boundary between shardings.
      Bypass(call);
      changed = true;
    }
    if (!call->Is(Opcode::kCustomCall)) continue;
    auto& attrs = call->attrs<CustomCallAttrs>();
    if (attrs.target == kAnnotatePlacement) {
      FERRY_ASSIGN_OR_RETURN(attrs.target, InternalTarget(*call));
      call->EraseFrontendAttribute(kPlacementAttribute);
      changed = true;
    }
    if (IsMoveAnnotation(*call) || IsDeviceHint(*call)) {
      FERRY_RETURN_IF_ERROR(CheckAnnotation(*call));
      changed |= std::exchange(attrs.has_side_effect, false);
    } else if (IsAnnotation(*call)) {
      Bypass(call);
      changed = true;
    }
  }
  return changed;
}

}  // namespace ferry
