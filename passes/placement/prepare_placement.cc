#include "ferry/passes/placement/prepare_placement.h"

#include <algorithm>
#include <ranges>

#include "absl/container/flat_hash_set.h"
#include "ferry/ir/builder.h"
#include "ferry/ir/diagnostics.h"
#include "ferry/passes/placement/annotations.h"
#include "ferry/passes/placement/roles.h"
#include "ferry/passes/placement/spaces.h"
#include "ferry/passes/simplify/inline_calls.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

using ComputationSet = absl::flat_hash_set<const Computation*>;

// What is reached through a call that `starts` accepts.
ComputationSet ReachedThrough(const Module& module, bool (*starts)(const Instruction&)) {
  ComputationSet reached;
  const std::vector<Computation*> callees_first = module.computations();
  for (const Computation* computation : std::views::reverse(callees_first)) {
    const bool is_reached = reached.contains(computation);
    for (const Instruction* caller : computation->instructions()) {
      if (caller->callees().empty() || !(is_reached || starts(*caller))) continue;
      reached.insert(caller->callees().begin(), caller->callees().end());
    }
  }
  return reached;
}

void SplitIntoLeaves(Instruction* unary) {
  Builder builder(unary);
  Instructions leaves = builder.Leaves(unary->operand(0));
  const std::vector<Shape> shapes = unary->shape().Leaves();
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (!shapes[i].is_array()) continue;
    leaves[i] = unary->parent()->AddClone(*unary, {leaves[i]});
    leaves[i]->mutable_shape() = shapes[i];
  }
  Instruction* whole = unary->operand(0);
  unary->parent()->Replace(unary, builder.Nest(unary->shape(), leaves));
  whole->parent()->RemoveIfDead(whole);
}

// The instruction that gives a host call's result to the caller.
Instruction* ResultOf(Instruction* call) {
  while (call->Is(Opcode::kAsyncStart) || call->Is(Opcode::kAsyncUpdate)) {
    if (call->users().size() != 1) return nullptr;
    call = call->users().front();
  }
  return call;
}

// The annotation that a computation's result leaf comes from, if any.
Instruction* ResultAnnotation(const Computation& computation, const ShapeIndex& index) {
  Instruction* value = computation.root();
  std::vector<int64_t> path(index.rbegin(), index.rend());
  while (value->Is(Opcode::kGetTupleElement) || value->Is(Opcode::kTuple)) {
    if (value->Is(Opcode::kGetTupleElement)) {
      path.push_back(value->tuple_index());
      value = value->operand(0);
    } else {
      value = value->operand(path.back());
      path.pop_back();
    }
  }
  return IsMoveAnnotation(*value) ? value : nullptr;
}

// Repeats on a host call's results the annotations of its callee's, and removes those.
void HoistResultAnnotations(Instruction* call) {
  Instruction* result = ResultOf(call);
  const Computation& callee = *call->callee();
  if (result == nullptr || !SameIgnoringLayout(result->shape(), callee.root()->shape())) return;
  Instructions annotations;
  for (const ShapeIndex& index : result->shape().LeafIndices()) {
    annotations.push_back(ResultAnnotation(callee, index));
  }
  if (std::ranges::count(annotations, nullptr) == annotations.size()) return;

  const Instructions users = result->users();
  Builder builder(result);
  Instructions leaves = builder.Leaves(result);
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (annotations[i] != nullptr)
      leaves[i] = call->parent()->AddClone(*annotations[i], {leaves[i]});
  }
  Instruction* annotated = builder.Nest(result->shape(), leaves);
  for (Instruction* user : users) user->ReplaceOperand(result, annotated);
  if (result->is_root()) result->parent()->set_root(annotated);
  for (Instruction* annotation : annotations) {
    while (annotation != nullptr && !annotation->removed() && IsMoveAnnotation(*annotation)) {
      Bypass(std::exchange(annotation, annotation->operand(0)));
    }
  }
}

bool IsCall(const Instruction& call) {
  return call.Is(Opcode::kCall) || call.Is(Opcode::kAsyncStart) ||
         (call.IsCustomCall(kHostExecute) && call.callees().size() == 1);
}

}  // namespace

bool MentionsHost(const Module& module) {
  return HasHostLeaf(module.header().result_shape) ||
         std::ranges::any_of(module.header().parameter_shapes, HasHostLeaf) ||
         std::ranges::any_of(module.PostOrder(), [](const Instruction* it) {
           return HasHostLeaf(it->shape()) || IsMoveAnnotation(*it) || it->is_host_compute() ||
                  RoleOf(*it) == Role::kHostCall;
         });
}

absl::Status PrepareForPlacement(Module& module) {
  FERRY_RETURN_IF_ERROR(UnshareCallees(module).status());
  for (Instruction* instruction : module.PostOrder()) {
    if (instruction->removed()) continue;
    SetSpaces(instruction->mutable_shape(), [](int64_t) { return false; });
    const bool is_annotation = IsMoveAnnotation(*instruction) || IsDeviceHint(*instruction);
    if (is_annotation) FERRY_RETURN_IF_ERROR(CheckAnnotation(*instruction));
    if ((is_annotation || instruction->Is(Opcode::kCopy)) && !instruction->shape().is_array()) {
      SplitIntoLeaves(instruction);
    }
  }

  const ComputationSet on_host =
      ReachedThrough(module, [](const Instruction& it) { return RoleOf(it) == Role::kHostCall; });
  for (Instruction* call : module.PostOrder()) {
    if (!call->removed() && IsCall(*call) &&
        (RoleOf(*call) == Role::kHostCall || on_host.contains(call->parent()))) {
      HoistResultAnnotations(call);
    }
  }

  const ComputationSet off_device = ReachedThrough(
      module, [](const Instruction& it) { return RoleOf(it) != Role::kControlFlow; });
  for (Instruction* annotation : module.PostOrder()) {
    if (!IsMoveAnnotation(*annotation) || !off_device.contains(annotation->parent())) continue;
    if (annotation->IsCustomCall(kMoveToDevice) && on_host.contains(annotation->parent())) {
      return ErrorAt(*annotation,
                     Cat("'", annotation->name(),
                         "' moves a value to the device in the middle of the host "
                         "computation '",
                         annotation->parent()->name(), "', expected only on a result"));
    }
    Bypass(annotation);
  }
  return absl::OkStatus();
}

}  // namespace ferry
