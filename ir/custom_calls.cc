#include "ferry/ir/custom_calls.h"

#include <algorithm>
#include <array>
#include <mutex>
#include <set>
#include <string>

#include "absl/strings/escaping.h"
#include "ferry/ir/diagnostics.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

constexpr auto kAnnotations = std::to_array<std::string_view>(
    {kAnnotatePlacement, kMoveToHost, kMoveToDevice, "PinToDevice", "PinToDeviceSram", "Sharding",
     "SPMDFullToShardShape", "SPMDShardToFullShape", "LayoutConstraint",
     "xla.sdy.FuncResultSharding", "xla.sdy.PropagationBarrier", "xla.sdy.GlobalToLocalShape",
     "xla.sdy.LocalToGlobalShape"});

struct ExternalTargets {
  std::mutex mutex;
  // The runtime implements this one itself, in the way that an embedder would.
  std::set<std::string> names = {std::string(kAdvanceRandomCounter)};
};

ExternalTargets& Externals() {
  static auto* const targets = new ExternalTargets;
  return *targets;
}

}  // namespace

bool IsAnnotation(const Instruction& op) {
  return std::ranges::any_of(kAnnotations, [&](auto target) { return op.IsCustomCall(target); }) &&
         op.operand_count() == 1 && SameIgnoringLayout(op.shape(), op.operand(0)->shape());
}

std::string BackendConfig(const Instruction& call) {
  const auto found =
      std::ranges::find(call.raw_attributes(), "backend_config", &RawAttribute::name);
  if (found == call.raw_attributes().end()) return {};
  const std::string& text = found->value;
  std::string unescaped;
  const bool is_string =
      text.starts_with('"') && absl::CUnescape(text.substr(1, text.size() - 2), &unescaped);
  return is_string ? unescaped : text;
}

absl::Status CheckBuiltInCustomCall(const Instruction& call) {
  if (call.IsCustomCall(kHostExecute) && call.callees().empty()) {
    return ErrorAt(call, "this HostExecute has no called_computations, so there is nothing to run");
  }
  if (IsAnnotation(call) || call.IsCustomCall(kAllocateBuffer) || call.IsCustomCall(kHostExecute)) {
    return absl::OkStatus();
  }
  return ErrorAt(call,
                 Cat("unknown custom call \"", call.attrs<CustomCallAttrs>().target,
                     "\": Ferry has no implementation of it for these operands"),
                 absl::StatusCode::kUnimplemented);
}

absl::Status DeclareExternalCustomCall(std::string_view target) {
  if (target == kAllocateBuffer || target == kHostExecute ||
      std::ranges::count(kAnnotations, target) > 0) {
    return absl::AlreadyExistsError(Cat("custom call \"", target, "\" is built in"));
  }
  const std::scoped_lock lock(Externals().mutex);
  Externals().names.emplace(target);
  return absl::OkStatus();
}

bool IsExternalCustomCall(const Instruction& op) {
  if (!op.Is(Opcode::kCustomCall)) return false;
  const std::scoped_lock lock(Externals().mutex);
  return Externals().names.contains(op.attrs<CustomCallAttrs>().target);
}

}  // namespace ferry
