#include "ferry/ir/verify/expect.h"

#include <algorithm>
#include <utility>

#include "absl/strings/cord.h"
#include "absl/strings/str_join.h"
#include "ferry/ir/diagnostics.h"
#include "ferry/ir/limits.h"
#include "ferry/ir/text/operand_location.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

std::string MismatchText(const Instruction& op, std::string_view subject, std::string_view found,
                         std::string_view expected) {
  return Cat(subject, " of '", Spelling(op.opcode()), "' is ", found, ", expected ", expected);
}

std::string SignatureText(std::vector<Shape> parameters, const Shape& result) {
  return Cat(Text(Shape::Tuple(std::move(parameters))), " -> ", Text(result));
}

absl::StatusOr<int64_t> Dilated(const Instruction& op, std::string_view subject, int64_t size,
                                int64_t dilation) {
  FERRY_RETURN_IF_ERROR(
      ExpectInRange(op, subject, dilation, 1, kMaxBytes / std::max<int64_t>(size, 1)));
  return size == 0 ? 0 : (size - 1) * dilation + 1;
}

}  // namespace

std::string Text(const Shape& shape) { return shape.ToStringWithoutLayout(); }
std::string Text(DimSpan numbers) { return Cat("{", absl::StrJoin(numbers, ","), "}"); }

const Shape* FindPart(const Shape& shape, const ShapeIndex& index) {
  const Shape* part = &shape;
  for (const int64_t i : index) {
    if (i < 0 || i >= std::ssize(part->elements())) return nullptr;
    part = &part->element(i);
  }
  return part;
}

std::vector<Shape> OperandShapes(const Instruction& op, int64_t first, int64_t count) {
  std::vector<Shape> shapes;
  shapes.reserve(count);
  for (int64_t i = first; i < first + count; ++i) shapes.push_back(op.operand(i)->shape());
  return shapes;
}

std::vector<Shape> ScalarsLike(const Instruction& op, int64_t count) {
  std::vector<Shape> scalars;
  scalars.reserve(count);
  for (int64_t i = 0; i < count; ++i)
    scalars.push_back(Shape::Scalar(op.operand(i)->shape().type()));
  return scalars;
}

Shape OneOrTuple(std::vector<Shape> shapes) {
  return shapes.size() == 1 ? std::move(shapes[0]) : Shape::Tuple(std::move(shapes));
}

absl::Status Mismatch(const Instruction& op, std::string_view subject, std::string_view found,
                      std::string_view expected) {
  return ErrorAt(op, MismatchText(op, subject, found, expected));
}

absl::Status OperandMismatch(const Instruction& op, int64_t operand, std::string_view expected) {
  const std::string message =
      MismatchText(op, Cat("operand ", operand), Text(op.operand(operand)->shape()), expected);
  return absl::InvalidArgumentError(
      FormatDiagnostic(op.module().source(), OperandLocation(op, operand), "error", message));
}

absl::Status ResultMismatch(const Instruction& op, std::string_view expected) {
  return Mismatch(op, "the result", Text(op.shape()), expected);
}

absl::Status ExpectResult(const Instruction& op, const Shape& expected) {
  if (SameIgnoringLayout(op.shape(), expected)) return absl::OkStatus();
  absl::Status mismatch = ResultMismatch(op, Text(expected));
  mismatch.SetPayload(kExpectedResult, absl::Cord(ToAbsl(Text(expected))));
  return mismatch;
}

absl::Status ExpectOperand(const Instruction& op, int64_t operand, const Shape& expected,
                           std::string_view reason) {
  if (SameIgnoringLayout(op.operand(operand)->shape(), expected)) return absl::OkStatus();
  return OperandMismatch(op, operand, Cat(Text(expected), reason.empty() ? "" : " ", reason));
}

absl::Status ExpectOperandType(const Instruction& op, int64_t operand, const TypeSet& types) {
  if (types.Has(op.operand(operand)->shape().type())) return absl::OkStatus();
  return OperandMismatch(op, operand, types.description);
}

absl::Status ExpectOperandCount(const Instruction& op, int64_t count) {
  return ExpectInRange(op, "the operand count", op.operand_count(), count, count);
}

absl::Status ExpectLeastOperandCount(const Instruction& op, int64_t least) {
  if (op.operand_count() >= least) return absl::OkStatus();
  return Mismatch(op, "the operand count", Cat(op.operand_count()), Cat("at least ", least));
}

absl::Status ExpectLeastRank(const Instruction& op, int64_t operand, int64_t least) {
  if (op.operand(operand)->shape().rank() >= least) return absl::OkStatus();
  return OperandMismatch(op, operand, Cat("a rank of at least ", least));
}

absl::Status ExpectSameDims(const Instruction& op, int64_t count) {
  for (int64_t i = 1; i < count; ++i) {
    const Shape expected(op.operand(i)->shape().type(), op.operand(0)->shape().dims());
    FERRY_RETURN_IF_ERROR(ExpectOperand(op, i, expected, "like operand 0"));
  }
  return absl::OkStatus();
}

absl::Status ExpectInRange(const Instruction& op, std::string_view subject, int64_t value,
                           int64_t least, int64_t most) {
  if (value >= least && value <= most) return absl::OkStatus();
  if (least > most) return Mismatch(op, subject, Cat(value), "a shape for which it can be valid");
  return Mismatch(op, subject, Cat(value), least == most ? Cat(least) : Cat(least, " to ", most));
}

absl::Status ExpectLength(const Instruction& op, std::string_view subject, size_t length,
                          int64_t expected) {
  if (std::cmp_equal(length, expected)) return absl::OkStatus();
  return Mismatch(op, Cat("the length of ", subject), Cat(length), Cat(expected));
}

absl::Status ExpectDimensions(const Instruction& op, std::string_view subject, DimSpan dims,
                              int64_t rank) {
  for (size_t i = 0; i < dims.size(); ++i) {
    if (dims[i] >= 0 && dims[i] < rank && !Contains(dims.first(i), dims[i])) continue;
    return Mismatch(op, subject, Text(dims), Cat("distinct dimensions below ", rank));
  }
  return absl::OkStatus();
}

absl::Status ExpectSortedDimensions(const Instruction& op, std::string_view subject, DimSpan dims,
                                    int64_t rank) {
  if (!std::ranges::is_sorted(dims)) return Mismatch(op, subject, Text(dims), "ascending order");
  return ExpectDimensions(op, subject, dims, rank);
}

absl::Status ExpectSignature(const Instruction& op, int64_t callee,
                             absl::Span<const Shape> parameters, const Shape& result) {
  const Computation& called = *op.callee(callee);
  if (std::ranges::equal(called.parameters(), parameters, SameIgnoringLayout,
                         &Instruction::shape) &&
      SameIgnoringLayout(called.root()->shape(), result)) {
    return absl::OkStatus();
  }
  std::vector<Shape> found;
  for (const Instruction* parameter : called.parameters()) found.push_back(parameter->shape());
  return Mismatch(op, Cat("the callee '", called.name(), "'"),
                  SignatureText(std::move(found), called.root()->shape()),
                  SignatureText({parameters.begin(), parameters.end()}, result));
}

absl::Status ExpectCombiner(const Instruction& op, int64_t callee, int64_t count) {
  const std::vector<Shape> scalars = ScalarsLike(op, count);
  std::vector<Shape> parameters = scalars;
  parameters.insert(parameters.end(), scalars.begin(), scalars.end());
  return ExpectSignature(op, callee, parameters, OneOrTuple(scalars));
}

absl::StatusOr<Dims> WindowPositions(const Instruction& op, const Window& window, DimSpan sizes) {
  FERRY_RETURN_IF_ERROR(ExpectLength(op, "window", window.size(), std::ssize(sizes)));
  Dims positions;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const WindowDimension& it = window[i];
    FERRY_RETURN_IF_ERROR(ExpectInRange(op, "a window size", it.size, 1, kMaxBytes));
    FERRY_RETURN_IF_ERROR(ExpectInRange(op, "a window stride", it.stride, 1, kMaxBytes));
    for (const int64_t padding : {it.pad_low, it.pad_high}) {
      FERRY_RETURN_IF_ERROR(ExpectInRange(op, "a window padding", padding, -kMaxBytes, kMaxBytes));
    }
    FERRY_ASSIGN_OR_RETURN(const int64_t base,
                           Dilated(op, "lhs_dilate", sizes[i], it.base_dilation));
    FERRY_ASSIGN_OR_RETURN(const int64_t span,
                           Dilated(op, "rhs_dilate", it.size, it.window_dilation));
    const int64_t slack = it.pad_low + base + it.pad_high - span;
    positions.push_back(slack < 0 ? 0 : slack / it.stride + 1);
  }
  return positions;
}

}  // namespace ferry
