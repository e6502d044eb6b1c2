// The types of array elements, from the table in element_types.def.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace ferry {

enum class ElementType : uint8_t {
#define FERRY_TYPE(name, ...) name,
#include "ferry/ir/element_types.def"
};

enum class TypeKind : uint8_t { kPred, kSigned, kUnsigned, kFloat, kComplex, kToken };

struct TypeInfo {
  std::string_view spelling;
  TypeKind kind;
  int bytes;
  int exponent_bits;
  int mantissa_bits;  // Stored bits, without the implicit one.
};

const TypeInfo& InfoOf(ElementType type);
std::optional<ElementType> ParseElementType(std::string_view spelling);

inline std::string_view Spelling(ElementType type) { return InfoOf(type).spelling; }
inline int ByteWidth(ElementType type) { return InfoOf(type).bytes; }
// Elements of a 4-bit type take a byte each in a Literal, and half of one in a buffer.
inline bool IsPacked(ElementType type) {
  return type == ElementType::kS4 || type == ElementType::kU4;
}
inline int BitWidth(ElementType type) { return IsPacked(type) ? 4 : 8 * ByteWidth(type); }
inline bool IsSigned(ElementType type) { return InfoOf(type).kind == TypeKind::kSigned; }
inline bool IsUnsigned(ElementType type) { return InfoOf(type).kind == TypeKind::kUnsigned; }
inline bool IsInteger(ElementType type) { return IsSigned(type) || IsUnsigned(type); }
inline bool IsFloat(ElementType type) { return InfoOf(type).kind == TypeKind::kFloat; }
inline bool IsComplex(ElementType type) { return InfoOf(type).kind == TypeKind::kComplex; }

// The type of a complex type's parts; any other type is its own.
ElementType RealTypeOf(ElementType type);
inline ElementType ComplexTypeOf(ElementType type) {
  return RealTypeOf(type) == ElementType::kF64 ? ElementType::kC128 : ElementType::kC64;
}

// Conversions between a float type's bit pattern and double. Encoding rounds to nearest even.
double DecodeFloat(ElementType type, uint64_t bits);
uint64_t EncodeFloat(ElementType type, double value);

}  // namespace ferry
