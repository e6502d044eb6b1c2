#include "ferry/passes/analysis/kernels/blas_types.h"

#include <algorithm>
#include <array>

#include "ferry/ir/builder.h"
#include "ferry/passes/analysis/kernels/library_types.h"

namespace ferry {

ElementType BlasSumType(const Instruction& product) {
  const std::array types = {product.shape().type(), product.operand(0)->shape().type(),
                            product.operand(1)->shape().type()};
  const bool wide = std::ranges::count(types, ElementType::kF64, RealTypeOf) > 0;
  const ElementType real = wide ? ElementType::kF64 : ElementType::kF32;
  return std::ranges::any_of(types, IsComplex) ? ComplexTypeOf(real) : real;
}

ElementType BlasFactorType(const Instruction& product) {
  const auto narrow = [&](int64_t operand) {
    const ElementType type = product.operand(operand)->shape().type();
    return IsFloat(type) && ByteWidth(type) == 1 ? ElementType::kBF16 : type;
  };
  const ElementType sum = BlasSumType(product);
  return narrow(0) == narrow(1) && WidenedType(narrow(0)) == sum ? narrow(0) : sum;
}

bool WidenMissingFactorType(Instruction& product, const Target& target) {
  if (target.multiplies_bf16() || BlasFactorType(product) != ElementType::kBF16) return false;
  for (const int64_t i : {0, 1}) {
    product.SetOperand(i, Builder(&product).Convert(product.operand(i), ElementType::kF32));
  }
  return true;
}

}  // namespace ferry
