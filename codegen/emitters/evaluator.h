// The core of the loop, reduction and transpose emitters.
#pragma once

#include <cstdint>
#include <utility>

#include "absl/functional/function_ref.h"
#include "ferry/codegen/emitters/array_view.h"
#include "ferry/ir/instruction.h"

namespace ferry {

// Emits the value of any instruction of a step at a row-major position, each at most once.
class Evaluator {
 public:
  // `operands` point to the operands of `step`, which is a fusion or a lone instruction.
  Evaluator(KernelBuilder& b, const Instruction& step, ValueSpan operands)
      : space_(b), step_(step), operands_(operands.begin(), operands.end()) {}

  KernelBuilder& builder() const { return space_.builder(); }
  IndexSpace& space() { return space_; }

  // `position` is within the array in every lane. The result is as wide as `position`, or is a
  // scalar if all lanes agree. Only a variadic reduction has several leaves.
  Elements LeavesAt(const Instruction& instruction, const Index& position);
  Element At(const Instruction& instruction, const Index& position) {
    return LeavesAt(instruction, position)[0];
  }
  Element OperandAt(const Instruction& user, int64_t operand, const Index& position);
  Element OperandAt(const Instruction& user, int64_t operand, const Coordinates& coordinates) {
    return OperandAt(user, operand, Linearize(coordinates, user.operand(operand)->shape().dims()));
  }

  // Gives `instruction` this value, wherever it is asked for, until the scope ends.
  void Bind(const Instruction& instruction, const Elements& leaves) {
    bound_.Add(&instruction, leaves);
  }

  // The builder's control flow, with a scope for each body. A loop of one iteration and a branch
  // that is always taken are no more than their bodies, and have none.
  using Step = absl::FunctionRef<Elements(const Index& i, ElementSpan carried)>;
  Elements Fold(int64_t count, ElementSpan initial, Step step);
  // Over the `part`th run of `part_size` of the numbers below `count`.
  Elements FoldPart(int64_t count, int64_t part_size, const Index& part, ElementSpan initial,
                    Step step);
  void For(int64_t count, absl::FunctionRef<void(const Index& i)> body) {
    ForPart(count, count, 0, body);
  }
  void ForPart(int64_t count, int64_t part_size, const Index& part,
               absl::FunctionRef<void(const Index& i)> body);
  void If(Value condition, absl::FunctionRef<void()> then);
  // `then` gives elements like `otherwise`.
  Elements IfElse(Value condition, absl::FunctionRef<Elements()> then, ElementSpan otherwise);
  void InScope(absl::FunctionRef<void()> body);

 private:
  Elements Compute(const Instruction& instruction, const Index& position);
  Element LoadOperand(int64_t number, const Index& position);

  IndexSpace space_;
  const Instruction& step_;
  Values operands_;
  ScopedCache<const Instruction*, Elements> bound_;
  ScopedCache<std::pair<const Instruction*, Index>, Elements> computed_;
};

// Each as wide as `lanes`.
Elements Splat(ElementSpan elements, int64_t lanes);
Elements Select(Value condition, ElementSpan if_true, ElementSpan if_false);

}  // namespace ferry
