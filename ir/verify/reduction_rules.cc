// Operations that apply a computation to the elements of arrays, and top-k.

#include <utility>

#include "ferry/ir/limits.h"
#include "ferry/ir/verify/expect.h"
#include "ferry/ir/verify/rules.h"
#include "ferry/support/status.h"

namespace ferry {
namespace {

Shape Pred() { return Shape::Scalar(ElementType::kPred); }

// The operands are some arrays, and then an initial value for each.
absl::Status CheckReduced(const Instruction& op) {
  const int64_t count = (op.operand_count() + 1) / 2;
  FERRY_RETURN_IF_ERROR(ExpectLeastOperandCount(op, 2));
  FERRY_RETURN_IF_ERROR(ExpectOperandCount(op, 2 * count));
  FERRY_RETURN_IF_ERROR(ExpectSameDims(op, count));
  for (int64_t i = 0; i < count; ++i) {
    FERRY_RETURN_IF_ERROR(
        ExpectOperand(op, count + i, Shape::Scalar(op.operand(i)->shape().type())));
  }
  return ExpectCombiner(op, 0, count);
}

absl::Status ExpectReducedTo(const Instruction& op, DimSpan dims) {
  std::vector<Shape> results = ScalarsLike(op, op.operand_count() / 2);
  for (Shape& result : results) result = result.WithDims(dims);
  return ExpectResult(op, OneOrTuple(std::move(results)));
}

absl::Status CheckReduce(const Instruction& op) {
  FERRY_RETURN_IF_ERROR(CheckReduced(op));
  const Shape& input = op.operand(0)->shape();
  FERRY_RETURN_IF_ERROR(ExpectDimensions(op, "dimensions", op.dimensions(), input.rank()));
  return ExpectReducedTo(op, Permute(input.dims(), OtherDims(input.rank(), op.dimensions())));
}

// Unlike a convolution's, this window has no array to bound its size.
absl::StatusOr<Dims> PositionsOverOperand(const Instruction& op) {
  const Window& window = op.attrs<WindowAttrs>().window;
  FERRY_ASSIGN_OR_RETURN(Dims dims, WindowPositions(op, window, op.operand(0)->shape().dims()));
  int64_t room = kMaxBytes;
  for (const WindowDimension& dimension : window) {
    FERRY_RETURN_IF_ERROR(ExpectInRange(op, "a window size", dimension.size, 1, room));
    room /= dimension.size;
  }
  return dims;
}

absl::Status CheckReduceWindow(const Instruction& op) {
  FERRY_RETURN_IF_ERROR(CheckReduced(op));
  FERRY_ASSIGN_OR_RETURN(const Dims dims, PositionsOverOperand(op));
  return ExpectReducedTo(op, dims);
}

absl::Status CheckSelectAndScatter(const Instruction& op) {
  const Shape& input = op.operand(0)->shape();
  const Shape scalar = Shape::Scalar(input.type());
  FERRY_ASSIGN_OR_RETURN(const Dims dims, PositionsOverOperand(op));
  FERRY_RETURN_IF_ERROR(ExpectOperand(op, 1, Shape(input.type(), dims), "(one for each window)"));
  FERRY_RETURN_IF_ERROR(ExpectOperand(op, 2, scalar));
  FERRY_RETURN_IF_ERROR(ExpectSignature(op, 0, {scalar, scalar}, Pred()));
  FERRY_RETURN_IF_ERROR(ExpectCombiner(op, 1, 1));
  return ExpectResult(op, input);
}

absl::Status CheckMap(const Instruction& op) {
  FERRY_RETURN_IF_ERROR(ExpectLeastOperandCount(op, 1));
  FERRY_RETURN_IF_ERROR(ExpectSameDims(op, op.operand_count()));
  const Shape& input = op.operand(0)->shape();
  if (!op.dimensions().empty() && op.dimensions() != Sequence(input.rank())) {
    return Mismatch(op, "dimensions", Text(op.dimensions()), Text(Sequence(input.rank())));
  }
  if (!op.shape().is_array()) return ResultMismatch(op, "an array");
  FERRY_RETURN_IF_ERROR(ExpectSignature(op, 0, ScalarsLike(op, op.operand_count()),
                                        Shape::Scalar(op.shape().type())));
  return ExpectResult(op, Shape(op.shape().type(), input.dims()));
}

absl::Status CheckSort(const Instruction& op) {
  FERRY_RETURN_IF_ERROR(ExpectLeastOperandCount(op, 1));
  FERRY_RETURN_IF_ERROR(ExpectSameDims(op, op.operand_count()));
  FERRY_RETURN_IF_ERROR(ExpectDimensions(op, "dimensions", {op.attrs<SortAttrs>().dimension},
                                         op.operand(0)->shape().rank()));
  std::vector<Shape> pairs;
  for (const Shape& scalar : ScalarsLike(op, op.operand_count()))
    pairs.insert(pairs.end(), 2, scalar);
  FERRY_RETURN_IF_ERROR(ExpectSignature(op, 0, pairs, Pred()));
  return ExpectResult(op, OneOrTuple(OperandShapes(op, 0, op.operand_count())));
}

absl::Status CheckTopK(const Instruction& op) {
  const Shape& input = op.operand(0)->shape();
  if (IsComplex(input.type())) return OperandMismatch(op, 0, "a type that has an order");
  FERRY_RETURN_IF_ERROR(ExpectLeastRank(op, 0, 1));
  Dims dims = input.dims();
  FERRY_RETURN_IF_ERROR(ExpectInRange(op, "k", op.attrs<TopKAttrs>().k, 0, dims.back()));
  dims.back() = op.attrs<TopKAttrs>().k;
  return ExpectResult(op,
                      Shape::Tuple({Shape(input.type(), dims), Shape(ElementType::kS32, dims)}));
}

}  // namespace

std::vector<Rule> ReductionRules() {
  return {
      {Opcode::kReduce, CheckReduce, 1},
      {Opcode::kReduceWindow, CheckReduceWindow, 1},
      {Opcode::kSelectAndScatter, CheckSelectAndScatter, 2},
      {Opcode::kMap, CheckMap, 1},
      {Opcode::kSort, CheckSort, 1},
      {Opcode::kTopK, CheckTopK},
  };
}

}  // namespace ferry
