#include "ferry/passes/analysis/splits.h"

#include <algorithm>

#include "ferry/ir/computation.h"
#include "ferry/passes/analysis/dependencies.h"
#include "ferry/passes/analysis/geometry.h"
#include "ferry/passes/analysis/queries.h"
#include "ferry/passes/analysis/ragged_dots.h"
#include "ferry/support/math.h"

namespace ferry {
namespace {

constexpr int kDeepestGenerator = 3;

int64_t PositionOf(DimSpan dims, int64_t dim) {
  const auto* found = std::ranges::find(dims, dim);
  return found == dims.end() ? kNoAxis : found - dims.begin();
}

class SplitFinder {
 public:
  explicit SplitFinder(const Instruction& op) : op_(op), shape_(ArrayShape(op)) {}

  std::vector<Split> Find() && {
    switch (op_.opcode()) {
      case Opcode::kReduce:
        AddReduce();
        break;
      case Opcode::kDot:
        AddDot();
        break;
      case Opcode::kRaggedDot:
        splits_ = RaggedDotSplits(op_, HasPartialSums());
        break;
      case Opcode::kConvolution:
        AddConvolution();
        break;
      case Opcode::kGather:
        AddGather();
        break;
      case Opcode::kScatter:
        if (op_.operand_count() == 3) AddScatter();
        break;
      default:
        for (int64_t axis = 0; axis < shape_.rank(); ++axis) AddAlong(axis);
    }
    std::erase_if(splits_, [&](const Split& split) { return !CanBeDivided(split); });
    return std::move(splits_);
  }

 private:
  const Shape& operand(int64_t i) const { return ArrayShape(*op_.operand(i)); }

  bool CanBeDivided(const Split& split) const {
    return split.is_reduced() ? operand(0).dim(split.operand_axes[0]) > 1
                              : shape_.dim(split.result_axis) > 1;
  }

  Split& Add(int64_t result_axis, Dims operand_axes) {
    operand_axes.resize(op_.operand_count(), kNoAxis);
    return splits_.emplace_back(Split{result_axis, std::move(operand_axes)});
  }

  // The same axis of every operand that is not a scalar.
  Split& AddParallel(int64_t axis) {
    Dims axes;
    for (int64_t i = 0; i < op_.operand_count(); ++i) {
      axes.push_back(operand(i).rank() == 0 ? kNoAxis : axis);
    }
    return Add(axis, std::move(axes));
  }

  void AddAlong(int64_t axis) {
    if (op_.Is(Opcode::kIota)) {
      Add(axis, {});
    } else if (op_.Is(Opcode::kBroadcast)) {
      const int64_t source = PositionOf(op_.dimensions(), axis);
      Add(axis, {source != kNoAxis && operand(0).dim(source) > 1 ? source : kNoAxis});
    } else if (op_.Is(Opcode::kTranspose)) {
      Add(axis, {op_.dimensions()[axis]});
    } else if (op_.Is(Opcode::kReshape)) {
      AddReshape(axis);
    } else if (op_.Is(Opcode::kReduceWindow)) {
      AddReduceWindow(axis);
    } else if (LeavesAlone(axis)) {
      AddParallel(axis);
    }
  }

  bool LeavesAlone(int64_t axis) const {
    switch (op_.opcode()) {
      case Opcode::kSlice:
      case Opcode::kDynamicSlice:
        return operand(0).dim(axis) == shape_.dim(axis);
      case Opcode::kDynamicUpdateSlice:
        // A small update is cheaper in place than in tiles that copy all the rest.
        return operand(1).dim(axis) == shape_.dim(axis) &&
               2 * operand(1).element_count() > shape_.element_count();
      case Opcode::kPad: {
        const auto& pad = op_.attrs<PadAttrs>();
        return pad.low[axis] == 0 && pad.high[axis] == 0 && pad.interior[axis] == 0;
      }
      case Opcode::kConcatenate:
      case Opcode::kReverse:
        return !Contains(op_.dimensions(), axis);
      case Opcode::kSort:
        return op_.attrs<SortAttrs>().dimension != axis;
      case Opcode::kBitcastConvert:
        return axis < std::min(operand(0).rank(), shape_.rank());
      case Opcode::kGetTupleElement:
        return op_.operand(0)->Is(Opcode::kReduce) || op_.operand(0)->Is(Opcode::kSort);
      default:
        return op_.Has(kElementwise);
    }
  }

  // Two axes correspond if as many rows lie before each.
  void AddReshape(int64_t axis) {
    const int64_t rows = Product(DimSpan(shape_.dims()).first(axis));
    int64_t before = 1;
    for (int64_t source = 0; source < operand(0).rank(); before *= operand(0).dim(source++)) {
      if (before == rows && operand(0).dim(source) > 1) Add(axis, {source});
    }
  }

  // Unset unless the windows of successive tiles start a tile of the operand apart.
  static std::optional<Halo> HaloOf(const WindowDimension& window, int64_t from, int64_t to) {
    if (window.base_dilation != 1 || from != to * window.stride) return std::nullopt;
    const int64_t span = (window.size - 1) * window.window_dilation + 1;
    return Halo{window.pad_low, span - window.stride - window.pad_low};
  }

  void AddReduceWindow(int64_t axis) {
    if (op_.operand_count() != 2) return;
    const WindowDimension& window = op_.attrs<WindowAttrs>().window[axis];
    if (const auto halo = HaloOf(window, operand(0).dim(axis), shape_.dim(axis))) {
      AddParallel(axis).window = halo;
    }
  }

  void AddReduce() {
    const int64_t count = op_.operand_count() / 2;
    const Dims kept = OtherDims(operand(0).rank(), op_.dimensions());
    for (int64_t axis = 0; axis < kept.size(); ++axis) Add(axis, Dims(count, kept[axis]));
    const std::optional<Opcode> combiner = SimpleCombiner(*op_.callee());
    if (!combiner || IsComplex(shape_.type())) return;
    for (const int64_t axis : op_.dimensions()) Add(kNoAxis, {axis}).combiner = *combiner;
  }

  void AddDot() {
    const auto& dot = op_.attrs<DotAttrs>();
    int64_t axis = 0;
    for (size_t i = 0; i < dot.lhs_batch.size(); ++i) {
      Add(axis++, {dot.lhs_batch[i], dot.rhs_batch[i]});
    }
    for (const int64_t free :
         OtherDims(operand(0).rank(), Joined(dot.lhs_batch, dot.lhs_contracting))) {
      Add(axis++, {free, kNoAxis});
    }
    for (const int64_t free :
         OtherDims(operand(1).rank(), Joined(dot.rhs_batch, dot.rhs_contracting))) {
      Add(axis++, {kNoAxis, free});
    }
    for (size_t i = 0; HasPartialSums() && i < dot.lhs_contracting.size(); ++i) {
      Add(kNoAxis, {dot.lhs_contracting[i], dot.rhs_contracting[i]});
    }
  }

  bool HasPartialSums() const {
    const ElementType type = shape_.type();
    return (IsFloat(type) || IsInteger(type)) && IsFloat(operand(0).type()) == IsFloat(type) &&
           IsFloat(operand(1).type()) == IsFloat(type) &&
           ByteWidth(operand(0).type()) <= std::max(ByteWidth(type), 4) &&
           ByteWidth(operand(1).type()) <= std::max(ByteWidth(type), 4);
  }

  void AddConvolution() {
    const auto& conv = op_.attrs<ConvolutionAttrs>();
    if (conv.batch_group_count == 1) Add(conv.output_batch, {conv.input_batch});
    if (conv.batch_group_count == 1 && conv.feature_group_count == 1) {
      Add(conv.output_feature, {kNoAxis, conv.kernel_output_feature});
    }
    if (conv.feature_group_count == 1 && HasPartialSums()) {
      Add(kNoAxis, {conv.input_feature, conv.kernel_input_feature});
    }
    for (size_t i = 0; i < conv.window.size(); ++i) {
      const WindowDimension& window = conv.window[i];
      const int64_t from = operand(0).dim(conv.input_spatial[i]);
      const int64_t to = shape_.dim(conv.output_spatial[i]);
      if (const std::optional<Halo> halo = HaloOf(window, from, to)) {
        Add(conv.output_spatial[i], {conv.input_spatial[i]}).window = halo;
      } else if (window.stride == 1 && to == from * window.base_dilation) {
        // A transposed convolution, whose window slides over the dilated input.
        const int64_t after = (window.size - 1) * window.window_dilation - window.pad_low;
        Add(conv.output_spatial[i], {conv.input_spatial[i]}).window =
            Halo{std::max<int64_t>(window.pad_low, 0) / window.base_dilation,
                 CeilDiv(std::max<int64_t>(after, 0), window.base_dilation)};
      } else if (HasPartialSums() && window.base_dilation == 1 && !window.reversed &&
                 from == window.size * window.window_dilation) {
        // A kernel's gradient: the window is the image, and the result has a position for each tap.
        const int64_t reach = (to - 1) * window.stride + 1 - window.window_dilation;
        Add(kNoAxis, {conv.input_spatial[i], conv.kernel_spatial[i]}).window =
            Halo{window.pad_low, reach - window.pad_low};
      }
    }
  }

  void AddGather() {
    const auto& gather = op_.attrs<GatherAttrs>();
    const Dims rows = OtherDims(operand(1).rank(), {gather.index_vector_dim});
    const Dims batch = OtherDims(shape_.rank(), gather.offset_dims);
    for (size_t i = 0; i < batch.size(); ++i) {
      const int64_t pair = PositionOf(gather.start_indices_batching_dims, rows[i]);
      Add(batch[i], {pair == kNoAxis ? kNoAxis : gather.operand_batching_dims[pair], rows[i]});
    }
    const Dims sliced = OtherDims(
        operand(0).rank(), Joined(gather.collapsed_slice_dims, gather.operand_batching_dims));
    for (size_t i = 0; i < sliced.size(); ++i) {
      if (gather.slice_sizes[sliced[i]] == operand(0).dim(sliced[i])) {
        Add(gather.offset_dims[i], {sliced[i]});
      }
    }
  }

  void AddScatter() {
    const auto& scatter = op_.attrs<ScatterAttrs>();
    const Dims rows = OtherDims(operand(1).rank(), {scatter.index_vector_dim});
    const Dims batch = OtherDims(operand(2).rank(), scatter.update_window_dims);
    for (size_t i = 0; i < scatter.input_batching_dims.size(); ++i) {
      const int64_t axis = scatter.input_batching_dims[i];
      const int64_t row = scatter.scatter_indices_batching_dims[i];
      Add(axis, {axis, row, batch[PositionOf(rows, row)]});
    }
    const Dims windowed =
        OtherDims(shape_.rank(), Joined(scatter.inserted_window_dims, scatter.input_batching_dims));
    for (size_t i = 0; i < windowed.size(); ++i) {
      const int64_t update_axis = scatter.update_window_dims[i];
      if (operand(2).dim(update_axis) == shape_.dim(windowed[i]) &&
          !Contains(scatter.scatter_dims_to_operand_dims, windowed[i])) {
        Add(windowed[i], {windowed[i], kNoAxis, update_axis});
      }
    }
  }

  const Instruction& op_;
  const Shape& shape_;
  std::vector<Split> splits_;
};

bool IsGenerator(const Instruction& value, int depth) {
  if (value.Is(Opcode::kBroadcast) || value.Is(Opcode::kIota)) return IsOnDevice(value);
  return depth > 0 && value.Has(kElementwise) && !value.Has(kExpensive) &&
         std::ranges::all_of(value.operands(), [&](const Instruction* operand) {
           return IsGenerator(*operand, depth - 1);
         });
}

}  // namespace

bool IsGenerator(const Instruction& value) { return IsGenerator(value, kDeepestGenerator); }

std::vector<Split> SplitsOf(const Instruction& instruction) {
  const bool has_arrays = instruction.shape().is_array() || instruction.Is(Opcode::kReduce) ||
                          instruction.Is(Opcode::kSort);
  if (!has_arrays || !IsOnDevice(instruction) || ElementCount(instruction) == 0 ||
      HasControlEdges(instruction)) {
    return {};
  }
  return SplitFinder(instruction).Find();
}

bool IsHeavy(const Instruction& instruction) {
  return instruction.Is(Opcode::kDot) || instruction.Is(Opcode::kConvolution) ||
         instruction.Is(Opcode::kRaggedDot) || instruction.Is(Opcode::kSort);
}

std::optional<Opcode> SimpleCombiner(const Computation& computation) {
  const Instruction& root = *computation.root();
  if (!root.Has(kCommutative) || computation.instruction_count() != 3 ||
      computation.parameters().size() != 2 || root.operand(0) == root.operand(1)) {
    return std::nullopt;
  }
  return root.opcode();
}

}  // namespace ferry
