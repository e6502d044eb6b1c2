#include "ferry/codegen/emitters/masking.h"

#include <algorithm>

#include "ferry/codegen/emitters/data_movement.h"
#include "ferry/passes/analysis/geometry.h"

namespace ferry {
namespace {

constexpr int kMaxDepth = 8;  // Of the expressions looked into.

// The value of an s32 that is made of iotas and constants, if it is sure not to wrap.
std::optional<Index> AsIndex(const Instruction& value, const Index& position, int depth) {
  if (depth == 0 || value.shape().is_tuple() || value.shape().type() != ElementType::kS32) {
    return std::nullopt;
  }
  std::optional<Index> index;
  if (value.Is(Opcode::kConstant)) {
    index = value.literal().GetInteger(0);
  } else if (value.Is(Opcode::kIota)) {
    index = Delinearize(position, value.shape().dims())[value.attrs<IotaAttrs>().dimension];
  } else if (const std::optional<Index> source = StaticSource(value, position)) {
    index = AsIndex(*value.operand(0), *source, depth - 1);
  } else if (value.Is(Opcode::kAdd) || value.Is(Opcode::kSubtract)) {
    const std::optional<Index> a = AsIndex(*value.operand(0), position, depth - 1);
    const std::optional<Index> b = a ? AsIndex(*value.operand(1), position, depth - 1) : a;
    if (a && b) index = value.Is(Opcode::kAdd) ? *a + *b : *a - *b;
  }
  return index && IndexTypeFor(index->magnitude()) == Scalar::kI32 ? index : std::nullopt;
}

// A number that is at least 0 just where `mask` holds.
std::optional<Index> Margin(const Instruction& mask, const Index& position) {
  if (const std::optional<Index> source = StaticSource(mask, position)) {
    return Margin(*mask.operand(0), *source);
  }
  if (!mask.Is(Opcode::kCompare)) return std::nullopt;
  const std::optional<Index> a = AsIndex(*mask.operand(0), position, kMaxDepth);
  const std::optional<Index> b = AsIndex(*mask.operand(1), position, kMaxDepth);
  if (!a || !b) return std::nullopt;
  switch (mask.attrs<CompareAttrs>().direction) {
    case Comparison::kGe:
      return *a - *b;
    case Comparison::kGt:
      return *a - *b - 1;
    case Comparison::kLe:
      return *b - *a;
    case Comparison::kLt:
      return *b - *a - 1;
    default:
      return std::nullopt;
  }
}

bool IsSplat(const Instruction& value) {
  return value.Is(Opcode::kBroadcast) && ElementCount(*value.operand(0)) == 1;
}

// Whether `value` is elementwise arithmetic on arrays that nothing else in the kernel reads.
bool IsPrivateStream(const Instruction& value, int depth) {
  if (depth == 0 || value.users().size() != 1) return false;
  if (value.Is(Opcode::kParameter)) return true;
  bool streams = false;
  for (int64_t i = 0; i < value.operand_count(); ++i) {
    if (IsSplat(*value.operand(i))) continue;
    streams = PreservesPositions(value, i) && IsPrivateStream(*value.operand(i), depth - 1);
    if (!streams) break;
  }
  return streams;
}

}  // namespace

std::optional<Value> EmitCoordinateMask(IndexSpace& space, const Instruction& mask,
                                        const Index& position) {
  const std::optional<Index> margin = Margin(mask, position);
  const auto strided = margin ? margin->AsStrided() : std::nullopt;
  if (!strided) return std::nullopt;
  const Index& first = strided->first;
  const Index variable = first - first.constant();
  const Index threshold = variable - *margin;
  const Scalar type = IndexTypeFor(std::max(variable.magnitude(), threshold.magnitude()));
  return space.Emit(variable, type) >= space.Emit(threshold, type);
}

Index PositionOfBranch(Evaluator& evaluator, const Instruction& select, int64_t branch,
                       const Index& position) {
  // A CPU's prefetcher would fetch the skipped lines all the same.
  if (!evaluator.builder().target().uses_gpu_kernels()) return position;
  const int64_t lanes = position.lanes();
  const auto strided = position.AsStrided();
  if (!strided || strided->second != 1 || strided->first.Alignment(lanes) != lanes ||
      !PreservesPositions(select, 0) || !IsPrivateStream(*select.operand(branch), kMaxDepth)) {
    return position;
  }
  IndexSpace& space = evaluator.space();
  const std::optional<Value> mask = EmitCoordinateMask(space, *select.operand(0), position);
  if (!mask) return position;
  // Such a mask changes at most once along the lanes.
  const Value first = Extract(*mask, 0);
  const Value last = Extract(*mask, lanes - 1);
  const Value is_chosen = branch == 1 ? first | last : ~(first & last);
  const Index vector = strided->first / lanes;
  return space.Variable(Select(is_chosen, space.Emit(vector), 0), vector.max() + 1) * lanes +
         space.Lanes(lanes);
}

}  // namespace ferry
