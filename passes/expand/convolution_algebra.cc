#include "ferry/passes/expand/convolution_algebra.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "ferry/ir/convolution.h"
#include "ferry/passes/rewriting/rewrite_steps.h"
#include "ferry/support/math.h"

namespace ferry {
namespace {

using Phase = ConvolutionPhases::Phase;

// What is rebuilt of a convolution.
struct Parts {
  explicit Parts(const Instruction& convolution)
      : input(convolution.operand(0)),
        kernel(convolution.operand(1)),
        attrs(convolution.attrs<ConvolutionAttrs>()),
        positions(OutputPositions(convolution)),
        type(convolution.shape().type()) {}

  Instruction* Build(Builder& b) const {
    return BuildConvolution(b, input, kernel, attrs, positions, type);
  }
  int64_t inputs(size_t axis) const { return input->shape().dim(attrs.input_spatial[axis]); }
  int64_t groups() const { return attrs.feature_group_count * attrs.batch_group_count; }

  Instruction* input;
  Instruction* kernel;
  ConvolutionAttrs attrs;
  Dims positions;
  ElementType type;
};

// Where the last tap of the last window lies in the dilated input.
int64_t Reach(const WindowDimension& window, int64_t positions) {
  return (positions - 1) * window.stride + (window.size - 1) * window.window_dilation -
         window.pad_low;
}

// A place within a dimension: after `outer` of its most significant part.
struct Digit {
  int64_t dimension = 0;
  int64_t outer = 1;
};

// Takes a factor of `size` out of one dimension, and puts it into another.
Instruction* MoveFactor(Builder& b, Instruction* x, int64_t size, Digit from, Digit to) {
  if (size == 1) return x;
  Dims dims = x->shape().dims();
  dims[from.dimension] /= size;
  Dims parts;
  int64_t factor = 0;
  for (int64_t i = 0; i < std::ssize(dims); ++i) {
    if (i == from.dimension) {
      factor = std::ssize(parts) + 1;
      parts.insert(parts.end(), {from.outer, size, dims[i] / from.outer});
    } else if (i == to.dimension) {
      parts.insert(parts.end(), {to.outer, dims[i] / to.outer});
    } else {
      parts.push_back(dims[i]);
    }
  }
  Dims order = OtherDims(std::ssize(parts), {factor});
  order.insert(order.begin() + to.dimension + (from.dimension < to.dimension ? 2 : 1), factor);
  dims[to.dimension] *= size;
  return b.Reshape(b.Transpose(b.Reshape(x, parts), order), dims);
}

Instruction* Reverse(Builder& b, Instruction* x, Dims dimensions) {
  if (dimensions.empty()) return x;
  std::ranges::sort(dimensions);
  return b.Op(Opcode::kReverse, x->shape(), {x}, DimensionsAttrs{std::move(dimensions)});
}

// Reverses the kernel instead of the window. Also sets to 1 each stride or dilation along an axis
// of one element, where it has no effect.
Instruction* Unreverse(Builder& b, Parts parts) {
  const Window original = parts.attrs.window;
  Dims reversed;
  for (size_t i = 0; i < original.size(); ++i) {
    WindowDimension& window = parts.attrs.window[i];
    if (std::exchange(window.reversed, false)) reversed.push_back(parts.attrs.kernel_spatial[i]);
    if (parts.positions[i] == 1) window.stride = 1;
    if (window.size == 1) window.window_dilation = 1;
    if (parts.inputs(i) == 1) window.base_dilation = 1;
  }
  if (parts.attrs.window == original) return nullptr;
  parts.kernel = Reverse(b, parts.kernel, reversed);
  return parts.Build(b);
}

// The two kinds of groups differ only in which axis of the input holds them.
Instruction* Regroup(Builder& b, Parts parts, bool by_batch) {
  ConvolutionAttrs& attrs = parts.attrs;
  const int64_t groups = by_batch ? attrs.feature_group_count : attrs.batch_group_count;
  if (groups == 1) return nullptr;
  const Digit features = {attrs.input_feature};
  const Digit images = {attrs.input_batch};
  parts.input = MoveFactor(b, parts.input, groups, by_batch ? features : images,
                           by_batch ? images : features);
  std::swap(attrs.feature_group_count, attrs.batch_group_count);
  return parts.Build(b);
}

Instruction* AsDot(Builder& b, const Parts& parts) {
  const ConvolutionAttrs& attrs = parts.attrs;
  if (parts.groups() > 1) return nullptr;
  DotAttrs dot = {{},
                  {attrs.input_feature},
                  {},
                  {attrs.kernel_input_feature},
                  attrs.lhs_precision,
                  attrs.rhs_precision};
  Dims places(parts.input->shape().rank(), -1);  // Of the input's dimensions, in the result.
  places[attrs.input_batch] = attrs.output_batch;
  for (size_t i = 0; i < attrs.window.size(); ++i) {
    const WindowDimension& window = attrs.window[i];
    if (window != WindowDimension{.size = window.size}) return nullptr;
    if (window.size == 1) {
      places[attrs.input_spatial[i]] = attrs.output_spatial[i];
    } else if (window.size == parts.inputs(i)) {
      dot.lhs_contracting.push_back(attrs.input_spatial[i]);
      dot.rhs_contracting.push_back(attrs.kernel_spatial[i]);
    } else {
      return nullptr;
    }
  }
  // The product is reshaped to the dimensions in `order`, of which the summed ones have size 1.
  const Dims lhs_free = OtherDims(std::ssize(places), dot.lhs_contracting);
  const Dims rhs_free = OtherDims(std::ssize(places), dot.rhs_contracting);
  Dims order = Joined(Permute(places, lhs_free), {attrs.output_feature});
  order = Joined(order, OtherDims(std::ssize(places), order));
  const Dims lhs_dims = Permute(parts.input->shape().dims(), lhs_free);
  const Dims rhs_dims = Permute(parts.kernel->shape().dims(), rhs_free);
  Dims dims = Joined(lhs_dims, {Product(rhs_dims)});
  dims.resize(order.size(), 1);
  Instruction* product = b.Op(Opcode::kDot, Shape(parts.type, Joined(lhs_dims, rhs_dims)),
                              {parts.input, parts.kernel}, std::move(dot));
  return b.Transpose(b.Reshape(product, dims), InversePermutation(order));
}

// The dilated input becomes a dilated window, which slides the other way over the kernel.
Instruction* ExchangeOperands(Builder& b, Parts parts) {
  ConvolutionAttrs& attrs = parts.attrs;
  for (size_t i = 0; i < attrs.window.size(); ++i) {
    WindowDimension& window = attrs.window[i];
    if (window.window_dilation != 1) return nullptr;
    window.pad_low = (parts.positions[i] - 1) * window.stride - window.pad_low;
    std::swap(window.base_dilation, window.window_dilation);
  }
  std::swap(parts.input, parts.kernel);
  std::swap(attrs.input_batch, attrs.kernel_output_feature);
  std::swap(attrs.input_feature, attrs.kernel_input_feature);
  std::swap(attrs.input_spatial, attrs.kernel_spatial);
  std::swap(attrs.output_batch, attrs.output_feature);
  std::swap(attrs.lhs_precision, attrs.rhs_precision);
  Instruction* result =
      MoveFactor(b, parts.Build(b), parts.groups(), {attrs.output_feature}, {attrs.output_batch});
  return Reverse(b, result, attrs.output_spatial);
}

// Consecutive phases that read the same inputs.
using PhaseRun = std::vector<Phase>;

bool ReadsAlike(const Phase& a, const Phase& b) {
  return a.taps == b.taps && a.first_input == b.first_input;
}

// The results of a run, each phase a position within those of its round.
Instruction* ConvolveRun(Builder& b, Parts parts, size_t axis, const PhaseRun& run,
                         const Shape& shape) {
  if (run[0].taps == 0) return b.Zeros(shape);
  ConvolutionAttrs& attrs = parts.attrs;
  const ConvolutionPhases phases(attrs.window[axis]);
  const int64_t count = std::ssize(run);
  Literal taps(Shape(ElementType::kS64, {count * run[0].taps}));
  for (int64_t i = 0; i < count * run[0].taps; ++i) {
    taps.SetInteger(i, run[i / run[0].taps].first_tap + i % run[0].taps * phases.tap_step());
  }
  const int64_t along = attrs.kernel_spatial[axis];
  Dims slice = parts.kernel->shape().dims();
  slice[along] = 1;
  Dims dims = slice;
  dims[along] = count * run[0].taps;
  Instruction* gathered = b.Op(Opcode::kGather, parts.kernel->shape().WithDims(dims),
                               {parts.kernel, b.Constant(std::move(taps))},
                               GatherAttrs{.offset_dims = OtherDims(std::ssize(dims), {along}),
                                           .collapsed_slice_dims = {along},
                                           .start_index_map = {along},
                                           .index_vector_dim = 1,
                                           .slice_sizes = slice});
  parts.kernel =
      MoveFactor(b, gathered, count, {along}, {attrs.kernel_output_feature, parts.groups()});
  attrs.window[axis] = {.stride = phases.stride(),
                        .pad_low = -run[0].first_input,
                        .window_dilation = phases.dilation()};
  return b.Reshape(MoveFactor(b, parts.Build(b), count, {attrs.output_feature, parts.groups()},
                              {attrs.output_spatial[axis], parts.positions[axis]}),
                   shape.dims());
}

// Builds the halves that `narrow` makes of `size`.
Instructions Halves(Builder& b, const Parts& whole, int64_t size,
                    absl::FunctionRef<void(Parts&, int64_t begin, int64_t end)> narrow) {
  Instructions halves;
  for (const auto& [begin, end] : {std::pair<int64_t, int64_t>(0, size / 2), {size / 2, size}}) {
    Parts half = whole;
    narrow(half, begin, end);
    halves.push_back(half.Build(b));
  }
  return halves;
}

Instruction* HalveSum(Builder& b, const Parts& parts) {
  const ConvolutionAttrs& attrs = parts.attrs;
  const int64_t images = parts.input->shape().dim(attrs.input_feature);
  const auto window = std::ranges::find_if(attrs.window, [](auto& it) { return it.size > 1; });
  const size_t axis = window - attrs.window.begin();
  if (images == 1 && window == attrs.window.end()) return nullptr;
  const Instructions halves = Halves(
      b, parts, images > 1 ? images : window->size, [&](Parts& half, int64_t begin, int64_t end) {
        if (images > 1) {
          half.input = b.SliceInDim(half.input, attrs.input_feature, begin, end);
          half.kernel = b.SliceInDim(half.kernel, attrs.kernel_input_feature, begin, end);
        } else {
          half.kernel = b.SliceInDim(half.kernel, attrs.kernel_spatial[axis], begin, end);
          half.attrs.window[axis].pad_low -= begin * window->window_dilation;
        }
      });
  return b.Binary(Opcode::kAdd, halves[0], halves[1]);
}

Instruction* HalveResult(Builder& b, const Parts& parts) {
  const ConvolutionAttrs& attrs = parts.attrs;
  const int64_t images = parts.input->shape().dim(attrs.input_batch);
  const auto* found = std::ranges::find_if(parts.positions, [](int64_t it) { return it > 1; });
  const size_t axis = found - parts.positions.begin();
  if (images == 1 && found == parts.positions.end()) return nullptr;
  const Instructions halves =
      Halves(b, parts, images > 1 ? images : *found, [&](Parts& half, int64_t begin, int64_t end) {
        if (images > 1) {
          half.input = b.SliceInDim(half.input, attrs.input_batch, begin, end);
        } else {
          half.positions[axis] = end - begin;
          half.attrs.window[axis].pad_low -= begin * attrs.window[axis].stride;
        }
      });
  return b.Concatenate(halves, images > 1 ? attrs.output_batch : attrs.output_spatial[axis]);
}

}  // namespace

Instruction* BuildConvolution(Builder& b, Instruction* input, Instruction* kernel,
                              ConvolutionAttrs attrs, DimSpan positions, ElementType type) {
  Dims dims(input->shape().rank());
  dims[attrs.output_batch] = input->shape().dim(attrs.input_batch) / attrs.batch_group_count;
  dims[attrs.output_feature] = kernel->shape().dim(attrs.kernel_output_feature);
  for (size_t i = 0; i < positions.size(); ++i) {
    WindowDimension& window = attrs.window[i];
    window.size = kernel->shape().dim(attrs.kernel_spatial[i]);
    window.pad_high = Reach(window, positions[i]) -
                      (input->shape().dim(attrs.input_spatial[i]) - 1) * window.base_dilation;
    dims[attrs.output_spatial[i]] = positions[i];
  }
  return b.Op(Opcode::kConvolution, Shape(type, dims), {input, kernel}, std::move(attrs));
}

Dims OutputPositions(const Instruction& convolution) {
  return Permute(convolution.shape().dims(), convolution.attrs<ConvolutionAttrs>().output_spatial);
}

bool HasDilatedInput(const Instruction& convolution) {
  return std::ranges::any_of(convolution.attrs<ConvolutionAttrs>().window,
                             [](const WindowDimension& it) { return it.base_dilation > 1; });
}

// Autodiff exchanges the input's labels. That decides, unless the sizes clearly say otherwise.
bool IsKernelGradient(const Instruction& convolution) {
  constexpr int64_t kClearRatio = 16;
  const auto& attrs = convolution.attrs<ConvolutionAttrs>();
  const int64_t taps =
      Product(Permute(convolution.operand(1)->shape().dims(), attrs.kernel_spatial));
  const int64_t positions = Product(OutputPositions(convolution));
  return attrs.input_feature < attrs.input_batch ? taps > positions / kClearRatio
                                                 : taps / kClearRatio > positions;
}

Instruction* NormalizeConvolution(const Instruction& convolution) {
  Builder b(&convolution);
  const Parts parts(convolution);
  const bool is_kernel_gradient = IsKernelGradient(convolution);
  if (Instruction* result = Unreverse(b, parts)) return result;
  if (Instruction* result = Regroup(b, parts, is_kernel_gradient)) return result;
  if (is_kernel_gradient && HasDilatedInput(convolution)) return ExchangeOperands(b, parts);
  return AsDot(b, parts);
}

Instruction* CropInput(const Instruction& convolution) {
  Builder b(&convolution);
  Parts parts(convolution);
  const bool is_kernel_gradient = IsKernelGradient(convolution);
  for (size_t i = 0; i < parts.positions.size(); ++i) {
    WindowDimension& window = parts.attrs.window[i];
    const int64_t reach = Reach(window, parts.positions[i]);
    const int64_t begin = CeilDiv(std::max<int64_t>(-window.pad_low, 0), window.base_dilation);
    const int64_t end = reach < 0 ? 0 : reach / window.base_dilation + 1;
    if (begin >= std::min(end, parts.inputs(i))) return b.Zeros(convolution.shape());
    // Less than a stride is left over from an ordinary convolution, and is not worth a copy.
    const int64_t stride = is_kernel_gradient ? window.window_dilation : window.stride;
    if (begin == 0 && parts.inputs(i) - end < stride) continue;
    parts.input = b.SliceInDim(parts.input, parts.attrs.input_spatial[i], begin,
                               std::min(end, parts.inputs(i)));
    window.pad_low += begin * window.base_dilation;
  }
  return parts.input == convolution.operand(0) ? nullptr : parts.Build(b);
}

Instruction* SplitPhases(const Instruction& convolution) {
  Parts parts(convolution);
  const Window& window = parts.attrs.window;
  const size_t axis =
      std::ranges::find_if(window, [](auto& it) { return it.base_dilation > 1; }) - window.begin();
  if (axis == window.size()) return nullptr;
  const ConvolutionPhases phases(window[axis]);
  const int64_t positions = parts.positions[axis];
  const int64_t period = std::min(phases.period(), positions);

  // A round of phases that starts a little early does not cut a run in two.
  int64_t first = 0;
  while (period < positions && first > 1 - period &&
         ReadsAlike(phases.At(first - 1), phases.At(first))) {
    --first;
  }
  std::vector<PhaseRun> runs;
  for (int64_t output = first; output < first + period; ++output) {
    const Phase phase = phases.At(output);
    if (runs.empty() || !ReadsAlike(runs.back()[0], phase)) runs.emplace_back();
    runs.back().push_back(phase);
  }

  Builder b(&convolution);
  const int64_t along = parts.attrs.output_spatial[axis];
  const int64_t rounds = parts.positions[axis] = CeilDiv(positions - first, period);
  Dims dims = convolution.shape().dims();
  dims[along] = rounds;
  Instructions results;
  for (const PhaseRun& run : runs) {
    Dims run_dims = dims;
    run_dims.insert(run_dims.begin() + along + 1, std::ssize(run));
    results.push_back(ConvolveRun(b, parts, axis, run, Shape(parts.type, run_dims)));
  }
  dims[along] = rounds * period;
  Instruction* all = results.size() == 1 ? results[0] : b.Concatenate(results, along + 1);
  return b.SliceInDim(b.Reshape(all, dims), along, -first, positions - first);
}

Instruction* HalveConvolution(const Instruction& convolution) {
  Builder b(&convolution);
  const Parts parts(convolution);
  return IsKernelGradient(convolution) ? HalveSum(b, parts) : HalveResult(b, parts);
}

absl::StatusOr<bool> NormalizeConvolutions(Module& module) {
  bool changed = false;
  // The input's choice of library calls was for another target.
  for (const Computation* computation : module.ControlFlowComputations()) {
    for (Instruction* step : computation->instructions()) {
      if (!IsLibraryConvolution(*step)) continue;
      step->EraseFrontendAttribute(kLibraryConvolution);
      changed = true;
    }
  }
  while (RewriteSteps(module, Opcode::kConvolution, NormalizeConvolution)) changed = true;
  return changed;
}

}  // namespace ferry
