// In each group, the result is a matrix with a row for each output position of each image. It is
// the product of the patches, whose row holds the features under that position's window, and the
// kernel.
#include "ferry/passes/library/rewrite_convolutions.h"

#include <algorithm>
#include <initializer_list>
#include <limits>
#include <string>

#include "ferry/ir/builder.h"
#include "ferry/passes/library/rewrite_steps.h"
#include "ferry/support/math.h"

namespace ferry {
namespace {

class ConvolutionRewriter {
 public:
  explicit ConvolutionRewriter(const Instruction& convolution)
      : convolution_(convolution),
        attrs_(convolution.attrs<ConvolutionAttrs>()),
        groups_(attrs_.feature_group_count * attrs_.batch_group_count),
        images_(convolution.shape().dim(attrs_.output_batch)),
        input_features_(convolution.operand(1)->shape().dim(attrs_.kernel_input_feature)),
        output_features_(convolution.shape().dim(attrs_.output_feature) / groups_),
        output_sizes_(Permute(convolution.shape().dims(), attrs_.output_spatial)),
        window_sizes_(Permute(convolution.operand(1)->shape().dims(), attrs_.kernel_spatial)),
        rows_(images_ * Product(output_sizes_)) {
    const Shape& input = convolution.operand(0)->shape();
    for (size_t i = 0; i < attrs_.window.size(); ++i) {
      const WindowDimension& window = attrs_.window[i];
      const int64_t dilated = (input.dim(attrs_.input_spatial[i]) - 1) * window.base_dilation + 1;
      padded_sizes_.push_back(window.pad_low + dilated + window.pad_high);
    }
    const int64_t highest_index = 2 * images_ * Product(padded_sizes_);  // A last chunk overshoots.
    if (highest_index > std::numeric_limits<int32_t>::max()) index_type_ = ElementType::kS64;
  }

  // Patches repeat the input, which pays only if several output features read each.
  bool IsWorthwhile() const { return output_features_ > 1; }

  Instruction* Rewrite(int64_t chunk_bytes) const {
    Builder b(&convolution_);
    Instruction* pixels = Pixels(b);
    Instruction* kernel = Kernel(b);
    const int64_t row_bytes = groups_ * kernel->shape().dim(1) * ByteWidth(pixels->shape().type());
    const int64_t chunks = CeilDiv(rows_, std::max<int64_t>(chunk_bytes / row_bytes, 1));
    return Result(b, chunks == 1 ? Multiply(b, pixels, kernel, b.Integer(0, index_type_), rows_)
                                 : MultiplyInChunks(b, pixels, kernel, chunks));
  }

 private:
  // The dilated and padded input as [group, pixel of an image, feature].
  Instruction* Pixels(Builder& b) const {
    const size_t spatial_rank = attrs_.window.size();
    Instruction* x =
        b.Transpose(convolution_.operand(0),
                    Joined({attrs_.input_batch}, attrs_.input_spatial, {attrs_.input_feature}));
    const Dims zeros(spatial_rank + 2, 0);
    const PadAttrs none = {zeros, zeros, zeros};
    PadAttrs padding = none;
    for (size_t i = 0; i < spatial_rank; ++i) {
      padding.low[i + 1] = attrs_.window[i].pad_low;
      padding.high[i + 1] = attrs_.window[i].pad_high;
      padding.interior[i + 1] = attrs_.window[i].base_dilation - 1;
    }
    const Shape& shape = x->shape();
    if (padding != none) {
      x = b.Op(Opcode::kPad,
               shape.WithDims(Joined({shape.dim(0)}, padded_sizes_, {shape.dims().back()})),
               {x, b.Integer(0, shape.type())}, padding);
    }
    const int64_t pixels = images_ * Product(padded_sizes_);
    if (attrs_.feature_group_count == 1) return b.Reshape(x, {groups_, pixels, input_features_});
    return b.Transpose(b.Reshape(x, {pixels, groups_, input_features_}), {1, 0, 2});
  }

  // As [group, window position and input feature, output feature].
  Instruction* Kernel(Builder& b) const {
    Instruction* x = b.Transpose(
        convolution_.operand(1),
        Joined(attrs_.kernel_spatial, {attrs_.kernel_input_feature, attrs_.kernel_output_feature}));
    const int64_t depth = Product(window_sizes_) * input_features_;
    return b.Transpose(b.Reshape(x, {depth, groups_, output_features_}), {1, 0, 2});
  }

  // Splits `numbers` into coordinates within `sizes`, the first of them unbounded, and gives their
  // sum weighted by `steps`.
  static Instruction* Offsets(Builder& b, Instruction* numbers, DimSpan sizes, DimSpan steps) {
    const Shape& shape = numbers->shape();
    const auto with = [&](Opcode opcode, Instruction* x, int64_t value) {
      return b.Binary(opcode, x, b.Broadcast(b.Integer(value, shape.type()), shape.dims()));
    };
    Instruction* offsets = b.Splat(shape, 0);
    const Dims divisors = RowMajorStrides(sizes);
    for (size_t i = 0; i < sizes.size(); ++i) {
      Instruction* coordinate = with(Opcode::kDivide, numbers, divisors[i]);
      if (i > 0) coordinate = with(Opcode::kRemainder, coordinate, sizes[i]);
      offsets = b.Binary(Opcode::kAdd, offsets, with(Opcode::kMultiply, coordinate, steps[i]));
    }
    return offsets;
  }

  // For each row and window position, the pixel under it.
  Instruction* PixelNumbers(Builder& b, Instruction* first_row, int64_t rows) const {
    const Dims pitches = RowMajorStrides(padded_sizes_);
    Dims row_steps = {Product(padded_sizes_)};
    Dims window_steps;
    int64_t window_start = 0;
    for (size_t i = 0; i < pitches.size(); ++i) {
      const WindowDimension& window = attrs_.window[i];
      row_steps.push_back(output_sizes_[i] == 1 ? 0 : window.stride * pitches[i]);
      const int64_t step = window.size == 1 ? 0 : window.window_dilation * pitches[i];
      window_steps.push_back(window.reversed ? -step : step);
      if (window.reversed) window_start += (window.size - 1) * step;
    }
    const int64_t window_size = Product(window_sizes_);
    Instruction* row_numbers = b.Iota(Shape(index_type_, {rows}), 0);
    row_numbers = b.Binary(Opcode::kAdd, row_numbers, b.Broadcast(first_row, {rows}));
    Instruction* corners = Offsets(b, row_numbers, Joined({images_}, output_sizes_), row_steps);
    corners =
        b.Binary(Opcode::kAdd, corners, b.Broadcast(b.Integer(window_start, index_type_), {rows}));
    Instruction* taps =
        Offsets(b, b.Iota(Shape(index_type_, {window_size}), 0), window_sizes_, window_steps);
    corners = b.Broadcast(corners, {rows, window_size}, {0});
    return b.Binary(Opcode::kAdd, corners, b.Broadcast(taps, {rows, window_size}, {1}));
  }

  // `rows` rows of the product, as [group, row, output feature]. The gather clamps those past the
  // end.
  Instruction* Multiply(Builder& b, Instruction* pixels, Instruction* kernel,
                        Instruction* first_row, int64_t rows) const {
    Instruction* patches =
        b.Op(Opcode::kGather,
             pixels->shape().WithDims({groups_, rows, Product(window_sizes_), input_features_}),
             {pixels, PixelNumbers(b, first_row, rows)},
             GatherAttrs{.offset_dims = {0, 3},
                         .collapsed_slice_dims = {1},
                         .start_index_map = {1},
                         .index_vector_dim = 2,
                         .slice_sizes = {groups_, 1, input_features_}});
    return b.Op(Opcode::kDot, convolution_.shape().WithDims({groups_, rows, output_features_}),
                {b.Reshape(patches, {groups_, rows, kernel->shape().dim(1)}), kernel},
                DotAttrs{{0}, {2}, {0}, {1}, attrs_.lhs_precision, attrs_.rhs_precision});
  }

  Instruction* MultiplyInChunks(Builder& b, Instruction* pixels, Instruction* kernel,
                                int64_t chunks) const {
    const int64_t rows = CeilDiv(rows_, chunks);
    const Shape stack = convolution_.shape().WithDims({chunks, groups_, rows, output_features_});
    Instruction* init = b.Tuple(
        {b.Integer(0, index_type_), pixels, kernel,
         b.Op(Opcode::kCustomCall, stack, {}, CustomCallAttrs{std::string(kAllocateBuffer)})});

    Builder test(convolution_.module().AddComputation("more_patches"), &convolution_);
    Instruction* done = test.GetTupleElement(test.Parameter(init->shape()), 0);
    test.computation()->set_root(
        test.Compare(Comparison::kLt, done, test.Integer(chunks, index_type_)));

    Builder body(convolution_.module().AddComputation("multiply_patches"), &convolution_);
    Instructions state = body.Leaves(body.Parameter(init->shape()));
    Instruction* first_row =
        body.Binary(Opcode::kMultiply, state[0], body.Integer(rows, index_type_));
    Instruction* chunk = body.Reshape(Multiply(body, state[1], state[2], first_row, rows),
                                      {1, groups_, rows, output_features_});
    Instruction* zero = body.Integer(0, index_type_);
    state[3] = body.DynamicUpdateSlice(state[3], chunk, {state[0], zero, zero, zero});
    state[0] = body.Binary(Opcode::kAdd, state[0], body.Integer(1, index_type_));
    body.computation()->set_root(body.Tuple(state));

    Instruction* loop = b.Op(Opcode::kWhile, init->shape(), {init}, NoAttrs{},
                             {test.computation(), body.computation()});
    Instruction* all = b.Transpose(b.GetTupleElement(loop, 3), {1, 0, 2, 3});
    return b.SliceInDim(b.Reshape(all, {groups_, chunks * rows, output_features_}), 1, 0, rows_);
  }

  Instruction* Result(Builder& b, Instruction* product) const {
    Instruction* x = b.Reshape(b.Transpose(product, {1, 0, 2}),
                               Joined({images_}, output_sizes_, {groups_ * output_features_}));
    return b.Transpose(x, InversePermutation(Joined({attrs_.output_batch}, attrs_.output_spatial,
                                                    {attrs_.output_feature})));
  }

  const Instruction& convolution_;
  const ConvolutionAttrs& attrs_;
  int64_t groups_;
  int64_t images_;  // These three count within one group.
  int64_t input_features_;
  int64_t output_features_;
  Dims output_sizes_;
  Dims window_sizes_;
  Dims padded_sizes_;
  int64_t rows_;
  ElementType index_type_ = ElementType::kS32;
};

}  // namespace

absl::StatusOr<bool> RewriteConvolutions(Module& module, const CompileOptions& options) {
  return RewriteSteps(module, Opcode::kConvolution, [&](const Instruction& convolution) {
    const Shape& shape = convolution.shape();
    const ConvolutionRewriter rewriter(convolution);
    const bool suits =
        (IsFloat(shape.type()) || IsComplex(shape.type())) && rewriter.IsWorthwhile();
    return suits ? rewriter.Rewrite(options.chunk_bytes) : nullptr;
  });
}

}  // namespace ferry
