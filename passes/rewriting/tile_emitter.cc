#include "ferry/passes/rewriting/tile_emitter.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "ferry/passes/analysis/geometry.h"
#include "ferry/passes/rewriting/group_bounds.h"
#include "ferry/passes/rewriting/loop_building.h"

namespace ferry {
namespace {

using Member = TileRegion::Member;

ElementType AccumulatorType(const Member& member) {
  const ElementType type = member.instruction->shape().type();
  const bool rounds =
      member.split.combiner == Opcode::kAdd || member.split.combiner == Opcode::kMultiply;
  return rounds && IsFloat(type) && ByteWidth(type) < 4 ? ElementType::kF32 : type;
}

// What each tile's reduction starts from, so that the initial value counts only once.
Instruction* Neutral(Builder& b, Opcode combiner, Instruction* initial, ElementType type) {
  const Shape scalar = Shape::Scalar(type);
  if (combiner == Opcode::kMultiply) return b.Splat(scalar, 1);
  if (combiner == Opcode::kAdd || combiner == Opcode::kXor) {
    return b.Splat(scalar, IsFloat(type) ? -0.0 : 0.0);
  }
  return initial;  // The others are idempotent.
}

Shape Resized(const Shape& shape, int64_t axis, int64_t length) {
  if (shape.is_tuple()) {
    std::vector<Shape> elements;
    for (const Shape& element : shape.elements())
      elements.push_back(Resized(element, axis, length));
    return Shape::Tuple(std::move(elements));
  }
  Dims dims = shape.dims();
  dims[axis] = length;
  return shape.WithDims(dims);
}

void Unpad(WindowDimension& window) { window.pad_low = window.pad_high = 0; }

// Brings the attributes that spell out a size along the axis in line with the tile's operands.
void FitAttributes(Instruction& tile, const Split& split) {
  const int64_t axis = split.operand_axes.empty() ? kNoAxis : split.operand_axes[0];
  if (axis == kNoAxis || tile.operand(0)->shape().is_tuple()) return;
  const int64_t length = tile.operand(0)->shape().dim(axis);
  if (tile.Is(Opcode::kSlice)) {
    auto& slice = tile.attrs<SliceAttrs>();
    slice.limits[axis] = length;
  } else if (tile.Is(Opcode::kDynamicSlice)) {
    tile.attrs<DynamicSliceAttrs>().sizes[axis] = length;
  } else if (tile.Is(Opcode::kGather) && split.operand_axes[1] == kNoAxis) {
    tile.attrs<GatherAttrs>().slice_sizes[axis] = length;
  } else if (tile.Is(Opcode::kReduceWindow)) {
    Unpad(tile.attrs<WindowAttrs>().window[axis]);
  } else if (tile.Is(Opcode::kConvolution) && split.window) {
    auto& conv = tile.attrs<ConvolutionAttrs>();
    const int64_t i = std::ranges::find(conv.input_spatial, axis) - conv.input_spatial.begin();
    WindowDimension& window = conv.window[i];
    window.size = tile.operand(1)->shape().dim(conv.kernel_spatial[i]);
    // The halo takes the padding's place, but for the zeros around the ends of a dilated input.
    window.pad_low -= split.window->before * window.base_dilation;
    window.pad_high = (tile.shape().dim(conv.output_spatial[i]) - 1) * window.stride +
                      (window.size - 1) * window.window_dilation - window.pad_low -
                      (length - 1) * window.base_dilation;
  }
}

// Exact up to the last conversion, which rounds as the whole iota would have.
Instruction* IotaFrom(Builder& b, Instruction* start, const Shape& shape, int64_t axis) {
  Instruction* positions = b.Iota(shape.WithType(start->shape().type()), axis);
  return b.Convert(b.Binary(Opcode::kAdd, positions, b.Broadcast(start, shape.dims())),
                   shape.type());
}

}  // namespace

Instruction* BeginOutput(const Member& output) {
  const Instruction& whole = *output.instruction;
  Builder b(&whole);
  if (!output.split.is_reduced()) return Uninitialized(b, whole.shape());
  const Shape shape = whole.shape().WithType(AccumulatorType(output));
  if (!whole.Is(Opcode::kReduce)) return b.Splat(shape, 0);
  return b.Broadcast(b.Convert(whole.operand(1), shape.type()), shape.dims());
}

Instruction* EndOutput(const Member& output, Instruction* collected) {
  return Builder(output.instruction).Convert(collected, output.instruction->shape().type());
}

TileEmitter::TileEmitter(const TileRegion& region, Instruction* first_unit, int64_t units,
                         Importer import)
    : region_(region), first_unit_(first_unit), units_(units), import_(std::move(import)) {}

void TileEmitter::Provide(const Instruction* input, int64_t axis, Instruction* tile) {
  inputs_[{input, axis, 0, 0}] = tile;
}

int64_t TileEmitter::Length(int64_t extent, Halo halo) const {
  return extent / region_.units() * units_ + halo.before + halo.after;
}

Instruction* TileEmitter::Start(Builder& b, int64_t extent, Halo halo) const {
  const bool is_narrow = first_unit_->shape().type() == ElementType::kS32 &&
                         extent < std::numeric_limits<int32_t>::max() / 2;
  Instruction* first = b.Convert(first_unit_, is_narrow ? ElementType::kS32 : ElementType::kS64);
  return Affine(b, first, extent / region_.units(), -halo.before);
}

Instruction* TileEmitter::TileOf(const Member& member) {
  if (members_.empty()) {
    for (const Member& next : region_.members()) {
      Instruction* tile = Emit(next);
      members_[next.instruction] = tile;
    }
  }
  if (member.split.is_reduced()) return members_.at(member.instruction);
  return Read(member.instruction, member.split.result_axis, {});
}

Instruction* TileEmitter::Collect(const Member& output, Instruction* collected) {
  Builder b = BuilderFor(*output.instruction);
  Instruction* tile = TileOf(output);
  if (output.split.is_reduced()) return b.Binary(output.split.combiner, collected, tile);
  const int64_t axis = output.split.result_axis;
  Instruction* start = Start(b, collected->shape().dim(axis), {});
  return b.DynamicUpdateSlice(collected, tile, StartsAlong(b, collected->shape(), axis, start));
}

Instruction* TileEmitter::Read(Instruction* value, int64_t axis, Halo halo) {
  if (axis == kNoAxis) return import_(value);
  if (const Member* member = region_.Find(value)) {
    Instruction* tile = members_.at(value);
    if (member->halo == halo || tile->shape().is_tuple()) return tile;
    const int64_t begin = member->halo.before - halo.before;
    return BuilderFor(*value).SliceInDim(tile, axis, begin,
                                         begin + Length(value->shape().dim(axis), halo));
  }
  const auto key = std::tuple(value, axis, halo.before, halo.after);
  if (const auto known = inputs_.find(key); known != inputs_.end()) return known->second;
  Instruction* tile = SliceInput(value, axis, halo);
  return inputs_[key] = tile;
}

Instruction* TileEmitter::SliceInput(Instruction* input, int64_t axis, Halo halo) {
  if (IsGenerator(*input)) {
    for (Split& split : SplitsOf(*input)) {
      if (split.result_axis == axis) return Emit({input, 0, false, std::move(split), halo});
    }
  }
  Builder b = BuilderFor(*input);
  const int64_t extent = input->shape().dim(axis);
  const int64_t length = Length(extent, halo);
  const Shape shape = Resized(input->shape(), axis, length);
  Instruction* start = Start(b, extent, halo);
  Instruction* tile =
      b.DynamicSlice(import_(input), StartsAlong(b, shape, axis, start), shape.dims());
  if (halo.before <= 0 && halo.after <= 0) return tile;

  // At the array's ends the slice was clamped, so move it back. Only a slice, unlike a padding of
  // the whole input, can be a load from the host.
  const ElementType type = start->shape().type();
  const int64_t margin = std::max(halo.before, halo.after);
  Instruction* clamped =
      b.Binary(Opcode::kMinimum, b.Binary(Opcode::kMaximum, start, b.Integer(0, type)),
               b.Integer(extent - length, type));
  const Dims zeros(shape.rank(), 0);
  PadAttrs padding = {zeros, zeros, zeros};
  padding.low[axis] = padding.high[axis] = margin;
  Instruction* padded = b.Op(Opcode::kPad, Resized(shape, axis, length + 2 * margin),
                             {tile, b.Zeros(Shape::Scalar(shape.type()))}, padding);
  Instruction* shift = Affine(b, b.Binary(Opcode::kSubtract, start, clamped), 1, margin);
  return b.DynamicSlice(padded, StartsAlong(b, shape, axis, shift), shape.dims());
}

// A halo holds anything where it lies outside its array. A window has to see its padding there.
Instruction* TileEmitter::MaskOutside(Builder& b, Instruction* tile, const Member& member,
                                      Instruction* fill) {
  const Halo halo = TileRegion::HaloOfOperand(member, 0);
  if (halo.before <= 0 && halo.after <= 0) return tile;
  const int64_t axis = member.split.operand_axes[0];
  const int64_t extent = member.instruction->operand(0)->shape().dim(axis);
  Instruction* start = Start(b, extent, halo);
  const Shape shape = tile->shape().WithType(start->shape().type());
  Instruction* positions = IotaFrom(b, start, shape, axis);
  Instruction* inside =
      b.Binary(Opcode::kAnd, b.Compare(Comparison::kGe, positions, b.Splat(shape, 0)),
               b.Compare(Comparison::kLt, positions, b.Splat(shape, static_cast<double>(extent))));
  return b.Select(inside, tile, b.Broadcast(fill, shape.dims()));
}

Instruction* TileEmitter::Emit(const Member& member) {
  const Instruction& whole = *member.instruction;
  const Split& split = member.split;
  Builder b = BuilderFor(whole);
  Instructions operands;
  for (int64_t i = 0; i < whole.operand_count(); ++i) {
    operands.push_back(
        Read(whole.operand(i), split.operand_axes[i], TileRegion::HaloOfOperand(member, i)));
  }
  if (split.window) {
    Instruction* fill = whole.Is(Opcode::kReduceWindow)
                            ? operands[1]
                            : b.Zeros(Shape::Scalar(operands[0]->shape().type()));
    operands[0] = MaskOutside(b, operands[0], member, fill);
  }
  if (whole.Is(Opcode::kRaggedDot) &&
      Contains(whole.attrs<RaggedDotAttrs>().lhs_ragged, split.operand_axes[0])) {
    const int64_t extent = whole.operand(0)->shape().dim(split.operand_axes[0]);
    operands[2] = SizesWithin(b, operands[2], extent, Start(b, extent, member.halo),
                              Length(extent, member.halo));
  }

  Shape shape;
  if (split.is_reduced()) {
    shape = whole.shape().WithType(AccumulatorType(member));
    if (whole.Is(Opcode::kReduce)) {
      return b.Reduce(split.combiner, b.Convert(operands[0], shape.type()),
                      Neutral(b, split.combiner, operands[1], shape.type()), whole.dimensions());
    }
  } else {
    const int64_t axis = split.result_axis;
    const int64_t extent = ArrayShape(whole).dim(axis);
    shape = Resized(whole.shape(), axis, Length(extent, member.halo));
    if (whole.Is(Opcode::kIota) && whole.attrs<IotaAttrs>().dimension == axis) {
      return IotaFrom(b, Start(b, extent, member.halo), shape, axis);
    }
    if (whole.Is(Opcode::kGetTupleElement)) {
      const Halo& held = region_.Find(whole.operand(0))->halo;
      const int64_t begin = held.before - member.halo.before;
      return b.SliceInDim(b.GetTupleElement(operands[0], whole.tuple_index()), axis, begin,
                          begin + shape.dim(axis));
    }
  }
  Instruction* tile = b.computation()->AddClone(whole, operands);
  tile->mutable_shape() = std::move(shape);
  FitAttributes(*tile, split);
  return tile;
}

}  // namespace ferry
