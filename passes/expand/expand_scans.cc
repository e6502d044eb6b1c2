#include "ferry/passes/expand/expand_scans.h"

#include <optional>

#include "ferry/passes/expand/expansion.h"
#include "ferry/support/math.h"

namespace ferry {
namespace {

constexpr int64_t kBlock = 16;
constexpr int64_t kLongestDirectScan = 2 * kBlock;

struct Axis {
  int64_t dimension;
  bool backward;
};

Window CumulativeWindow(DimSpan dims, Axis axis) {
  Window window(dims.size());
  WindowDimension& along = window[axis.dimension];
  along.size = dims[axis.dimension];
  (axis.backward ? along.pad_high : along.pad_low) = along.size - 1;
  return window;
}

std::optional<Axis> LongScanAxis(const Instruction& op) {
  if (!op.Is(Opcode::kReduceWindow)) return std::nullopt;
  const Dims& dims = op.operand(0)->shape().dims();
  for (int64_t dimension = 0; dimension < dims.size(); ++dimension) {
    if (dims[dimension] <= kLongestDirectScan) continue;
    for (const Axis axis : {Axis{dimension, false}, Axis{dimension, true}}) {
      if (op.attrs<WindowAttrs>().window == CumulativeWindow(dims, axis)) return axis;
    }
  }
  return std::nullopt;
}

// Relies, as any reduction may, on the reducer being associative with the inits as its identity.
class Scanner {
 public:
  Scanner(Builder& builder, const Instruction& op, bool backward)
      : builder_(builder),
        reducer_(op.callee()),
        inits_(op.operands().begin() + op.operand_count() / 2, op.operands().end()),
        backward_(backward) {}

  // Scans each block, then the blocks' totals, and combines each block with what precedes it.
  Instructions Scan(Instructions arrays, int64_t dimension) {
    const Dims dims = arrays[0]->shape().dims();
    if (dims[dimension] <= kLongestDirectScan) return ScanDirectly(arrays, dimension);
    Dims padded = dims;
    padded[dimension] = RoundUp(dims[dimension], kBlock);
    Dims one_per_block = dims;
    one_per_block[dimension] = padded[dimension] / kBlock;
    Dims blocked = one_per_block;
    blocked.insert(blocked.begin() + dimension + 1, kBlock);

    arrays = Pad(arrays, dimension, 0, padded[dimension] - dims[dimension]);
    for (Instruction*& array : arrays) array = builder_.Reshape(array, blocked);
    const Instructions within = ScanDirectly(arrays, dimension + 1);

    Instructions carries;
    const int64_t end = backward_ ? 0 : kBlock - 1;
    for (Instruction* array : within) {
      carries.push_back(
          builder_.Reshape(builder_.SliceInDim(array, dimension + 1, end, end + 1), one_per_block));
    }
    const int64_t shift = backward_ ? -1 : 1;
    carries = Pad(Scan(carries, dimension), dimension, shift, -shift);
    for (Instruction*& carry : carries) {
      carry = builder_.Broadcast(carry, blocked, OtherDims(std::ssize(blocked), {dimension + 1}));
    }

    carries.insert(backward_ ? carries.begin() : carries.end(), within.begin(), within.end());
    Instructions results = ApplyToArrays(builder_, *reducer_, carries);
    for (Instruction*& result : results) {
      result = builder_.SliceInDim(builder_.Reshape(result, padded), dimension, 0, dims[dimension]);
    }
    return results;
  }

 private:
  Instructions ScanDirectly(Instructions operands, int64_t dimension) {
    const Dims& dims = operands[0]->shape().dims();
    const Shape shape = VariadicShape(operands, dims);
    operands.insert(operands.end(), inits_.begin(), inits_.end());
    return builder_.Leaves(builder_.Op(Opcode::kReduceWindow, shape, operands,
                                       WindowAttrs{CumulativeWindow(dims, {dimension, backward_})},
                                       {reducer_}));
  }

  Instructions Pad(Instructions arrays, int64_t dimension, int64_t low, int64_t high) {
    if (low == 0 && high == 0) return arrays;
    Dims dims = arrays[0]->shape().dims();
    const Dims zeros(dims.size(), 0);
    PadAttrs padding = {zeros, zeros, zeros};
    padding.low[dimension] = low;
    padding.high[dimension] = high;
    dims[dimension] += low + high;
    for (size_t i = 0; i < arrays.size(); ++i) {
      arrays[i] = builder_.Op(Opcode::kPad, arrays[i]->shape().WithDims(dims),
                              {arrays[i], inits_[i]}, padding);
    }
    return arrays;
  }

  Builder& builder_;
  Computation* reducer_;
  Instructions inits_;
  bool backward_;
};

Instruction* Expand(Builder& builder, Instruction& op) {
  const std::optional<Axis> axis = LongScanAxis(op);
  if (!axis) return nullptr;
  const Instructions arrays(op.operands().begin(), op.operands().begin() + op.operand_count() / 2);
  return builder.Nest(op.shape(),
                      Scanner(builder, op, axis->backward).Scan(arrays, axis->dimension));
}

}  // namespace

absl::StatusOr<bool> ExpandScans(Module& module) { return ExpandEach(module, Expand); }

}  // namespace ferry
