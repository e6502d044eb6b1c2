#include "ferry/codegen/scalar/element.h"

#include <bit>
#include <cstring>

#include "ferry/codegen/scalar/convert.h"

namespace ferry {
namespace {

Scalar MemoryScalar(ElementType type) {
  return type == ElementType::kPred ? Scalar::kI8 : RegisterScalar(type);
}

int64_t PartCount(ElementType type) { return IsComplex(type) ? 2 : 1; }

// Moves the pointer once for each part, since a doubled index could overflow.
Value AddressOf(ElementType type, Value pointer, Value index) {
  for (int64_t part = 0; part < PartCount(type); ++part) {
    pointer = pointer.builder().Advance(pointer, MemoryScalar(type), index);
  }
  return pointer;
}

Value NoOffset(Value pointer) { return pointer.builder().Zero(Scalar::kI32); }

Value Interleave(Value even, Value odd) {
  Dims picks;
  for (int64_t i = 0; i < even.lanes(); ++i) picks.insert(picks.end(), {i, even.lanes() + i});
  return Shuffle(even, odd, picks);
}

Value EverySecondLane(Value vector, int64_t first) {
  Dims picks;
  for (int64_t i = first; i < vector.lanes(); i += 2) picks.push_back(i);
  return Shuffle(vector, vector, picks);
}

Element FromMemory(ElementType type, Value stored) {
  if (IsComplex(type)) return {type, EverySecondLane(stored, 0), EverySecondLane(stored, 1)};
  return {type, type == ElementType::kPred ? Ne(stored, 0) : stored};
}

Value ToMemory(const Element& element) {
  if (IsComplex(element.type)) return Interleave(element.value, element.imaginary);
  return UnsignedCast(element.value, MemoryScalar(element.type));
}

}  // namespace

Scalar RegisterScalar(ElementType type) {
  type = RealTypeOf(type);
  if (type == ElementType::kPred) return Scalar::kI1;
  if (type == ElementType::kF32) return Scalar::kF32;
  return type == ElementType::kF64 ? Scalar::kF64 : IntegerOfWidth(8 * ByteWidth(type));
}

Element ConstantElement(KernelBuilder& b, const Literal& literal) {
  const ElementType type = literal.shape().type();
  const Scalar scalar = RegisterScalar(type);
  const int64_t part_bytes = ByteWidth(RealTypeOf(type));
  // By way of the bits, which keeps the sign and payload of a NaN.
  const auto part = [&](int64_t number) {
    static_assert(std::endian::native == std::endian::little);
    int64_t bits = 0;
    std::memcpy(&bits, &literal.bytes()[number * part_bytes], part_bytes);
    return Bitcast(b.Int(IntegerOfWidth(BitWidth(scalar)), bits), scalar);
  };
  return {type, part(0), IsComplex(type) ? part(1) : Value()};
}

Element ZeroElement(KernelBuilder& b, ElementType type, int64_t lanes) {
  const Value zero = b.Zero({RegisterScalar(type), lanes});
  return {type, zero, IsComplex(type) ? zero : Value()};
}

Element IndexToElement(Value index, ElementType type) {
  return Convert({index.scalar() == Scalar::kI64 ? ElementType::kS64 : ElementType::kS32, index},
                 type);
}

Value ElementToIndex(const Element& element, Scalar index) {
  const Value value = element.value;
  const int extra_bits = BitWidth(value.scalar()) - BitWidth(index);
  const int64_t largest = INT64_MAX >> (64 - BitWidth(index));
  if (IsSigned(element.type)) {
    return SignedCast(extra_bits > 0 ? Max(Min(value, largest), -largest - 1) : value, index);
  }
  return UnsignedCast(extra_bits >= 0 ? UnsignedMin(value, largest) : value, index);
}

Element LoadElement(ElementType type, int64_t lanes, Value pointer, Value index,
                    int64_t alignment) {
  return FromMemory(type, pointer.builder().Load({MemoryScalar(type), lanes * PartCount(type)},
                                                 AddressOf(type, pointer, index), NoOffset(pointer),
                                                 alignment != 0 ? alignment : ByteWidth(type)));
}

void StoreElement(const Element& element, Value pointer, Value index, int64_t alignment) {
  pointer.builder().Store(ToMemory(element), AddressOf(element.type, pointer, index),
                          NoOffset(pointer), alignment != 0 ? alignment : ByteWidth(element.type));
}

Element GatherElement(ElementType type, Value pointer, Value indices) {
  KernelBuilder& b = pointer.builder();
  const Scalar scalar = MemoryScalar(type);
  if (!IsComplex(type)) return FromMemory(type, b.Gather(scalar, pointer, indices));
  const Value real = SignedCast(indices, Scalar::kI64) * 2;
  return {type, b.Gather(scalar, pointer, real), b.Gather(scalar, pointer, real + 1)};
}

Value ToWord(const Element& element) {
  return Bitcast(ToMemory(element), IntegerOfWidth(8 * ByteWidth(element.type)));
}

Element FromWord(Value word, ElementType type) {
  return FromMemory(type, Bitcast(word, {MemoryScalar(type), PartCount(type)}));
}

Element MapParts(const Element& element, absl::FunctionRef<Value(Value)> move) {
  return {element.type, move(element.value), element.imaginary ? move(element.imaginary) : Value()};
}

Element MapParts(const Element& a, const Element& b, absl::FunctionRef<Value(Value, Value)> move) {
  return {a.type, move(a.value, b.value), a.imaginary ? move(a.imaginary, b.imaginary) : Value()};
}

Element Splat(const Element& element, int64_t lanes) {
  return MapParts(element, [&](Value part) { return Splat(part, lanes); });
}

Element ExtractLanes(const Element& element, int64_t first, int64_t count) {
  return MapParts(element, [&](Value part) { return ExtractLanes(part, first, count); });
}

Element Concatenate(ElementSpan parts) {
  const auto join = [&](Value Element::* member) {
    Values values;
    for (const Element& part : parts) values.push_back(part.*member);
    return Concatenate(values);
  };
  const ElementType type = parts[0].type;
  return {type, join(&Element::value), IsComplex(type) ? join(&Element::imaginary) : Value()};
}

Element Select(Value condition, const Element& if_true, const Element& if_false) {
  return MapParts(if_true, if_false, [&](Value a, Value b) { return Select(condition, a, b); });
}

Values Flatten(ElementSpan elements) {
  Values values;
  for (const Element& element : elements) {
    values.push_back(element.value);
    if (IsComplex(element.type)) values.push_back(element.imaginary);
  }
  return values;
}

Elements Unflatten(ValueSpan values, ElementSpan like) {
  Elements elements;
  for (const Element& model : like) {
    elements.push_back({model.type, values[0], IsComplex(model.type) ? values[1] : Value()});
    values.remove_prefix(PartCount(model.type));
  }
  return elements;
}

}  // namespace ferry
