// The vocabulary of the verifier's rules. Each failure reads "<subject> of '<opcode>' is <found>,
// expected <expected>". Layouts never count.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "ferry/ir/instruction.h"

namespace ferry {

// A set of kinds of element type.
struct TypeSet {
  unsigned kinds;
  std::string_view description;

  bool Has(ElementType type) const { return (kinds & Bit(InfoOf(type).kind)) != 0; }
  static constexpr unsigned Bit(TypeKind kind) { return 1U << static_cast<unsigned>(kind); }
};

inline constexpr TypeSet kIntegerTypes = {
    TypeSet::Bit(TypeKind::kSigned) | TypeSet::Bit(TypeKind::kUnsigned), "an integer type"};
inline constexpr TypeSet kFloatTypes = {TypeSet::Bit(TypeKind::kFloat), "a float type"};
inline constexpr TypeSet kComplexTypes = {TypeSet::Bit(TypeKind::kComplex), "a complex type"};
inline constexpr TypeSet kInexactTypes = {kFloatTypes.kinds | kComplexTypes.kinds,
                                          "a float or complex type"};
inline constexpr TypeSet kRealTypes = {kIntegerTypes.kinds | kFloatTypes.kinds,
                                       "an integer or float type"};

std::string Text(const Shape& shape);
std::string Text(DimSpan numbers);

// Null if `shape` has no part at `index`.
const Shape* FindPart(const Shape& shape, const ShapeIndex& index);

// The shapes of `count` operands from `first` on.
std::vector<Shape> OperandShapes(const Instruction& op, int64_t first, int64_t count);
// A scalar of the type of each of the first `count` operands.
std::vector<Shape> ScalarsLike(const Instruction& op, int64_t count);
// What an operation on several arrays returns: the one shape, or else a tuple of them.
Shape OneOrTuple(std::vector<Shape> shapes);

absl::Status Mismatch(const Instruction& op, std::string_view subject, std::string_view found,
                      std::string_view expected);
absl::Status OperandMismatch(const Instruction& op, int64_t operand, std::string_view expected);
absl::Status ResultMismatch(const Instruction& op, std::string_view expected);

// A failure carries the text of `expected` as this payload, from which shapes are inferred.
inline constexpr const char* kExpectedResult = "ferry/expected-result";
absl::Status ExpectResult(const Instruction& op, const Shape& expected);
// `reason` follows the expected shape, as in "like operand 0".
absl::Status ExpectOperand(const Instruction& op, int64_t operand, const Shape& expected,
                           std::string_view reason = {});
absl::Status ExpectOperandType(const Instruction& op, int64_t operand, const TypeSet& types);
absl::Status ExpectOperandCount(const Instruction& op, int64_t count);
absl::Status ExpectLeastOperandCount(const Instruction& op, int64_t least);
absl::Status ExpectLeastRank(const Instruction& op, int64_t operand, int64_t least);
// That the first `count` operands have the dimensions of operand 0.
absl::Status ExpectSameDims(const Instruction& op, int64_t count);

absl::Status ExpectInRange(const Instruction& op, std::string_view subject, int64_t value,
                           int64_t least, int64_t most);
absl::Status ExpectLength(const Instruction& op, std::string_view subject, size_t length,
                          int64_t expected);
// That `dims` are different dimensions of an array of that rank.
absl::Status ExpectDimensions(const Instruction& op, std::string_view subject, DimSpan dims,
                              int64_t rank);
absl::Status ExpectSortedDimensions(const Instruction& op, std::string_view subject, DimSpan dims,
                                    int64_t rank);

absl::Status ExpectSignature(const Instruction& op, int64_t callee,
                             absl::Span<const Shape> parameters, const Shape& result);
// That the callee merges two sets of scalars, of the types of the first `count` operands, into one.
absl::Status ExpectCombiner(const Instruction& op, int64_t callee, int64_t count);

// How many positions `window` takes along each of `sizes`, if it is valid for them.
absl::StatusOr<Dims> WindowPositions(const Instruction& op, const Window& window, DimSpan sizes);

}  // namespace ferry
