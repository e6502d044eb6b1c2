#include "ferry/passes/expand/expand_select_and_scatter.h"

#include <limits>

#include "ferry/passes/expand/expansion.h"
#include "ferry/passes/rewriting/formula.h"

namespace ferry {
namespace {

// The position of a window that has seen only padding. A scatter ignores it as out of bounds.
constexpr int64_t kNoPosition = -1;
constexpr int64_t kLargestUnrolledWindow = 16;

// Of two pairs of an element and its position, keeps the one that `op` selects.
Computation* Chooser(const Instruction& op, ElementType position_type) {
  Computation* chooser = op.module().AddComputation("choose");
  Builder builder(chooser, &op);
  const Shape element = Shape::Scalar(op.shape().type());
  const Term held(builder, builder.Parameter(element, "held"));
  const Term held_at(builder, builder.Parameter(Shape::Scalar(position_type), "held_at"));
  const Term rival(builder, builder.Parameter(element, "rival"));
  const Term rival_at(builder, builder.Parameter(Shape::Scalar(position_type), "rival_at"));
  const Term wins(builder, chooser->AddInlined(*op.callee(0), {held.value(), rival.value()}));
  const Term keep = (rival_at == kNoPosition) | ((held_at != kNoPosition) & wins);
  chooser->set_root(
      builder.Tuple({Select(keep, held, rival).value(), Select(keep, held_at, rival_at).value()}));
  return chooser;
}

// Whether the windows are small boxes that lie side by side from the first element on.
bool HasAdjacentWindows(const Instruction& op) {
  const Window& window = op.attrs<WindowAttrs>().window;
  int64_t size = 1;
  for (size_t i = 0; i < window.size(); ++i) {
    const WindowDimension& it = window[i];
    const int64_t count = op.operand(1)->shape().dim(i);
    const WindowDimension plain = {.size = it.size, .stride = it.size, .pad_high = it.pad_high};
    if (it != plain || count == 0 || count > op.shape().dim(i) / it.size) return false;
    size *= it.size;
  }
  return size <= kLargestUnrolledWindow;
}

// The number of the element that each window selects. `boxes` has two dimensions for each of the
// input's: which window, and where in it.
Instruction* SelectedTaps(Builder& b, const Instruction& op, Instruction* boxes, DimSpan sizes) {
  const Shape shape(ElementType::kS8, op.operand(1)->shape().dims());
  const auto element = [&](int64_t tap) {
    Dims starts(boxes->shape().rank(), 0);
    Dims limits = boxes->shape().dims();
    for (int64_t i = std::ssize(sizes) - 1; i >= 0; tap /= sizes[i--]) {
      starts[2 * i + 1] = tap % sizes[i];
      limits[2 * i + 1] = tap % sizes[i] + 1;
    }
    return b.Reshape(b.Slice(boxes, starts, limits), shape.dims());
  };
  Instruction* held = element(0);
  Instruction* selected = b.Splat(shape, 0);
  for (int64_t tap = 1; tap < Product(sizes); ++tap) {
    Instruction* rival = element(tap);
    Instruction* keep = ApplyToArrays(b, *op.callee(0), {held, rival})[0];
    held = b.Select(keep, held, rival);
    selected = b.Select(keep, selected, b.Splat(shape, tap));
  }
  return selected;
}

// Each element lies in one window at most, so it can look up whether that one selected it. Unlike
// a scatter, that fuses with its users and can run in tiles.
Instruction* ExpandAdjacent(Builder& b, const Instruction& op) {
  const Window& window = op.attrs<WindowAttrs>().window;
  const Dims& counts = op.operand(1)->shape().dims();
  const Dims zeros(counts.size(), 0);
  PadAttrs rest = {zeros, zeros, zeros};
  Dims sizes, covered, split, window_axes, tap_axes;
  for (size_t i = 0; i < window.size(); ++i) {
    sizes.push_back(window[i].size);
    covered.push_back(counts[i] * sizes[i]);
    rest.high[i] = op.shape().dim(i) - covered[i];
    split.insert(split.end(), {counts[i], sizes[i]});
    window_axes.push_back(2 * i);
    tap_axes.push_back(2 * i + 1);
  }
  Instruction* selected =
      SelectedTaps(b, op, b.Reshape(b.Slice(op.operand(0), zeros, covered), split), sizes);
  Instruction* taps = b.Reshape(b.Iota(selected->shape().WithDims({Product(sizes)}), 0), sizes);
  Instruction* is_selected = b.Compare(Comparison::kEq, b.Broadcast(selected, split, window_axes),
                                       b.Broadcast(taps, split, tap_axes));
  Instruction* init = op.operand(2);
  Instruction* updates =
      ApplyToArrays(b, *op.callee(1), {b.Broadcast(init, counts), op.operand(1)})[0];
  Instruction* result = b.Reshape(
      b.Select(is_selected, b.Broadcast(updates, split, window_axes), b.Broadcast(init, split)),
      covered);
  return rest.high == zeros ? result : b.Op(Opcode::kPad, op.shape(), {result, init}, rest);
}

Instruction* Expand(Builder& builder, Instruction& op) {
  if (!op.Is(Opcode::kSelectAndScatter)) return nullptr;
  if (HasAdjacentWindows(op)) return ExpandAdjacent(builder, op);
  Instruction* input = op.operand(0);
  Instruction* source = op.operand(1);
  Instruction* init = op.operand(2);
  const Dims& dims = op.shape().dims();
  const int64_t count = Product(dims);
  const ElementType position_type =
      count <= std::numeric_limits<int32_t>::max() ? ElementType::kS32 : ElementType::kS64;

  Instruction* positions = builder.Reshape(builder.Iota(Shape(position_type, {count}), 0), dims);
  Instruction* chosen =
      builder.Op(Opcode::kReduceWindow, VariadicShape({input, positions}, source->shape().dims()),
                 {input, positions, init, builder.Integer(kNoPosition, position_type)},
                 op.attributes(), {Chooser(op, position_type)});
  const ScatterAttrs by_element = {.inserted_window_dims = {0},
                                   .scatter_dims_to_operand_dims = {0},
                                   .index_vector_dim = source->shape().rank()};
  Instruction* target = builder.Broadcast(init, {count});
  return builder.Reshape(
      builder.Op(Opcode::kScatter, target->shape(),
                 {target, builder.GetTupleElement(chosen, 1), source}, by_element, {op.callee(1)}),
      dims);
}

}  // namespace

absl::StatusOr<bool> ExpandSelectAndScatter(Module& module) { return ExpandEach(module, Expand); }

}  // namespace ferry
