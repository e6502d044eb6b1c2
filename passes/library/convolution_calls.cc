#include "ferry/passes/library/convolution_calls.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>

#include "ferry/ir/builder.h"
#include "ferry/ir/convolution.h"
#include "ferry/passes/expand/convolution_algebra.h"
#include "ferry/passes/library_probe.h"
#include "ferry/support/math.h"

namespace ferry {
namespace {

// Beyond this stride, or with a dilated window, cuDNN does not promise to skip inserted zeros.
constexpr int64_t kWidestTransposedStride = 2;
// Matrix units load features in pieces of this size.
constexpr int64_t kFeatureBytes = 16;
// Many of cuDNN's kernels index with 32 bits.
constexpr int64_t kMostDnnElements = (int64_t{1} << 31) - 1;
// Bounds the copies of operands that are widened for cuDNN.
constexpr int64_t kMostWidenedElements = int64_t{1} << 27;
// The CPU's offsets within a window have 32 bits, and halving would not help cuDNN.
constexpr int64_t kMostKernelElements = int64_t{1} << 30;

// bf16 holds every 8-bit float. Unset for what the libraries do not compute in.
std::optional<ElementType> FactorType(const Instruction& convolution) {
  const ElementType lhs = convolution.operand(0)->shape().type();
  const ElementType rhs = convolution.operand(1)->shape().type();
  for (const ElementType type : {lhs, rhs, convolution.shape().type()}) {
    if (!IsFloat(type) || type == ElementType::kF64) return std::nullopt;
  }
  const auto narrow = [](ElementType it) { return ByteWidth(it) == 1 ? ElementType::kBF16 : it; };
  return narrow(lhs) == narrow(rhs) ? narrow(lhs) : ElementType::kF32;
}

std::optional<ConvolutionKind> KindOf(const Instruction& convolution) {
  const auto& attrs = convolution.attrs<ConvolutionAttrs>();
  if (!HasDilatedInput(convolution)) {
    return IsKernelGradient(convolution) ? ConvolutionKind::kKernelGradient
                                         : ConvolutionKind::kForward;
  }
  const bool suits = std::ranges::all_of(attrs.window, [](const WindowDimension& window) {
    return window.base_dilation <= kWidestTransposedStride && window.window_dilation == 1;
  });
  if (!suits || IsKernelGradient(convolution)) return std::nullopt;
  return ConvolutionKind::kInputGradient;
}

// With one output feature a group, a generated loop wastes no lanes and fuses with its neighbours.
// Only a kernel's gradient has too few results for that, and the CPU's has enough if it has groups.
bool IsBetterAsLoop(const Instruction& convolution, const Target& target) {
  const auto& attrs = convolution.attrs<ConvolutionAttrs>();
  const int64_t groups = attrs.feature_group_count * attrs.batch_group_count;
  if (convolution.shape().dim(attrs.output_feature) > groups) return false;
  return !IsKernelGradient(convolution) || (groups > 1 && !target.uses_gpu_kernels());
}

Dims InputOrder(const ConvolutionAttrs& attrs) {
  return Joined({attrs.input_batch, attrs.input_feature}, attrs.input_spatial);
}

Dims KernelOrder(const ConvolutionAttrs& attrs) {
  return Joined({attrs.kernel_output_feature, attrs.kernel_input_feature}, attrs.kernel_spatial);
}

Dims OutputOrder(const ConvolutionAttrs& attrs) {
  return Joined({attrs.output_batch, attrs.output_feature}, attrs.output_spatial);
}

// The permutation that moves dimension `from[i]` to `to[i]`.
Dims Reordering(DimSpan from, DimSpan to) { return Permute(from, InversePermutation(to)); }

Instruction* Rearrange(Builder& b, Instruction* x, DimSpan from, DimSpan to) {
  return b.Transpose(x, Reordering(from, to));
}

Instruction* PadToMultiple(Builder& b, Instruction* x, DimSpan dimensions, int64_t multiple) {
  Dims dims = x->shape().dims();
  const Dims zeros(dims.size(), 0);
  PadAttrs padding = {zeros, zeros, zeros};
  for (const int64_t i : dimensions) {
    padding.high[i] = RoundUp(dims[i], multiple) - dims[i];
    dims[i] += padding.high[i];
  }
  if (padding.high == zeros) return x;
  return b.Op(Opcode::kPad, x->shape().WithDims(dims), {x, b.Integer(0, x->shape().type())},
              padding);
}

// cuDNN has hardly a kernel whose result is wider than its factors. TF32 holds those exactly.
bool NeedsWidening(const Instruction& convolution, ElementType type, const Target& target) {
  return target.uses_gpu_kernels() && type != ElementType::kF32 &&
         convolution.shape().type() != type;
}

// The simt target prepares calls as for cuDNN, so that the CPU tests them.
Instruction* BuildCall(Builder& b, const Instruction& convolution, ConvolutionKind kind,
                       ElementType type, const Target& target) {
  const auto& given = convolution.attrs<ConvolutionAttrs>();
  const bool is_cpu = !target.uses_gpu_kernels();
  ConvolutionAttrs attrs = WithLibraryLayout(given, kind, /*kernel_outputs_last=*/is_cpu);
  if (NeedsWidening(convolution, type, target)) {
    type = ElementType::kF32;
    attrs.lhs_precision = attrs.rhs_precision = Precision::kDefault;
  }
  Instruction* input = b.Convert(convolution.operand(0), type);
  Instruction* kernel = b.Convert(convolution.operand(1), type);
  if (kind == ConvolutionKind::kInputGradient) {
    Dims spatial = given.kernel_spatial;
    std::ranges::sort(spatial);
    kernel = b.Op(Opcode::kReverse, kernel->shape(), {kernel}, DimensionsAttrs{spatial});
    for (WindowDimension& window : attrs.window) window.reversed = true;
  }
  input = Rearrange(b, input, InputOrder(given), InputOrder(attrs));
  kernel = Rearrange(b, kernel, KernelOrder(given), KernelOrder(attrs));
  if (!is_cpu && attrs.feature_group_count * attrs.batch_group_count == 1) {
    const int64_t multiple = kFeatureBytes / ByteWidth(type);
    const int64_t last = input->shape().rank() - 1;
    input = PadToMultiple(b, input, {last}, multiple);
    kernel = PadToMultiple(
        b, kernel, kind == ConvolutionKind::kKernelGradient ? Dims{last} : Dims{0, last}, multiple);
  }
  return BuildConvolution(b, input, kernel, std::move(attrs), OutputPositions(convolution),
                          convolution.shape().type() == type ? type : ElementType::kF32);
}

// With uneven padding cuDNN has given wrong results, as if it had dropped the last windows. The
// excess of either side therefore becomes part of the input, or of its gradient. Null if there is
// none. Sets where the result of `call` begins in that of its replacement.
Instruction* WithEvenPadding(Builder& b, const Instruction& call,
                             const ConvolutionDescriptor& described, Dims& corner) {
  ConvolutionAttrs attrs = call.attrs<ConvolutionAttrs>();
  Instruction* input = call.operand(0);
  Dims positions = OutputPositions(call);
  Dims dims = input->shape().dims();
  const Dims zeros(dims.size(), 0);
  PadAttrs excess = {zeros, zeros, zeros};
  for (size_t i = 0; i < attrs.window.size(); ++i) {
    const ConvolutionAxis& axis = described.axes[described.axes.size() - attrs.window.size() + i];
    const int64_t before = std::max<int64_t>(axis.padding - axis.padding_after(), 0);
    const int64_t after = std::max<int64_t>(axis.padding_after() - axis.padding, 0);
    if (described.kind == ConvolutionKind::kInputGradient) {
      attrs.window[i].pad_low += before;
      positions[i] += before + after;
      corner[attrs.output_spatial[i]] = before;
    } else {
      attrs.window[i].pad_low -= before;
      dims[attrs.input_spatial[i]] += before + after;
      excess.low[attrs.input_spatial[i]] = before;
      excess.high[attrs.input_spatial[i]] = after;
    }
  }
  if (dims != input->shape().dims()) {
    input = b.Op(Opcode::kPad, input->shape().WithDims(dims),
                 {input, b.Integer(0, input->shape().type())}, excess);
  } else if (positions == OutputPositions(call)) {
    return nullptr;
  }
  return BuildConvolution(b, input, call.operand(1), std::move(attrs), positions,
                          call.shape().type());
}

bool IsAccepted(ConvolutionDescriptor call, const CompileOptions& options) {
  if (options.exact_f32) call.allow_tf32 = false;
  return options.library_probe == nullptr || options.library_probe->Accepts(call).ok();
}

}  // namespace

Instruction* AsLibraryCall(const Instruction& convolution, const CompileOptions& options) {
  const Target& target = options.target;
  const std::optional<ElementType> type = FactorType(convolution);
  const std::optional<ConvolutionKind> kind = KindOf(convolution);
  if (!options.use_dnn || target.kind == Target::Kind::kAmd || !type || !kind ||
      IsBetterAsLoop(convolution, target)) {
    return nullptr;
  }
  const bool widens = NeedsWidening(convolution, *type, target);
  if (widens && options.exact_f32) return nullptr;  // Patches still get the matrix units.
  const int64_t most_elements = widens ? kMostWidenedElements : kMostDnnElements;

  Builder b(&convolution);
  Instruction* call = BuildCall(b, convolution, *kind, *type, target);
  std::optional<ConvolutionDescriptor> described = DescribeConvolution(*call);
  Dims corner(call->shape().rank(), 0);
  if (described && target.uses_gpu_kernels()) {
    if (Instruction* even = WithEvenPadding(b, *call, *described, corner)) {
      call->parent()->RemoveIfDead(std::exchange(call, even));
      described = DescribeConvolution(*call);
    }
  }
  const bool is_possible =
      described && described->kernel_elements() <= std::min(most_elements, kMostKernelElements);
  const bool is_too_large = is_possible && target.uses_gpu_kernels() &&
                            std::ranges::max(described->ElementCounts()) > most_elements;
  if (!is_possible || is_too_large || !IsAccepted(*described, options)) {
    call->parent()->RemoveIfDead(call);
    return is_too_large ? HalveConvolution(convolution) : nullptr;
  }
  call->SetFrontendAttribute(kLibraryConvolution, "true");

  const Shape& shape = convolution.shape();
  const Dims order = Reordering(OutputOrder(call->attrs<ConvolutionAttrs>()),
                                OutputOrder(convolution.attrs<ConvolutionAttrs>()));
  Instruction* result = b.Transpose(call, order);
  if (result->shape().dims() != shape.dims()) {
    const Dims begin = Permute(corner, order);
    Dims end = shape.dims();
    std::ranges::transform(begin, end, end.begin(), std::plus());
    result = b.Slice(result, begin, end);
  }
  return b.Convert(result, shape.type());
}

}  // namespace ferry
