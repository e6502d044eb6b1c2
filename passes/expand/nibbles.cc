#include "ferry/passes/expand/nibbles.h"

#include <utility>
#include <vector>

#include "ferry/ir/packing.h"

namespace ferry {
namespace {

using enum ElementType;
using enum Opcode;

Opcode ShiftRight(ElementType type) {
  return IsSigned(type) ? kShiftRightArithmetic : kShiftRightLogical;
}

}  // namespace

Shape ValueShape(const Shape& shape) {
  if (shape.is_tuple()) {
    std::vector<Shape> elements;
    for (const Shape& element : shape.elements()) elements.push_back(ValueShape(element));
    return Shape::Tuple(std::move(elements));
  }
  return IsPacked(shape.type()) ? shape.WithType(IsSigned(shape.type()) ? kS8 : kU8) : shape;
}

Instruction* UnpackNibbles(Builder& b, Instruction* bytes, const Shape& shape) {
  const Shape values = ValueShape(shape);
  const int64_t count = shape.element_count();
  if (count == 0) return b.Zeros(values);
  Instruction* halves = SplitBytes(b, bytes, values.type());
  return b.Reshape(count % 2 == 0 ? halves : b.SliceInDim(halves, 0, 0, count), shape.dims());
}

Instruction* PackNibbles(Builder& b, Instruction* values, const Shape& shape) {
  const Shape storage = StorageShape(shape);
  const int64_t count = shape.element_count();
  if (count == 0) return b.Zeros(storage);
  Dims dims = storage.dims();
  dims.back() *= 2;
  if (count % 2 == 0) return JoinBytes(b, b.Reshape(values, dims));
  const ElementType type = values->shape().type();
  return JoinBytes(b,
                   b.Op(kPad, Shape(type, dims), {b.Reshape(values, {count}), b.Integer(0, type)},
                        PadAttrs{.low = {0}, .high = {1}, .interior = {0}}));
}

// The bytes are repeated before they are widened, so that a tile or a layer of the result reads a
// slice of them. Each half then goes to the top of a word and back down: a vector's lanes shift by
// different amounts only if they have 32 bits.
Instruction* SplitBytes(Builder& b, Instruction* bytes, ElementType value_type) {
  Dims dims = bytes->shape().dims();
  const int64_t rank = std::ssize(dims);
  const Shape pairs(kS32, Joined(dims, {2}));
  Instruction* words = b.Convert(b.Broadcast(bytes, pairs.dims(), Sequence(rank)), kS32);
  Instruction* gap = b.WithInteger(kAdd, b.WithInteger(kMultiply, b.Iota(pairs, rank), -4), 28);
  Instruction* halves = b.WithInteger(ShiftRight(value_type), b.Binary(kShiftLeft, words, gap), 28);
  dims.back() *= 2;
  return b.Reshape(b.Convert(halves, value_type), dims);
}

Instruction* JoinBytes(Builder& b, Instruction* values) {
  Dims dims = values->shape().dims();
  dims.back() /= 2;
  Instruction* pairs = b.Reshape(values, Joined(dims, {2}));
  const auto half = [&](int64_t i) {
    return b.Convert(b.Reshape(b.SliceInDim(pairs, std::ssize(dims), i, i + 1), dims), kU8);
  };
  Instruction* low = LowNibble(b, half(0));
  return b.Binary(kOr, low, b.WithInteger(kShiftLeft, half(1), 4));
}

Instruction* LowNibble(Builder& b, Instruction* x) {
  return IsSigned(x->shape().type()) ? HighNibble(b, b.WithInteger(kShiftLeft, x, 4))
                                     : b.WithInteger(kAnd, x, 0xF);
}

Instruction* HighNibble(Builder& b, Instruction* x) {
  return b.WithInteger(ShiftRight(x->shape().type()), x, 4);
}

}  // namespace ferry
