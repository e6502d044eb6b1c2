#include "ferry/codegen/lowering/launcher_scalars.h"

#include <utility>

#include "ferry/ir/integer_ops.h"
#include "ferry/passes/analysis/loop_analysis.h"

namespace ferry {
namespace {

// A longer computation is cheaper to leave to the device than to repeat for each use.
constexpr int32_t kMaxExpressionSize = 256;

bool IsOneInteger(const Shape& shape) {
  return shape.is_array() && shape.element_count() == 1 &&
         IsIntegerScalar(Shape::Scalar(shape.type()));
}

ScalarExprPtr Counter(ScalarExprPtr start, int64_t step, int32_t loop_number) {
  if (step == 0) return start;
  const ElementType type = start->type;
  ScalarExprPtr distance = IterationExpr(loop_number, type);
  if (step != 1) {
    distance =
        OperationExpr(Opcode::kMultiply, type, {distance, ConstantExpr(WrapTo(type, step), type)});
  }
  const bool from_zero = start->kind == ScalarExpr::Kind::kConstant && start->value == 0;
  return from_zero ? distance : OperationExpr(Opcode::kAdd, type, {std::move(start), distance});
}

}  // namespace

LauncherScalars::LauncherScalars(const Dataflow& flow, const std::vector<ScalarExprPtr>& parameters)
    : flow_(flow), exprs_(flow.values().size()), sizes_(flow.values().size(), 1) {
  for (size_t leaf = 0; leaf < parameters.size(); ++leaf) {
    exprs_[flow.parameter_values()[leaf]] = parameters[leaf];
  }
  for (size_t id = 0; id < exprs_.size(); ++id) {
    const Instruction& definer = *flow.values()[id].definer;
    if (definer.Is(Opcode::kConstant) && IsOneInteger(definer.shape())) {
      exprs_[id] = ConstantExpr(definer.literal().GetInteger(0), definer.shape().type());
    }
  }
  for (const FlowStep& step : flow.steps()) Derive(step);
}

void LauncherScalars::Derive(const FlowStep& step) {
  const Instruction& operation = *step.operation;
  if (step.outputs.size() != 1) return;
  const int32_t result = step.outputs[0].value;
  const bool is_copy = operation.Is(Opcode::kCopy) || operation.Is(Opcode::kCopyStart);
  if (!is_copy && !(IsOneInteger(operation.shape()) && IsIntegerOperation(operation.opcode()))) {
    return;
  }
  std::vector<ScalarExprPtr> operands;
  for (const ByteView& operand : step.operands) {
    operands.push_back(Find(operand));
    if (operands.back() == nullptr) return;
    sizes_[result] += sizes_[operand.value];
  }
  if (sizes_[result] > kMaxExpressionSize) return;
  if (is_copy) {
    exprs_[result] = operands[0];
  } else if (operation.Is(Opcode::kCompare)) {
    exprs_[result] =
        CompareExpr(operation.attrs<CompareAttrs>().direction, operands[0], operands[1]);
  } else {
    exprs_[result] =
        OperationExpr(operation.opcode(), operation.shape().type(), std::move(operands));
  }
}

ScalarExprPtr LauncherScalars::Find(const ByteView& view) const {
  return flow_.IsWhole(view) ? exprs_[view.value] : nullptr;
}

std::vector<ScalarExprPtr> LauncherScalars::LoopState(const FlowStep& loop,
                                                      int32_t loop_number) const {
  std::vector<ScalarExprPtr> state(loop.operands.size());
  const Shape& shape = loop.operation->shape();
  for (int64_t slot = 0, leaf = 0; slot < shape.elements().size();
       leaf += shape.element(slot++).leaf_count()) {
    const std::optional<LoopCounter> counter = CounterInSlot(*loop.operation, slot);
    ScalarExprPtr start = counter ? Find(loop.operands[leaf]) : nullptr;
    if (start != nullptr) state[leaf] = Counter(std::move(start), counter->step, loop_number);
  }
  return state;
}

}  // namespace ferry
