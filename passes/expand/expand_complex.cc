#include "ferry/passes/expand/expand_complex.h"

#include "ferry/passes/expand/complex_formulas.h"
#include "ferry/passes/expand/expansion.h"

namespace ferry {
namespace {

// A real value has an imaginary part of zero.
ComplexTerm Parts(Builder& builder, Instruction* z) {
  if (z->Is(Opcode::kComplex)) return {{builder, z->operand(0)}, {builder, z->operand(1)}};
  const Term whole(builder, z);
  if (!IsComplex(z->shape().type())) return {whole, whole.Like(0)};
  return {whole.Apply(Opcode::kReal), whole.Apply(Opcode::kImag)};
}

Instruction* Join(ComplexTerm z) { return z.re.Apply(Opcode::kComplex, z.im).value(); }

Instruction* Convert(ComplexTerm z, ElementType type) {
  if (!IsComplex(type)) return z.re.To(type).value();
  return Join({z.re.To(RealTypeOf(type)), z.im.To(RealTypeOf(type))});
}

// Each part of a c128 has the bits of one c64, and so of two f32.
Instruction* BitcastConvert(Builder& builder, const Instruction& op) {
  Instruction* x = op.operand(0);
  if (x->shape().type() == op.shape().type()) return x;
  const int64_t count = x->shape().element_count();
  const ComplexTerm z = Parts(builder, builder.Reshape(x, {count, 1}));
  Instruction* parts = builder.Concatenate({z.re.value(), z.im.value()}, 1);
  const ElementType part = RealTypeOf(op.shape().type());
  const Shape bits = part == ElementType::kF32 ? Shape(part, {count, 2, 2}) : Shape(part, {count});
  parts = builder.Reshape(builder.Op(Opcode::kBitcastConvert, bits, {parts}),
                          {op.shape().element_count(), 2});
  const auto column = [&](int64_t i) {
    return Term(builder,
                builder.Reshape(builder.SliceInDim(parts, 1, i, i + 1), op.shape().dims()));
  };
  return Join({column(0), column(1)});
}

Instruction* ExpandElementwise(Builder& builder, Instruction& op) {
  const auto operand = [&](int64_t i) { return Parts(builder, op.operand(i)); };
  switch (op.opcode()) {
    case Opcode::kAbs:
      return Modulus(operand(0)).value();
    case Opcode::kConvert:
      return Convert(operand(0), op.shape().type());
    case Opcode::kCompare: {
      const ComplexTerm x = operand(0);
      return CompareComplex(op.attrs<CompareAttrs>().direction, x, operand(1)).value();
    }
    case Opcode::kClamp: {
      const ComplexTerm raised = FindComplexFormula(Opcode::kMaximum)(operand(0), operand(1));
      return Join(FindComplexFormula(Opcode::kMinimum)(raised, operand(2)));
    }
    default:
      const ComplexFormula formula = FindComplexFormula(op.opcode());
      if (formula == nullptr) return nullptr;
      const ComplexTerm x = operand(0);
      return Join(formula(x, op.operand_count() == 2 ? operand(1) : x));
  }
}

Instruction* Expand(Builder& builder, Instruction& op) {
  const ElementType type = op.shape().type();
  if (op.Has(kElementwise) && (IsComplex(type) || IsComplex(op.operand(0)->shape().type()))) {
    return ExpandElementwise(builder, op);
  }
  if (!IsComplex(type)) return nullptr;
  if (op.Is(Opcode::kBitcastConvert)) return BitcastConvert(builder, op);
  if (!op.Is(Opcode::kIota)) return nullptr;
  const Shape real = op.shape().WithType(RealTypeOf(type));
  return Join(Parts(builder, builder.Iota(real, op.attrs<IotaAttrs>().dimension)));
}

}  // namespace

absl::StatusOr<bool> ExpandComplex(Module& module) { return ExpandEach(module, Expand); }

}  // namespace ferry
