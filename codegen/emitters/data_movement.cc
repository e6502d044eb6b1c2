#include "ferry/codegen/emitters/data_movement.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "ferry/codegen/scalar/elementwise.h"
#include "ferry/ir/diagnostics.h"
#include "ferry/passes/analysis/geometry.h"
#include "ferry/passes/analysis/slices.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

// The widest vector's elements. Only a power of two survives a product that wraps.
constexpr int64_t kLargestFactor = 64;

// A divisor of kLargestFactor that is sure to divide the integer `x`.
int64_t KnownFactor(const Instruction& x) {
  if (x.Is(Opcode::kConstant)) return std::gcd(kLargestFactor, x.literal().GetBits(0) % 256);
  if (!x.Is(Opcode::kMultiply) || !x.operand(1)->Is(Opcode::kConstant)) return 1;
  return std::min(kLargestFactor, KnownFactor(*x.operand(0)) * KnownFactor(*x.operand(1)));
}

// `factor` divides `start`. Showing it in the index lets the accesses to a tile be aligned.
Index ClampedStart(Evaluator& evaluator, const Element& start, int64_t highest,
                   int64_t factor = 1) {
  factor = std::gcd(factor, highest);
  const Value index = Min(Max(ElementToIndex(start, IndexTypeFor(highest)), 0), highest);
  return evaluator.space().Variable(index / factor, highest / factor + 1) * factor;
}

Coordinates SourceCoordinates(const Instruction& instruction, Coordinates at) {
  const Shape& source = instruction.operand(0)->shape();
  Coordinates from(source.rank());
  for (int64_t i = 0; i < source.rank(); ++i) {
    switch (instruction.opcode()) {
      case Opcode::kBroadcast:
        if (source.dim(i) != 1) from[i] = at[instruction.dimensions()[i]];
        break;
      case Opcode::kTranspose:
        from[instruction.dimensions()[i]] = at[i];
        break;
      case Opcode::kReverse:
        from[i] = Contains(instruction.dimensions(), i) ? Index(source.dim(i) - 1) - at[i] : at[i];
        break;
      default: {
        const auto& slice = instruction.attrs<SliceAttrs>();
        from[i] = at[i] * slice.strides[i] + slice.starts[i];
      }
    }
  }
  return from;
}

Element EmitPad(Evaluator& evaluator, const Instruction& pad, Coordinates at) {
  const auto& attrs = pad.attrs<PadAttrs>();
  Value inside = evaluator.builder().Bool(true);
  for (size_t i = 0; i < at.size(); ++i) {
    const DilatedElement element = Undilate(evaluator.space(), at[i] - attrs.low[i],
                                            pad.operand(0)->shape().dim(i), attrs.interior[i] + 1);
    at[i] = element.coordinate;
    inside = inside & element.exists;
  }
  return Select(inside, evaluator.OperandAt(pad, 0, at), evaluator.OperandAt(pad, 1, 0));
}

// A part is computed only if some lane falls in it.
Element EmitConcatenate(Evaluator& evaluator, const Instruction& concatenate, Coordinates at,
                        int64_t lanes) {
  const int64_t dimension = concatenate.dimensions()[0];
  Index offset = at[dimension];
  Element result = ZeroElement(evaluator.builder(), concatenate.shape().type(), lanes);
  for (int64_t i = 0; i < concatenate.operand_count(); ++i) {
    const int64_t size = concatenate.operand(i)->shape().dim(dimension);
    const Value inside = evaluator.space().InRange(offset, size);
    at[dimension] = Confine(offset, size);
    const auto read_part = [&]() -> Elements {
      const Element part = Splat(evaluator.OperandAt(concatenate, i, at), lanes);
      return {inside.lanes() == 1 ? part : Select(inside, part, result)};
    };
    result = evaluator.IfElse(AnyLane(inside), read_part, {result})[0];
    offset = offset - size;
  }
  return result;
}

Element EmitGather(Evaluator& evaluator, const Instruction& gather, const Coordinates& at) {
  const auto& attrs = gather.attrs<GatherAttrs>();
  const Shape& source = gather.operand(0)->shape();
  const int64_t indices_rank = gather.operand(1)->shape().rank();

  Coordinates in_indices(indices_rank);
  const Dims batch_dims = OtherDims(gather.shape().rank(), attrs.offset_dims);
  const Dims indices_dims = OtherDims(indices_rank, {attrs.index_vector_dim});
  for (size_t i = 0; i < batch_dims.size(); ++i) in_indices[indices_dims[i]] = at[batch_dims[i]];

  Coordinates from(source.rank());
  Dims dropped = attrs.collapsed_slice_dims;
  for (size_t i = 0; i < attrs.operand_batching_dims.size(); ++i) {
    dropped.push_back(attrs.operand_batching_dims[i]);
    from[dropped.back()] = in_indices[attrs.start_indices_batching_dims[i]];
  }
  const Dims window_dims = OtherDims(source.rank(), dropped);
  for (size_t i = 0; i < window_dims.size(); ++i) from[window_dims[i]] = at[attrs.offset_dims[i]];
  for (int64_t i = 0; i < attrs.start_index_map.size(); ++i) {
    if (attrs.index_vector_dim < indices_rank) in_indices[attrs.index_vector_dim] = i;
    const int64_t dim = attrs.start_index_map[i];
    const int64_t highest = source.dim(dim) - std::max<int64_t>(attrs.slice_sizes[dim], 1);
    from[dim] =
        from[dim] + ClampedStart(evaluator, evaluator.OperandAt(gather, 1, in_indices), highest);
  }
  return evaluator.OperandAt(gather, 0, from);
}

// The pieces of a wide element run along the minor dimension, lowest bits first.
Element EmitBitcastConvert(Evaluator& evaluator, const Instruction& cast, const Index& position) {
  const ElementType type = cast.shape().type();
  const ElementType source = cast.operand(0)->shape().type();
  const int64_t to = 8 * ByteWidth(type);
  const int64_t from = 8 * ByteWidth(source);
  if (to == from) return EmitElementwise(cast, {evaluator.OperandAt(cast, 0, position)});
  if (IsComplex(type) || IsComplex(source)) {
    evaluator.builder().Fail(ErrorAt(cast, Cat("cannot bitcast ", Spelling(source), " to ",
                                               Spelling(type), ", expected two real types")));
    return ZeroElement(evaluator.builder(), type);
  }
  const Scalar wide = IntegerOfWidth(static_cast<int>(std::max(to, from)));
  if (to < from) {
    const Value whole = ToBits(evaluator.OperandAt(cast, 0, position / (from / to)));
    return FromBits(whole >> evaluator.space().Emit(position % (from / to) * to, wide), type);
  }
  Value whole = evaluator.builder().Zero(wide);
  for (int64_t i = 0; i < to / from; ++i) {
    const Element piece = evaluator.OperandAt(cast, 0, position * (to / from) + i);
    whole = whole | (UnsignedCast(ToBits(piece), wide) << (i * from));
  }
  return FromBits(whole, type);
}

}  // namespace

Element EmitDataMovement(Evaluator& evaluator, const Instruction& instruction,
                         const Index& position) {
  if (instruction.Is(Opcode::kBitcastConvert)) {
    return EmitBitcastConvert(evaluator, instruction, position);
  }
  if (const std::optional<Index> source = StaticSource(instruction, position)) {
    return evaluator.OperandAt(instruction, 0, *source);
  }
  const Coordinates at = Delinearize(position, instruction.shape().dims());
  switch (instruction.opcode()) {
    case Opcode::kConcatenate:
      return EmitConcatenate(evaluator, instruction, at, position.lanes());
    case Opcode::kDynamicSlice:
      return evaluator.OperandAt(instruction, 0,
                                 PositionInSlicedArray(evaluator, instruction, position));
    case Opcode::kGather:
      return EmitGather(evaluator, instruction, at);
    case Opcode::kPad:
      return EmitPad(evaluator, instruction, at);
    default:
      return evaluator.OperandAt(instruction, 0, position);  // A copy.
  }
}

std::optional<Index> StaticSource(const Instruction& instruction, const Index& position) {
  constexpr std::array kStatic = {Opcode::kBroadcast, Opcode::kReshape, Opcode::kReverse,
                                  Opcode::kSlice, Opcode::kTranspose};
  if (std::ranges::count(kStatic, instruction.opcode()) == 0) return std::nullopt;
  if (PreservesPositions(instruction, 0)) return position;
  const Coordinates at = Delinearize(position, instruction.shape().dims());
  return Linearize(SourceCoordinates(instruction, at), instruction.operand(0)->shape().dims());
}

Index PositionInSlicedArray(Evaluator& evaluator, const Instruction& slice, const Index& position) {
  const Dims& whole = slice.operand(0)->shape().dims();
  const Dims& window = BoxSizes(slice);
  const int64_t first_start = slice.operand_count() - std::ssize(whole);
  Coordinates at = Delinearize(position, window);
  for (int64_t i = 0; i < at.size(); ++i) {
    const Element start = evaluator.OperandAt(slice, first_start + i, 0);
    at[i] = at[i] + ClampedStart(evaluator, start, whole[i] - window[i],
                                 KnownFactor(*slice.operand(first_start + i)));
  }
  return Linearize(at, whole);
}

DilatedElement Undilate(IndexSpace& space, const Index& place, int64_t size, int64_t dilation) {
  const Index coordinate = place / dilation;
  return {Confine(coordinate, size),
          space.InRange(coordinate, size) & space.InRange(place % dilation, 1)};
}

}  // namespace ferry
