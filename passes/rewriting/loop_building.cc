#include "ferry/passes/rewriting/loop_building.h"

#include <limits>

#include "ferry/passes/analysis/flat_state.h"
#include "ferry/passes/analysis/loop_analysis.h"
#include "ferry/support/strings.h"

namespace ferry {

Instruction* Affine(Builder& b, Instruction* x, int64_t factor, int64_t offset) {
  const ElementType type = x->shape().type();
  if (factor != 1) x = b.Binary(Opcode::kMultiply, x, b.Integer(factor, type));
  return offset == 0 ? x : b.Binary(Opcode::kAdd, x, b.Integer(offset, type));
}

Instructions StartsAlong(Builder& b, const Shape& array, int64_t axis, Instruction* start) {
  Instructions starts(array.rank(), b.Integer(0, start->shape().type()));
  starts[axis] = start;
  return starts;
}

Instruction* Uninitialized(Builder& b, const Shape& shape) {
  return b.Op(Opcode::kCustomCall, shape, {}, CustomCallAttrs{std::string(kAllocateBuffer)});
}

LoopEditor LoopEditor::Counted(Builder& b, int64_t trip_count, std::string_view name) {
  const ElementType type =
      trip_count < std::numeric_limits<int32_t>::max() ? ElementType::kS32 : ElementType::kS64;
  Instruction* initial = b.Tuple({b.Integer(0, type)});
  Module& module = b.computation()->module();

  Builder test(module.AddComputation(Cat(name, "_condition")), initial);
  Instruction* tested = test.GetTupleElement(test.Parameter(initial->shape(), "state"), 0);
  test.computation()->set_root(
      test.Compare(Comparison::kLt, tested, test.Integer(trip_count, type)));

  Builder body(module.AddComputation(name), initial);
  Instruction* counter = body.GetTupleElement(body.Parameter(initial->shape(), "state"), 0);
  body.computation()->set_root(body.Tuple({Affine(body, counter, 1, 1)}));
  return LoopEditor(b.Op(Opcode::kWhile, initial->shape(), {initial}, NoAttrs{},
                         {test.computation(), body.computation()}));
}

Instruction* LoopEditor::Import(Instruction* outer) {
  if (outer->Is(Opcode::kConstant) && outer->shape().rank() == 0) {
    return loop_->while_body()->AddClone(*outer, {});
  }
  const Instructions& initial = loop_->operand(0)->operands();
  for (int64_t slot = 0; slot < initial.size(); ++slot) {
    if (initial[slot] == outer && IsInvariantSlot(*loop_, slot)) return Current(slot);
  }
  return Current(AddSlot(outer));
}

int64_t LoopEditor::AddSlot(Instruction* initial) { return AppendInvariantSlot(*loop_, initial); }

Instruction* LoopEditor::Current(int64_t slot) const {
  Instruction* state = loop_->while_body()->parameter(0);
  for (Instruction* read : state->users()) {
    if (read->tuple_index() == slot) return read;
  }
  return inside().GetTupleElement(state, slot);
}

void LoopEditor::SetNext(int64_t slot, Instruction* next) {
  loop_->while_body()->root()->SetOperand(slot, next);
}

Instruction* LoopEditor::Final(int64_t slot) const {
  return Builder(loop_->parent(), loop_->operand(0)->operand(slot)).GetTupleElement(loop_, slot);
}

}  // namespace ferry
