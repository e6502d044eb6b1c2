// Elements of HLO arrays in registers, one at a time or as the lanes of a vector.
#pragma once

#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "ferry/codegen/mlir/kernel_builder.h"
#include "ferry/ir/element_type.h"
#include "ferry/ir/literal.h"

namespace ferry {

// A pred is a kI1. A float of under 32 bits is held as its bits, in an integer.
Scalar RegisterScalar(ElementType type);

struct Element {
  int64_t lanes() const { return value.lanes(); }

  ElementType type = ElementType::kPred;
  Value value;      // Of a complex type, the real part.
  Value imaginary;  // Null unless the type is complex.
};

using Elements = absl::InlinedVector<Element, 2>;
using ElementSpan = absl::Span<const Element>;

Element ConstantElement(KernelBuilder& b, const Literal& literal);  // Its first element.
Element ZeroElement(KernelBuilder& b, ElementType type, int64_t lanes = 1);
// An index, or a vector of them, converted to any type, as an iota does.
Element IndexToElement(Value index, ElementType type);
// An element of an integer type as an index, saturated to the signed range of `index`.
Value ElementToIndex(const Element& element, Scalar index);

// As the builder's accesses, with `index` counting elements. An alignment of 0 is the element's.
Element LoadElement(ElementType type, int64_t lanes, Value pointer, Value index,
                    int64_t alignment = 0);
void StoreElement(const Element& element, Value pointer, Value index, int64_t alignment = 0);
Element GatherElement(ElementType type, Value pointer, Value indices);

// Between one element of up to 8 bytes and the integer that has the same bytes in memory.
Value ToWord(const Element& element);
Element FromWord(Value word, ElementType type);

// Applies something that only moves bits, such as Splat, Extract or ShuffleXor, to each part.
Element MapParts(const Element& element, absl::FunctionRef<Value(Value)> move);
Element MapParts(const Element& a, const Element& b, absl::FunctionRef<Value(Value, Value)> move);

Element Splat(const Element& element, int64_t lanes);
Element ExtractLanes(const Element& element, int64_t first, int64_t count = 1);
Element Concatenate(ElementSpan parts);  // Of scalars or vectors.
Element Select(Value condition, const Element& if_true, const Element& if_false);

// To carry elements through For, While and IfElse. Only the types of `like` are read.
Values Flatten(ElementSpan elements);
Elements Unflatten(ValueSpan values, ElementSpan like);

}  // namespace ferry
