// In each group, the patches are a matrix with a row for each output position of each image, which
// holds the features under that position's window. Times the kernel they give the output, and
// their transpose times the output's gradient gives the kernel's.
#include "ferry/passes/library/convolution_patches.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <utility>

#include "ferry/ir/builder.h"
#include "ferry/passes/analysis/kernels/library_types.h"
#include "ferry/passes/expand/convolution_algebra.h"
#include "ferry/passes/rewriting/loop_building.h"
#include "ferry/support/math.h"

namespace ferry {
namespace {

// A kernel's gradient is described by the forward convolution, whose window it exchanges with the
// positions of its result.
class PatchProducts {
 public:
  explicit PatchProducts(const Instruction& convolution)
      : convolution_(convolution),
        attrs_(convolution.attrs<ConvolutionAttrs>()),
        is_kernel_gradient_(IsKernelGradient(convolution)),
        groups_(attrs_.feature_group_count * attrs_.batch_group_count),
        window_(attrs_.window),
        input_order_(Joined({attrs_.input_batch}, attrs_.input_spatial, {attrs_.input_feature})),
        positions_(OutputPositions(convolution)),
        taps_(Permute(convolution.operand(1)->shape().dims(), attrs_.kernel_spatial)) {
    if (is_kernel_gradient_) {
      std::swap(input_order_.front(), input_order_.back());
      std::swap(positions_, taps_);
      for (WindowDimension& window : window_) std::swap(window.stride, window.window_dilation);
    }
    input_dims_ = Permute(convolution.operand(0)->shape().dims(), input_order_);
    features_ = input_dims_.back() / groups_;
    outputs_ = convolution.shape().dim(attrs_.output_feature) / groups_;
    rows_ = input_dims_[0] * Product(positions_);
    int64_t highest = std::max({rows_, Product(taps_), Product(input_dims_) / input_dims_.back()});
    for (size_t i = 0; i < window_.size(); ++i) {
      highest = std::max(highest, Reach(i) + 2 * std::abs(window_[i].pad_low));
    }
    if (highest >= std::numeric_limits<int32_t>::max()) index_type_ = ElementType::kS64;
  }

  // Patches repeat the input, which pays only if several output features read each, or if a loop
  // would have a few long sums for a GPU's many threads.
  bool IsWorthwhile(const Target& target) const {
    return outputs_ > 1 || (is_kernel_gradient_ && target.uses_gpu_kernels());
  }

  Instruction* Build(int64_t chunk_bytes) const {
    Builder b(&convolution_);
    Instruction* pixels =
        b.Reshape(b.Transpose(convolution_.operand(0), input_order_),
                  {Product(input_dims_) / input_dims_.back(), groups_, features_});
    const int64_t row_bytes = groups_ * depth() * ByteWidth(pixels->shape().type());
    const int64_t chunks = CeilDiv(rows_, std::max<int64_t>(chunk_bytes / row_bytes, 1));
    return is_kernel_gradient_ ? KernelGradient(b, pixels, CeilDiv(rows_, chunks))
                               : Output(b, pixels, CeilDiv(rows_, chunks));
  }

 private:
  int64_t depth() const { return Product(taps_) * features_; }

  // The last input that a window covers along the axis.
  int64_t Reach(size_t i) const {
    return (positions_[i] - 1) * window_[i].stride + (taps_[i] - 1) * window_[i].window_dilation -
           window_[i].pad_low;
  }

  // Coordinate `i` of each of `numbers`, which count through `sizes`, times `step`.
  static Instruction* Coordinate(Builder& b, Instruction* numbers, DimSpan sizes, size_t i,
                                 int64_t step) {
    Instruction* x = b.WithInteger(Opcode::kDivide, numbers, RowMajorStrides(sizes)[i]);
    return b.WithInteger(Opcode::kMultiply, b.WithInteger(Opcode::kRemainder, x, sizes[i]), step);
  }

  // As [group, row, tap and feature]. Padding is masked, so the input is not copied.
  Instruction* Patches(Builder& b, Instruction* pixels, Instruction* first_row,
                       int64_t rows) const {
    const Shape shape(index_type_, {rows, Product(taps_)});
    const Dims row_sizes = Joined({input_dims_[0]}, positions_);
    Instruction* row = b.Iota(shape.WithDims({rows}), 0);
    row = b.Binary(Opcode::kAdd, row, b.Broadcast(b.Convert(first_row, index_type_), {rows}));
    Instruction* tap = b.Iota(shape.WithDims({shape.dim(1)}), 0);

    Instruction* pixel = b.Broadcast(Coordinate(b, row, row_sizes, 0, 1), shape.dims(), {0});
    Instruction* is_inside = nullptr;
    for (size_t i = 0; i < window_.size(); ++i) {
      const int64_t size = input_dims_[i + 1];
      Instruction* corner = Coordinate(b, row, row_sizes, i + 1, window_[i].stride);
      corner = b.Broadcast(b.WithInteger(Opcode::kSubtract, corner, window_[i].pad_low),
                           shape.dims(), {0});
      Instruction* offset = Coordinate(b, tap, taps_, i, window_[i].window_dilation);
      Instruction* at = b.Binary(Opcode::kAdd, corner, b.Broadcast(offset, shape.dims(), {1}));
      if (window_[i].pad_low > 0 || Reach(i) >= size) {
        Instruction* nearest =
            b.WithInteger(Opcode::kMinimum, b.WithInteger(Opcode::kMaximum, at, 0), size - 1);
        Instruction* same = b.Compare(Comparison::kEq, std::exchange(at, nearest), nearest);
        is_inside = is_inside == nullptr ? same : b.Binary(Opcode::kAnd, is_inside, same);
      }
      pixel = b.Binary(Opcode::kAdd, b.WithInteger(Opcode::kMultiply, pixel, size), at);
    }
    const Dims dims = {groups_, rows, shape.dim(1), features_};
    Instruction* patches = b.Op(
        Opcode::kGather, pixels->shape().WithDims(Permute(dims, {1, 2, 0, 3})), {pixels, pixel},
        GatherAttrs{.offset_dims = {2, 3},
                    .collapsed_slice_dims = {0},
                    .start_index_map = {0},
                    .index_vector_dim = 2,
                    .slice_sizes = {1, groups_, features_}});
    patches = b.Transpose(patches, {2, 0, 1, 3});
    if (is_inside != nullptr) {
      patches = b.Select(b.Broadcast(is_inside, dims, {1, 2}), patches, b.Zeros(patches->shape()));
    }
    return b.Reshape(patches, {groups_, rows, depth()});
  }

  // Sums over that dimension of the patches, and the first of `factor`. As [the patches' other
  // dimension, group, output feature].
  Instruction* Multiply(Builder& b, Instruction* patches, int64_t summed, Instruction* factor,
                        ElementType type) const {
    const Shape shape(type, {groups_, patches->shape().dim(3 - summed), outputs_});
    const DotAttrs dot = {{0}, {summed}, {1}, {0}, attrs_.lhs_precision, attrs_.rhs_precision};
    return b.Transpose(b.Op(Opcode::kDot, shape, {patches, factor}, dot), {1, 0, 2});
  }

  // The second operand as [the dimensions in `rows`, group, output feature].
  Instruction* Factor(Builder& b, DimSpan rows) const {
    Instruction* x =
        b.Transpose(convolution_.operand(1), Joined(rows, {attrs_.kernel_output_feature}));
    return b.Reshape(x, {x->shape().element_count() / (groups_ * outputs_), groups_, outputs_});
  }

  // `x` holds the result's dimensions in `rows`, then its features.
  Instruction* Result(Builder& b, Instruction* x, DimSpan rows) const {
    const Dims order = Joined(rows, {attrs_.output_feature});
    return b.Transpose(b.Reshape(x, Permute(convolution_.shape().dims(), order)),
                       InversePermutation(order));
  }

  Instruction* Output(Builder& b, Instruction* pixels, int64_t rows) const {
    const ElementType type = convolution_.shape().type();
    const Dims order = Joined({attrs_.output_batch}, attrs_.output_spatial);
    Instruction* kernel = Factor(b, Joined(attrs_.kernel_spatial, {attrs_.kernel_input_feature}));
    if (rows == rows_) {
      return Result(b, Multiply(b, Patches(b, pixels, b.Integer(0), rows), 2, kernel, type), order);
    }
    LoopEditor loop = LoopEditor::Counted(b, CeilDiv(rows_, rows), "multiply_patches");
    Builder body = loop.inside();
    // The last chunk overlaps the one before it.
    Instruction* first = body.Binary(
        Opcode::kMinimum, Affine(body, body.Convert(loop.Current(0), ElementType::kS64), rows, 0),
        body.Integer(rows_ - rows, ElementType::kS64));
    Instruction* patches = Patches(body, loop.Import(pixels), first, rows);
    Instruction* chunk = Multiply(body, patches, 2, loop.Import(kernel), type);
    const Shape shape(type, {rows_, groups_, outputs_});
    const int64_t slot = loop.AddSlot(Uninitialized(b, shape));
    const Instructions starts = StartsAlong(body, shape, 0, first);
    loop.SetNext(slot, body.DynamicUpdateSlice(loop.Current(slot), chunk, starts));
    return Result(b, loop.Final(slot), order);
  }

  Instruction* KernelGradient(Builder& b, Instruction* pixels, int64_t rows) const {
    const ElementType type = convolution_.shape().type();
    const Dims order = Joined(attrs_.output_spatial, {attrs_.output_batch});
    Instruction* gradient = Factor(b, Joined({attrs_.kernel_input_feature}, attrs_.kernel_spatial));
    const auto sum_from = [&](int64_t first, ElementType sum_type) {
      Instruction* patches = Patches(b, pixels, b.Integer(first, index_type_), rows_ - first);
      return Multiply(b, patches, 1, b.SliceInDim(gradient, 0, first, rows_), sum_type);
    };
    if (rows == rows_) return Result(b, sum_from(0, type), order);

    const Shape sums(WidenedType(type), {depth(), groups_, outputs_});
    LoopEditor loop = LoopEditor::Counted(b, rows_ / rows, "sum_patches");
    Builder body = loop.inside();
    Instruction* first = Affine(body, body.Convert(loop.Current(0), index_type_), rows, 0);
    Instruction* patches = Patches(body, loop.Import(pixels), first, rows);
    const Instructions starts = StartsAlong(body, gradient->shape(), 0, first);
    Instruction* part = body.DynamicSlice(loop.Import(gradient), starts, {rows, groups_, outputs_});
    Instruction* chunk = Multiply(body, patches, 1, part, sums.type());
    const int64_t slot = loop.AddSlot(
        rows_ % rows == 0 ? b.Zeros(sums) : sum_from(rows_ / rows * rows, sums.type()));
    loop.SetNext(slot, body.Binary(Opcode::kAdd, loop.Current(slot), chunk));
    return Result(b, b.Convert(loop.Final(slot), type), order);
  }

  const Instruction& convolution_;
  const ConvolutionAttrs& attrs_;
  bool is_kernel_gradient_;
  int64_t groups_;
  Window window_;
  Dims input_order_;  // The images, the positions and the features.
  Dims positions_;
  Dims taps_;
  Dims input_dims_;
  int64_t features_ = 0;  // These two count within one group.
  int64_t outputs_ = 0;
  int64_t rows_ = 0;
  ElementType index_type_ = ElementType::kS32;
};

}  // namespace

Instruction* AsPatchProducts(const Instruction& convolution, const CompileOptions& options) {
  const ElementType type = convolution.shape().type();
  const PatchProducts products(convolution);
  const bool suits = (IsFloat(type) || IsComplex(type)) && products.IsWorthwhile(options.target);
  return suits ? products.Build(options.chunk_bytes) : nullptr;
}

}  // namespace ferry
