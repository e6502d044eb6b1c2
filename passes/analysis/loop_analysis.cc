#include "ferry/passes/analysis/loop_analysis.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ferry/ir/integer_ops.h"
#include "ferry/passes/analysis/progressions.h"
#include "ferry/passes/analysis/slices.h"

namespace ferry {
namespace {

// Index arithmetic is shallow. The bound keeps a query from walking a long chain of scalars.
constexpr int kMaxExpressionDepth = 32;

constexpr std::string_view kRingSizeAttribute = "ferry_ring_size";
constexpr int32_t kMaxRingSize = 8;

using Wide = __int128;

const Instruction* ElementOf(const Instruction* tuple, int64_t slot) {
  return tuple->Is(Opcode::kTuple) ? tuple->operand(slot) : nullptr;
}

const Instruction* SkipCopies(const Instruction* value) {
  while (value != nullptr && value->Is(Opcode::kCopy)) value = value->operand(0);
  return value;
}

class Evaluator {
 public:
  Evaluator() = default;
  Evaluator(const Instruction* loop, int64_t iteration) : loop_(loop), iteration_(iteration) {}

  std::optional<int64_t> Evaluate(const Instruction& value, int depth = 0) {
    if (!IsIntegerScalar(value.shape()) || depth > kMaxExpressionDepth) return std::nullopt;
    if (value.Is(Opcode::kConstant)) return value.literal().GetInteger(0);
    if (value.Is(Opcode::kCopy)) return Evaluate(*value.operand(0), depth + 1);
    if (const std::optional<int64_t> slot = StateSlot(value)) return EvaluateSlot(*slot);
    if (!IsIntegerOperation(value.opcode())) return std::nullopt;
    if (const auto found = known_.find(&value); found != known_.end()) return found->second;
    Dims operands;
    for (const Instruction* operand : value.operands()) {
      const std::optional<int64_t> known = Evaluate(*operand, depth + 1);
      if (!known) return std::nullopt;
      operands.push_back(*known);
    }
    return known_[&value] = EvaluateIntegerOperation(
               value.opcode(),
               value.Is(Opcode::kCompare) ? value.attrs<CompareAttrs>().direction : Comparison::kEq,
               value.operands().back()->shape().type(), value.shape().type(), operands);
  }

 private:
  std::optional<int64_t> EvaluateSlot(int64_t slot) const {
    if (loop_ == nullptr) return std::nullopt;
    const std::optional<LoopCounter> counter = CounterInSlot(*loop_, slot);
    if (!counter || (counter->step != 0 && iteration_ < 0)) return std::nullopt;
    const std::optional<int64_t> start = ConstantInteger(*counter->start);
    if (!start) return std::nullopt;
    return WrapTo(counter->start->shape().type(),
                  static_cast<int64_t>(*start + Wide{counter->step} * iteration_));
  }

  const Instruction* loop_ = nullptr;
  int64_t iteration_ = -1;  // Negative: only what is the same in every iteration.
  absl::flat_hash_map<const Instruction*, int64_t> known_;
};

Comparison Mirrored(Comparison comparison) {
  switch (comparison) {
    case Comparison::kLt:
      return Comparison::kGt;
    case Comparison::kLe:
      return Comparison::kGe;
    case Comparison::kGt:
      return Comparison::kLt;
    case Comparison::kGe:
      return Comparison::kLe;
    default:
      return comparison;
  }
}

Wide Widen(ElementType type, int64_t value) {
  return IsSigned(type) ? Wide{value} : Wide{static_cast<uint64_t>(value)};
}

// Iterations of `for (i = start; i <comparison> bound; i += step)`, if it ends without wrapping.
std::optional<int64_t> CountIterations(ElementType type, int64_t start, int64_t step,
                                       Comparison comparison, int64_t bound) {
  const auto holds = [&](int64_t counter) {
    return EvaluateIntegerOperation(Opcode::kCompare, comparison, type, ElementType::kPred,
                                    {counter, bound}) != 0;
  };
  if (!holds(start)) return 0;
  if (step == 0) return std::nullopt;
  const Wide whole_steps = (Widen(type, bound) - Widen(type, start)) / step;
  for (const Wide count : {whole_steps, whole_steps + 1}) {
    if (count <= 0 || count > std::numeric_limits<int64_t>::max()) continue;
    const Wide last = Widen(type, start) + count * step;
    const int64_t wrapped = WrapTo(type, static_cast<int64_t>(last));
    if (Widen(type, wrapped) == last && !holds(wrapped)) return static_cast<int64_t>(count);
  }
  return std::nullopt;
}

// The instructions of a body or condition that read `slot`. Unset if the state is used whole.
std::optional<Instructions> SlotReaders(const Computation& computation, int64_t slot) {
  Instructions readers;
  for (const Instruction* element : computation.parameter(0)->users()) {
    if (!element->Is(Opcode::kGetTupleElement)) return std::nullopt;
    if (element->tuple_index() != slot) continue;
    readers.insert(readers.end(), element->users().begin(), element->users().end());
  }
  return readers;
}

// Whether `update`, over the iterations, covers `dim` of its target.
bool CoversDimension(const Instruction& update, int64_t dim, const Instruction& loop,
                     int64_t trip_count) {
  const int64_t extent = update.shape().dim(dim);
  const int64_t size = BoxSizes(update)[dim];
  const Instruction& index = *StartOperands(update)[dim];
  if (const std::optional<Progression> ends = ProgressionOf(index, loop, trip_count)) {
    const auto [low, high] = std::minmax(ends->first, ends->last);
    if (low <= 0 && high >= extent - size && Wide{high} - low <= Wide{size} * (trip_count - 1)) {
      return true;
    }
  }
  if (trip_count > kMostVisitedIterations) return false;
  std::vector<int64_t> starts;
  for (int64_t iteration = 0; iteration < trip_count; ++iteration) {
    const std::optional<int64_t> start = IntegerInIteration(index, loop, iteration);
    if (!start) return false;
    starts.push_back(ClampStart(index.shape().type(), *start, extent - size));
  }
  std::ranges::sort(starts);
  int64_t covered = 0;
  for (const int64_t start : starts) {
    if (start > covered) return false;
    covered = start + size;
  }
  return covered == extent;
}

}  // namespace

bool IsIntegerScalar(const Shape& shape) {
  return shape.is_array() && shape.rank() == 0 &&
         (IsInteger(shape.type()) || shape.type() == ElementType::kPred);
}

std::optional<int64_t> StateSlot(const Instruction& value) {
  if (!value.Is(Opcode::kGetTupleElement) || !value.operand(0)->Is(Opcode::kParameter)) {
    return std::nullopt;
  }
  return value.tuple_index();
}

bool IsInvariantSlot(const Instruction& loop, int64_t slot) {
  const Instruction* root = loop.while_body()->root();
  const Instruction* next = ElementOf(root, slot);
  return root->Is(Opcode::kParameter) || (next != nullptr && StateSlot(*next) == slot);
}

std::optional<LoopCounter> CounterInSlot(const Instruction& loop, int64_t slot) {
  const Instruction* start = ElementOf(loop.operand(0), slot);
  if (start == nullptr || !IsIntegerScalar(start->shape())) return std::nullopt;
  if (IsInvariantSlot(loop, slot)) return LoopCounter{slot, start, 0};
  const Instruction* next = SkipCopies(ElementOf(loop.while_body()->root(), slot));
  if (next == nullptr || !IsInteger(next->shape().type()) ||
      !(next->Is(Opcode::kAdd) || next->Is(Opcode::kSubtract))) {
    return std::nullopt;
  }
  const Instruction* previous = next->operand(0);
  const Instruction* increment = next->operand(1);
  if (next->Is(Opcode::kAdd) && StateSlot(*previous) != slot) std::swap(previous, increment);
  const std::optional<int64_t> step = ConstantInteger(*increment);
  if (StateSlot(*previous) != slot || !step) return std::nullopt;
  return LoopCounter{slot, start,
                     next->Is(Opcode::kAdd) ? *step : static_cast<int64_t>(-Wide{*step})};
}

std::optional<int64_t> TripCount(const Instruction& loop) {
  const Instruction& test = *loop.while_condition()->root();
  Evaluator invariants(&loop, /*iteration=*/-1);
  if (invariants.Evaluate(test) == 0) return 0;
  if (!test.Is(Opcode::kCompare)) return std::nullopt;
  for (const int side : {0, 1}) {
    const std::optional<int64_t> slot = StateSlot(*test.operand(side));
    const std::optional<int64_t> bound = invariants.Evaluate(*test.operand(1 - side));
    const std::optional<LoopCounter> counter = slot ? CounterInSlot(loop, *slot) : std::nullopt;
    if (!counter || !bound) continue;
    const std::optional<int64_t> start = ConstantInteger(*counter->start);
    if (!start) continue;
    const Comparison comparison = test.attrs<CompareAttrs>().direction;
    return CountIterations(counter->start->shape().type(), *start, counter->step,
                           side == 0 ? comparison : Mirrored(comparison), *bound);
  }
  return std::nullopt;
}

std::optional<int64_t> ConstantInteger(const Instruction& value) {
  return Evaluator().Evaluate(value);
}

std::optional<int64_t> IntegerInIteration(const Instruction& value, const Instruction& loop,
                                          int64_t iteration) {
  return Evaluator(&loop, iteration).Evaluate(value);
}

bool OverwritesSlot(const Instruction& loop, int64_t slot) {
  const Instruction* update = ElementOf(loop.while_body()->root(), slot);
  if (update == nullptr || !update->Is(Opcode::kDynamicUpdateSlice) ||
      update->users().size() != 1 || StateSlot(*update->operand(0)) != slot ||
      StateSlot(*update->operand(1)) == slot ||
      std::ranges::count(loop.while_body()->root()->operands(), update) != 1) {
    return false;
  }
  const std::optional<Instructions> in_body = SlotReaders(*loop.while_body(), slot);
  const std::optional<Instructions> in_condition = SlotReaders(*loop.while_condition(), slot);
  if (!in_body || in_body->size() != 1 || !in_condition || !in_condition->empty()) return false;

  const std::optional<int64_t> trip_count = TripCount(loop);
  if (!trip_count || *trip_count == 0) return false;
  Dims partial;
  for (int64_t dim = 0; dim < update->shape().rank(); ++dim) {
    if (BoxSizes(*update)[dim] != update->shape().dim(dim)) partial.push_back(dim);
  }
  return partial.empty() ||
         (partial.size() == 1 && CoversDimension(*update, partial[0], loop, *trip_count));
}

int32_t RingSize(const Instruction& loop) {
  const std::string_view text = loop.FrontendAttribute(kRingSizeAttribute).value_or("");
  int32_t size = 1;
  std::from_chars(text.data(), text.data() + text.size(), size);
  return std::clamp(size, 1, kMaxRingSize);
}

void SetRingSize(Instruction& loop, int32_t size) {
  loop.EraseFrontendAttribute(kRingSizeAttribute);
  if (size > 1) loop.SetFrontendAttribute(kRingSizeAttribute, std::to_string(size));
}

}  // namespace ferry
