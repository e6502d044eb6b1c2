#include "ferry/codegen/emitters/inner_loops.h"

#include "ferry/codegen/emitters/data_movement.h"
#include "ferry/codegen/scalar/elementwise.h"
#include "ferry/passes/analysis/geometry.h"
#include "ferry/passes/analysis/kernels/library_types.h"

namespace ferry {
namespace {

using Visit = absl::FunctionRef<Elements(const Coordinates& at, ElementSpan carried)>;

// A nest of loops over `dims`, inside those that have given `outer`.
Elements FoldOver(Evaluator& evaluator, DimSpan dims, ElementSpan initial, Visit visit,
                  const Coordinates& outer = {}) {
  if (outer.size() == dims.size()) return visit(outer, initial);
  return evaluator.Fold(dims[outer.size()], initial, [&](const Index& i, ElementSpan carried) {
    Coordinates at = outer;
    at.push_back(i);
    return FoldOver(evaluator, dims, carried, visit, at);
  });
}

// Sets the coordinates `dims` from the start of `values`.
void Place(Coordinates& at, DimSpan dims, absl::Span<const Index> values) {
  for (size_t i = 0; i < dims.size(); ++i) at[dims[i]] = values[i];
}

Dims SizesOf(const Window& window) {
  Dims sizes;
  for (const WindowDimension& dim : window) sizes.push_back(dim.size);
  return sizes;
}

// The input element under `tap` of the window for `output`.
DilatedElement UnderWindow(Evaluator& evaluator, const WindowDimension& window, const Index& output,
                           const Index& tap, int64_t size) {
  const Index place = output * window.stride + tap * window.window_dilation - window.pad_low;
  return Undilate(evaluator.space(), place, size, window.base_dilation);
}

// The arrays of a reduce or reduce-window, or else its initial values.
Elements HalfOfOperands(Evaluator& evaluator, const Instruction& reduce, bool initial,
                        const Coordinates& at = {}) {
  const int64_t count = reduce.operand_count() / 2;
  Elements elements;
  for (int64_t i = 0; i < count; ++i) {
    elements.push_back(evaluator.OperandAt(reduce, initial ? count + i : i, at));
  }
  return elements;
}

Elements EmitReduce(Evaluator& evaluator, const Instruction& reduce, const Coordinates& output,
                    int64_t lanes) {
  const Shape& source = reduce.operand(0)->shape();
  const Dims kept = OtherDims(source.rank(), reduce.dimensions());
  const Dims reduced = OtherDims(source.rank(), kept);
  Coordinates at(source.rank());
  Place(at, kept, output);
  return FoldOver(evaluator, Permute(source.dims(), reduced),
                  Splat(HalfOfOperands(evaluator, reduce, /*initial=*/true), lanes),
                  [&](const Coordinates& inner, ElementSpan so_far) {
                    Place(at, reduced, inner);
                    const Elements next = HalfOfOperands(evaluator, reduce, /*initial=*/false, at);
                    return EmitReducer(reduce, so_far, next);
                  });
}

Elements EmitReduceWindow(Evaluator& evaluator, const Instruction& reduce,
                          const Coordinates& output, int64_t lanes) {
  const Window& window = reduce.attrs<WindowAttrs>().window;
  const auto visit = [&](const Coordinates& tap, ElementSpan so_far) {
    Coordinates at;
    Value exists = evaluator.builder().Bool(true);
    for (size_t i = 0; i < window.size(); ++i) {
      const DilatedElement element =
          UnderWindow(evaluator, window[i], output[i], tap[i], reduce.operand(0)->shape().dim(i));
      at.push_back(element.coordinate);
      exists = exists & element.exists;
    }
    const Elements next = HalfOfOperands(evaluator, reduce, /*initial=*/false, at);
    return Select(exists, EmitReducer(reduce, so_far, next), so_far);
  };
  return FoldOver(evaluator, SizesOf(window),
                  Splat(HalfOfOperands(evaluator, reduce, /*initial=*/true), lanes), visit);
}

Element SumOver(Evaluator& evaluator, DimSpan dims, ElementType type, int64_t lanes, Visit visit) {
  const Element zero = ZeroElement(evaluator.builder(), WidenedType(type), lanes);
  return Convert(FoldOver(evaluator, dims, {zero}, visit)[0], type);
}

Element EmitDot(Evaluator& evaluator, const Instruction& dot, const Coordinates& output,
                int64_t lanes) {
  const auto& attrs = dot.attrs<DotAttrs>();
  absl::Span<const Index> free = absl::MakeConstSpan(output).subspan(attrs.lhs_batch.size());
  const auto place_output = [&](int64_t operand, Dims bound, const Dims& contracting) {
    Coordinates at(dot.operand(operand)->shape().rank());
    Place(at, bound, output);
    bound.insert(bound.end(), contracting.begin(), contracting.end());
    const Dims free_dims = OtherDims(std::ssize(at), bound);
    Place(at, free_dims, free);
    free.remove_prefix(free_dims.size());
    return at;
  };
  Coordinates lhs = place_output(0, attrs.lhs_batch, attrs.lhs_contracting);
  Coordinates rhs = place_output(1, attrs.rhs_batch, attrs.rhs_contracting);
  return SumOver(evaluator, Permute(dot.operand(0)->shape().dims(), attrs.lhs_contracting),
                 dot.shape().type(), lanes,
                 [&](const Coordinates& inner, ElementSpan sum) -> Elements {
                   Place(lhs, attrs.lhs_contracting, inner);
                   Place(rhs, attrs.rhs_contracting, inner);
                   const Element left = evaluator.OperandAt(dot, 0, lhs);
                   return {MultiplyAdd(left, evaluator.OperandAt(dot, 1, rhs), sum[0])};
                 });
}

Element EmitConvolution(Evaluator& evaluator, const Instruction& convolution,
                        const Coordinates& output, int64_t lanes) {
  const auto& attrs = convolution.attrs<ConvolutionAttrs>();
  const Shape& shape = convolution.shape();
  const Shape& input_shape = convolution.operand(0)->shape();
  const Index& feature = output[attrs.output_feature];
  const auto group_among = [&](int64_t groups) {
    return groups == 1 ? 0 : feature / (shape.dim(attrs.output_feature) / groups);
  };
  Coordinates input(shape.rank());
  Coordinates kernel(shape.rank());
  input[attrs.input_batch] = group_among(attrs.batch_group_count) * shape.dim(attrs.output_batch) +
                             output[attrs.output_batch];
  kernel[attrs.kernel_output_feature] = feature;

  Dims taps = SizesOf(attrs.window);
  taps.push_back(convolution.operand(1)->shape().dim(attrs.kernel_input_feature));
  const auto visit = [&](const Coordinates& tap, ElementSpan sum) -> Elements {
    Value exists = evaluator.builder().Bool(true);
    for (size_t i = 0; i < attrs.window.size(); ++i) {
      const WindowDimension& window = attrs.window[i];
      const DilatedElement element = UnderWindow(evaluator, window, output[attrs.output_spatial[i]],
                                                 tap[i], input_shape.dim(attrs.input_spatial[i]));
      input[attrs.input_spatial[i]] = element.coordinate;
      exists = exists & element.exists;
      kernel[attrs.kernel_spatial[i]] = window.reversed ? Index(window.size - 1) - tap[i] : tap[i];
    }
    input[attrs.input_feature] = group_among(attrs.feature_group_count) * taps.back() + tap.back();
    kernel[attrs.kernel_input_feature] = tap.back();
    const Element left = evaluator.OperandAt(convolution, 0, input);
    const Element right = evaluator.OperandAt(convolution, 1, kernel);
    return {Select(exists, MultiplyAdd(left, right, sum[0]), sum[0])};
  };
  return SumOver(evaluator, taps, shape.type(), lanes, visit);
}

}  // namespace

Elements EmitInnerLoop(Evaluator& evaluator, const Instruction& instruction,
                       const Index& position) {
  const Coordinates output = Delinearize(position, ArrayShape(instruction).dims());
  switch (instruction.opcode()) {
    case Opcode::kReduce:
      return EmitReduce(evaluator, instruction, output, position.lanes());
    case Opcode::kReduceWindow:
      return EmitReduceWindow(evaluator, instruction, output, position.lanes());
    case Opcode::kDot:
      return {EmitDot(evaluator, instruction, output, position.lanes())};
    default:
      return {EmitConvolution(evaluator, instruction, output, position.lanes())};
  }
}

Element MultiplyAdd(const Element& lhs, const Element& rhs, const Element& sum) {
  const Element a = Convert(lhs, sum.type);
  const Element b = Convert(rhs, sum.type);
  if (sum.type == ElementType::kPred) return {sum.type, sum.value | (a.value & b.value)};
  if (!IsComplex(sum.type)) return {sum.type, sum.value + a.value * b.value};
  return {sum.type, sum.value + (a.value * b.value - a.imaginary * b.imaginary),
          sum.imaginary + (a.value * b.imaginary + a.imaginary * b.value)};
}

Elements EmitReducer(const Instruction& reduce, ElementSpan so_far, ElementSpan next) {
  Elements arguments(so_far.begin(), so_far.end());
  arguments.insert(arguments.end(), next.begin(), next.end());
  return EmitCall(*reduce.callee(), arguments);
}

}  // namespace ferry
