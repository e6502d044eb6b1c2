#include "ferry/passes/analysis/flat_state.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "ferry/ir/builder.h"

namespace ferry {
namespace {

bool IsFlat(const Instruction& control) {
  const bool is_loop = control.Is(Opcode::kWhile);
  if (!is_loop && !control.Is(Opcode::kConditional)) return false;
  for (int64_t i = is_loop ? 0 : 1; i < control.operand_count(); ++i) {
    const Instruction* operand = control.operand(i);
    if (!IsPackedFlat(*operand) || std::ranges::count(control.operands(), operand) > 1) {
      return false;
    }
  }
  return IsReadFlat(control) &&
         std::ranges::all_of(control.callees(), [&](const Computation* callee) {
           const bool is_condition = is_loop && callee == control.while_condition();
           return IsReadFlat(*callee->parameter(0)) &&
                  (is_condition || IsPackedFlat(*callee->root()));
         });
}

}  // namespace

bool IsFlatTuple(const Shape& shape) {
  return shape.is_tuple() && std::ranges::none_of(shape.elements(), &Shape::is_tuple);
}

bool IsPackedFlat(const Instruction& tuple) {
  return tuple.Is(Opcode::kTuple) && IsFlatTuple(tuple.shape()) &&
         tuple.users().size() == (tuple.is_root() ? 0 : 1);
}

bool IsReadFlat(const Instruction& tuple) {
  return IsFlatTuple(tuple.shape()) && !tuple.is_root() &&
         std::ranges::all_of(tuple.users(), [](const Instruction* user) {
           return user->Is(Opcode::kGetTupleElement);
         });
}

Instructions FlatControlFlow(const Module& module) {
  absl::flat_hash_map<const Computation*, int64_t> caller_counts;
  Instructions flat;
  for (Instruction* instruction : module.PostOrder()) {
    for (const Computation* callee : instruction->callees()) ++caller_counts[callee];
    if (IsFlat(*instruction)) flat.push_back(instruction);
  }
  std::erase_if(flat, [&](const Instruction* control) {
    return std::ranges::any_of(
        control->callees(), [&](const Computation* callee) { return caller_counts[callee] > 1; });
  });
  std::ranges::reverse(flat);
  return flat;
}

int64_t AppendInvariantSlot(Instruction& loop, Instruction* value) {
  std::vector<Shape> shapes = loop.shape().elements();
  const int64_t slot = std::ssize(shapes);
  shapes.push_back(value->shape());
  loop.mutable_shape() = Shape::Tuple(shapes);
  for (Computation* callee : loop.callees()) callee->parameter(0)->mutable_shape() = loop.shape();
  const auto append = [&](Instruction* tuple, Instruction* element) {
    Instructions elements = tuple->operands();
    elements.push_back(element);
    tuple->SetOperands(elements);
    tuple->mutable_shape() = loop.shape();
  };
  Instruction* state = loop.while_body()->parameter(0);
  append(loop.operand(0), value);
  append(loop.while_body()->root(), Builder(state).GetTupleElement(state, slot));
  return slot;
}

}  // namespace ferry
