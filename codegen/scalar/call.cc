// Inlines the computations on scalars that reductions, scatters, sorts and maps call.
#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "ferry/codegen/scalar/elementwise.h"
#include "ferry/ir/diagnostics.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

// A value here is the list of its leaves, each an array of one element.
class CallEmitter {
 public:
  CallEmitter(KernelBuilder& b, int64_t lanes) : b_(b), lanes_(lanes), active_(b.Bool(true)) {}

  Elements Call(const Computation& computation, absl::Span<const Elements> arguments) {
    absl::flat_hash_map<const Instruction*, Elements> values;
    for (const Instruction* instruction : computation.PostOrder()) {
      std::vector<Elements> operands;
      for (const Instruction* operand : instruction->operands()) {
        operands.push_back(values.at(operand));
      }
      values[instruction] = instruction->Is(Opcode::kParameter)
                                ? arguments[instruction->parameter_number()]
                                : Emit(*instruction, operands);
    }
    return values.at(computation.root());
  }

  Elements SplatAll(Elements elements) const {
    for (Element& element : elements) element = Splat(element, lanes_);
    return elements;
  }

 private:
  Elements Emit(const Instruction& instruction, absl::Span<const Elements> operands) {
    const std::vector<Shape> shapes = instruction.shape().Leaves();
    const auto is_single = [](const Shape& s) { return s.is_array() && s.element_count() == 1; };
    if (!std::ranges::all_of(shapes, is_single)) return Refuse(instruction);

    Elements leaves;
    for (const Elements& operand : operands) {
      leaves.insert(leaves.end(), operand.begin(), operand.end());
    }
    if (instruction.Has(kElementwise) || instruction.Is(Opcode::kBitcastConvert)) {
      return {EmitElementwise(instruction, leaves)};
    }
    switch (instruction.opcode()) {
      case Opcode::kConstant:
        return {ConstantElement(b_, instruction.literal())};
      case Opcode::kBroadcast:
      case Opcode::kCopy:
      case Opcode::kOptBarrier:
      case Opcode::kReshape:
      case Opcode::kReverse:
      case Opcode::kSlice:
      case Opcode::kTranspose:
      case Opcode::kTuple:
        return leaves;
      case Opcode::kGetTupleElement: {
        const Element* first =
            leaves.data() + instruction.operand(0)->shape().LeafNumber({instruction.tuple_index()});
        return {first, first + shapes.size()};
      }
      case Opcode::kCall:
      case Opcode::kFusion:
      case Opcode::kMap:
        return Call(*instruction.callee(), operands);
      case Opcode::kConditional:
        return Conditional(instruction, operands);
      case Opcode::kWhile:
        return While(instruction, SplatAll(leaves));
      default:
        return Refuse(instruction);
    }
  }

  // Computes for all lanes what counts only for those of `mask`. The others never enter a loop,
  // which they might not leave.
  Elements CallWhere(Value mask, const Computation& computation, const Elements& argument,
                     Elements otherwise) {
    const Value outer = std::exchange(active_, active_ & mask);
    const Elements results = Call(computation, {argument});
    active_ = outer;
    for (size_t i = 0; i < results.size(); ++i) {
      otherwise[i] = Select(mask, results[i], otherwise[i]);
    }
    return otherwise;
  }

  Elements Conditional(const Instruction& conditional, absl::Span<const Elements> operands) {
    const Element& selector = operands[0][0];
    const int64_t last = std::ssize(conditional.callees()) - 1;
    const Value chosen = selector.type == ElementType::kPred
                             ? UnsignedCast(~selector.value, Scalar::kI32)
                             : UnsignedMin(selector.value, last);
    Elements results = Zeros(conditional.shape());
    for (int64_t i = 0; i <= last; ++i) {
      results = CallWhere(Eq(chosen, i), *conditional.callee(i), operands[i + 1], results);
    }
    return results;
  }

  Elements While(const Instruction& loop, const Elements& initial) {
    const auto goes_on = [&](ValueSpan state) {
      return active_ & Call(*loop.while_condition(), {Unflatten(state, initial)})[0].value;
    };
    const Values last = b_.While(
        Flatten(initial), [&](ValueSpan state) { return AnyLane(goes_on(state)); },
        [&](ValueSpan state) {
          const Elements before = Unflatten(state, initial);
          return Flatten(CallWhere(goes_on(state), *loop.while_body(), before, before));
        });
    return Unflatten(last, initial);
  }

  Elements Zeros(const Shape& shape) {
    Elements zeros;
    for (const Shape& leaf : shape.Leaves()) {
      zeros.push_back(ZeroElement(b_, leaf.is_array() ? leaf.type() : ElementType::kPred));
    }
    return zeros;
  }

  Elements Refuse(const Instruction& instruction) {
    b_.Fail(ErrorAt(instruction,
                    Cat("found '", Spelling(instruction.opcode()), "' of shape ",
                        instruction.shape().ToStringWithoutLayout(),
                        " in a computation that is applied to elements, expected only "
                        "elementwise operations and control flow on scalars"),
                    absl::StatusCode::kUnimplemented));
    return Zeros(instruction.shape());
  }

  KernelBuilder& b_;
  int64_t lanes_;
  Value active_;
};

}  // namespace

Elements EmitCall(const Computation& computation, ElementSpan arguments) {
  CallEmitter emitter(arguments[0].value.builder(),
                      std::ranges::max(arguments, {}, &Element::lanes).lanes());
  std::vector<Elements> parameters;
  for (const Element& argument : arguments) parameters.push_back({argument});
  return emitter.SplatAll(emitter.Call(computation, parameters));
}

Elements ReduceLanes(const Computation& reducer, ElementSpan elements) {
  Elements reduced(elements.begin(), elements.end());
  for (int64_t half = elements[0].lanes() / 2; half >= 1; half /= 2) {
    Elements arguments;
    for (const int64_t first : {int64_t{0}, half}) {
      for (const Element& element : reduced) {
        arguments.push_back(ExtractLanes(element, first, half));
      }
    }
    reduced = EmitCall(reducer, arguments);
  }
  return reduced;
}

}  // namespace ferry
