#include "ferry/codegen/emitters/evaluator.h"

#include "ferry/codegen/emitters/data_movement.h"
#include "ferry/codegen/emitters/inner_loops.h"
#include "ferry/codegen/emitters/masking.h"
#include "ferry/codegen/scalar/elementwise.h"
#include "ferry/passes/analysis/geometry.h"

namespace ferry {

Elements Evaluator::LeavesAt(const Instruction& instruction, const Index& position) {
  if (const Elements* leaves = bound_.Find(&instruction)) return *leaves;
  const std::pair key(&instruction, ElementCount(instruction) == 1 ? 0 : position);
  if (const Elements* leaves = computed_.Find(key)) return *leaves;
  Elements leaves = Compute(instruction, key.second);
  computed_.Add(key, leaves);
  return leaves;
}

Element Evaluator::OperandAt(const Instruction& user, int64_t operand, const Index& position) {
  const Instruction& source = *user.operand(operand);
  // Only lanes whose value is discarded ask an empty array.
  if (ElementCount(source) == 0) return ZeroElement(builder(), source.shape().type());
  if (&user != &step_) return At(source, position);
  return LoadOperand(operand, ElementCount(source) == 1 ? 0 : position);
}

Element Evaluator::LoadOperand(int64_t number, const Index& position) {
  return ArrayView(space_, step_.operand(number)->shape().type(), operands_[number]).Load(position);
}

Elements Evaluator::Compute(const Instruction& instruction, const Index& position) {
  const Shape& shape = instruction.shape();
  switch (instruction.opcode()) {
    case Opcode::kParameter:
      return {LoadOperand(instruction.parameter_number(), position)};
    case Opcode::kConstant:
      return {ConstantElement(builder(), instruction.literal())};
    case Opcode::kIota: {
      const int64_t dimension = instruction.attrs<IotaAttrs>().dimension;
      const Index coordinate = Delinearize(position, shape.dims())[dimension];
      return {IndexToElement(space_.Emit(coordinate), shape.type())};
    }
    case Opcode::kGetTupleElement:
      return {LeavesAt(*instruction.operand(0), position)[instruction.tuple_index()]};
    case Opcode::kCompare:
      if (&instruction == &step_) break;
      if (const std::optional<Value> mask = EmitCoordinateMask(space_, instruction, position)) {
        return {{ElementType::kPred, *mask}};
      }
      break;
    default:
      break;
  }
  if (instruction.Has(kMovesData)) return {EmitDataMovement(*this, instruction, position)};
  if (!instruction.Has(kElementwise)) return EmitInnerLoop(*this, instruction, position);
  Elements operands;
  for (int64_t i = 0; i < instruction.operand_count(); ++i) {
    const bool is_branch = instruction.Is(Opcode::kSelect) && i > 0 && &instruction != &step_;
    operands.push_back(OperandAt(
        instruction, i, is_branch ? PositionOfBranch(*this, instruction, i, position) : position));
  }
  return {EmitElementwise(instruction, operands)};
}

Elements Evaluator::Fold(int64_t count, ElementSpan initial, Step step) {
  return FoldPart(count, count, 0, initial, step);
}

Elements Evaluator::FoldPart(int64_t count, int64_t part_size, const Index& part,
                             ElementSpan initial, Step step) {
  if (count == 0) return {initial.begin(), initial.end()};
  const Index first = part * part_size;
  if (part_size == 1 && first.max() < count) return step(first, initial);
  const Scalar type = IndexTypeFor(count + part_size);
  const Value begin = space_.Emit(first, type);
  const Value end =
      first.max() + part_size <= count ? begin + part_size : Min(begin + part_size, count);
  const Values last =
      builder().For(begin, end, 1, Flatten(initial), [&](Value i, ValueSpan carried) {
        Values next;
        InScope(
            [&] { next = Flatten(step(space_.Variable(i, count), Unflatten(carried, initial))); });
        return next;
      });
  return Unflatten(last, initial);
}

void Evaluator::ForPart(int64_t count, int64_t part_size, const Index& part,
                        absl::FunctionRef<void(const Index& i)> body) {
  FoldPart(count, part_size, part, {}, [&](const Index& i, ElementSpan) {
    body(i);
    return Elements();
  });
}

void Evaluator::If(Value condition, absl::FunctionRef<void()> then) {
  if (const std::optional<int64_t> known = ConstantValue(condition)) {
    if (*known != 0) then();
    return;
  }
  builder().If(condition, [&] { InScope(then); });
}

Elements Evaluator::IfElse(Value condition, absl::FunctionRef<Elements()> then,
                           ElementSpan otherwise) {
  if (const std::optional<int64_t> known = ConstantValue(condition)) {
    return *known != 0 ? then() : Elements(otherwise.begin(), otherwise.end());
  }
  const auto scoped_then = [&] {
    Values values;
    InScope([&] { values = Flatten(then()); });
    return values;
  };
  return Unflatten(builder().IfElse(condition, scoped_then, [&] { return Flatten(otherwise); }),
                   otherwise);
}

void Evaluator::InScope(absl::FunctionRef<void()> body) {
  space_.EnterScope();
  bound_.Enter();
  computed_.Enter();
  body();
  computed_.Leave();
  bound_.Leave();
  space_.LeaveScope();
}

Elements Splat(ElementSpan elements, int64_t lanes) {
  Elements wide;
  for (const Element& element : elements) wide.push_back(Splat(element, lanes));
  return wide;
}

Elements Select(Value condition, ElementSpan if_true, ElementSpan if_false) {
  Elements chosen;
  for (size_t i = 0; i < if_true.size(); ++i) {
    chosen.push_back(Select(condition, if_true[i], if_false[i]));
  }
  return chosen;
}

}  // namespace ferry
