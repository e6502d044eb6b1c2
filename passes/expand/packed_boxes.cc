#include "ferry/passes/expand/packed_boxes.h"

#include <algorithm>

#include "ferry/ir/packing.h"
#include "ferry/passes/expand/nibbles.h"
#include "ferry/support/math.h"

namespace ferry {
namespace {

using enum ElementType;
using enum Opcode;

// How many operations deep IsEven looks into a start.
constexpr int kDeepestStart = 6;

// A box, grown to all of the dimensions after the paired axis. Those are odd, so the box then
// starts with a byte just if its start along that axis is even. It is one run in each row of bytes.
struct Runs {
  Runs(const Shape& whole, DimSpan sizes)
      : axis(PairedAxis(whole.dims())),
        stride(Product(DimSpan(whole.dims()).subspan(axis + 1))),
        length(sizes[axis] * stride),
        rows(sizes.begin(), sizes.begin() + axis),
        dims(Joined(sizes.first(axis + 1), DimSpan(whole.dims()).subspan(axis + 1))) {}

  int64_t axis;
  int64_t stride;  // Of that axis, in elements.
  int64_t length;  // Of a run, in elements.
  Dims rows;
  Dims dims;
};

bool IsEven(const Instruction& x, int depth = kDeepestStart) {
  if (x.Is(kConstant)) return x.literal().GetBits(0) % 2 == 0;
  const auto operand = [&](int64_t i) { return depth > 0 && IsEven(*x.operand(i), depth - 1); };
  if (x.Is(kMultiply)) return operand(0) || operand(1);
  if (x.Is(kAdd) || x.Is(kSubtract)) return operand(0) && operand(1);
  if (x.Is(kSelect)) return operand(1) && operand(2);
  return x.Is(kConvert) && IsInteger(x.operand(0)->shape().type()) && operand(0);
}

// In s64.
Instructions ClampedStarts(Builder& b, const Shape& whole, InstructionSpan starts, DimSpan sizes) {
  Instructions clamped;
  for (int64_t i = 0; i < whole.rank(); ++i) {
    Instruction* start = IsSigned(starts[i]->shape().type())
                             ? b.WithInteger(kMaximum, b.Convert(starts[i], kS64), 0)
                             : b.Convert(starts[i], kU64);
    const int64_t highest = whole.dim(i) - sizes[i];
    clamped.push_back(highest == 0 ? b.Integer(0, kS64)
                                   : b.Convert(b.WithInteger(kMinimum, start, highest), kS64));
  }
  return clamped;
}

// For a box that IsByteAligned. A scan's starts stay as they are, for the analyses of loops.
Instructions ByteStarts(Builder& b, const Shape& whole, InstructionSpan starts, DimSpan sizes) {
  const Runs runs(whole, sizes);
  const bool takes_rows = sizes[runs.axis] == whole.dim(runs.axis);
  Instructions result = takes_rows ? Instructions(starts.begin(), starts.end())
                                   : ClampedStarts(b, whole, starts, sizes);
  result.resize(runs.axis + 1);
  Instruction*& last = result.back();
  last = takes_rows ? b.Integer(0, last->shape().type())
                    : b.WithInteger(kMultiply, b.WithInteger(kDivide, last, 2), runs.stride);
  return result;
}

// The bytes around a box that may begin or end in the middle of one.
class Cover {
 public:
  Cover(Builder& b, Instruction* bytes, const Shape& whole, InstructionSpan starts, DimSpan sizes)
      : b_(b), runs_(whole, sizes), box_starts_(ClampedStarts(b, whole, starts, sizes)) {
    const int64_t row_bytes = bytes->shape().dims().back();
    const int64_t count = std::min(runs_.length / 2 + 1, row_bytes);
    Instruction* first = b.WithInteger(kMultiply, box_starts_[runs_.axis], runs_.stride);
    Instruction* first_byte =
        b.WithInteger(kMinimum, b.WithInteger(kDivide, first, 2), row_bytes - count);
    byte_starts_.assign(box_starts_.begin(), box_starts_.begin() + runs_.axis);
    byte_starts_.push_back(first_byte);
    Instruction* zero = b.Integer(0, kS64);
    run_starts_.assign(runs_.axis, zero);
    run_starts_.push_back(b.Binary(kSubtract, first, b.WithInteger(kMultiply, first_byte, 2)));
    std::fill_n(box_starts_.begin(), runs_.axis + 1, zero);
    values_ = SplitBytes(b, b.DynamicSlice(bytes, byte_starts_, Joined(runs_.rows, {count})),
                         ValueShape(whole).type());
  }

  Instruction* Read(DimSpan sizes) const { return b_.DynamicSlice(ReadRuns(), box_starts_, sizes); }

  Instruction* Write(Instruction* bytes, Instruction* update) const {
    if (update->shape().dims() != runs_.dims) {
      update = b_.DynamicUpdateSlice(ReadRuns(), update, box_starts_);
    }
    Instruction* runs = b_.Reshape(update, Joined(runs_.rows, {runs_.length}));
    return b_.DynamicUpdateSlice(
        bytes, JoinBytes(b_, b_.DynamicUpdateSlice(values_, runs, run_starts_)), byte_starts_);
  }

 private:
  Instruction* ReadRuns() const {
    return b_.Reshape(b_.DynamicSlice(values_, run_starts_, Joined(runs_.rows, {runs_.length})),
                      runs_.dims);
  }

  Builder& b_;
  Runs runs_;
  Instructions box_starts_;   // Within the runs.
  Instructions run_starts_;   // Within the cover.
  Instructions byte_starts_;  // Of the cover.
  Instruction* values_ = nullptr;
};

}  // namespace

PackedForms SlicePacked(Builder& b, Instruction* bytes, const Shape& whole, const SliceAttrs& box) {
  if (whole.rank() == 0) return {.bytes = b.Copy(bytes, MemorySpace::kDevice)};
  const int64_t axis = PairedAxis(whole.dims());
  const int64_t stride = Product(DimSpan(whole.dims()).subspan(axis + 1));
  const int64_t first = box.starts[axis] * stride;
  const int64_t end = box.limits[axis] * stride;
  const auto leading = [&](DimSpan values, int64_t last) {
    return Joined(values.first(axis), {last});
  };
  Instruction* cover = b.Slice(bytes, leading(box.starts, first / 2),
                               leading(box.limits, CeilDiv(end, 2)), leading(box.strides, 1));
  cover->mutable_shape().set_space(MemorySpace::kDevice);

  // What is left to do on the runs.
  const Dims dims = Joined(leading(cover->shape().dims(), box.limits[axis] - box.starts[axis]),
                           DimSpan(whole.dims()).subspan(axis + 1));
  SliceAttrs rest = box;
  std::fill_n(rest.starts.begin(), axis + 1, 0);
  std::copy_n(dims.begin(), axis + 1, rest.limits.begin());
  std::fill_n(rest.strides.begin(), axis, 1);
  if (first % 2 == 0 && end % 2 == 0 &&
      rest == SliceAttrs{Dims(dims.size(), 0), dims, Dims(dims.size(), 1)}) {
    return {.bytes = cover};
  }
  Instruction* runs = b.SliceInDim(SplitBytes(b, cover, ValueShape(whole).type()), axis, first % 2,
                                   first % 2 + end - first);
  return {.values = b.Slice(b.Reshape(runs, dims), rest.starts, rest.limits, rest.strides)};
}

PackedForms DynamicSlicePacked(Builder& b, Instruction* bytes, const Shape& whole,
                               InstructionSpan starts, DimSpan sizes) {
  if (whole.rank() == 0) return {.bytes = b.Copy(bytes, MemorySpace::kDevice)};
  if (!IsByteAligned(whole, starts, sizes)) {
    return {.values = Cover(b, bytes, whole, starts, sizes).Read(sizes)};
  }
  return {.bytes = b.DynamicSlice(bytes, ByteStarts(b, whole, starts, sizes),
                                  StorageShape(whole.WithDims(sizes)).dims())};
}

bool IsByteAligned(const Shape& whole, InstructionSpan starts, DimSpan sizes) {
  if (DimSpan(whole.dims()) == sizes) return true;
  const Runs runs(whole, sizes);
  if (DimSpan(runs.dims) != sizes) return false;
  // A start that is too large is clamped to the difference of the two sizes.
  const int64_t extent = whole.dim(runs.axis);
  return sizes[runs.axis] == extent ||
         (extent % 2 == 0 && sizes[runs.axis] % 2 == 0 && IsEven(*starts[runs.axis]));
}

Instruction* UpdateBytes(Builder& b, Instruction* bytes, const Shape& whole,
                         Instruction* update_bytes, InstructionSpan starts, DimSpan sizes) {
  return b.DynamicUpdateSlice(
      bytes, update_bytes,
      whole.rank() == 0 ? Instructions{b.Integer(0)} : ByteStarts(b, whole, starts, sizes));
}

Instruction* UpdateValues(Builder& b, Instruction* bytes, const Shape& whole,
                          Instruction* update_values, InstructionSpan starts) {
  return Cover(b, bytes, whole, starts, update_values->shape().dims()).Write(bytes, update_values);
}

}  // namespace ferry
