#include "ferry/passes/analysis/progressions.h"

#include <algorithm>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ferry/passes/analysis/loop_analysis.h"

namespace ferry {
namespace {

using Wide = __int128;

bool IsConstant(const Progression& values) { return values.first == values.last; }

// A linear function that is exact at both ends lies between them, and so cannot wrap on the way.
class ProgressionFinder {
 public:
  ProgressionFinder(const Instruction& loop, int64_t count) : loop_(loop), last_(count - 1) {}

  std::optional<Progression> Find(const Instruction& value) {
    if (const auto found = known_.find(&value); found != known_.end()) return found->second;
    const std::optional<int64_t> first = IntegerInIteration(value, loop_, 0);
    const std::optional<int64_t> last = IntegerInIteration(value, loop_, last_);
    std::optional<Progression> result;
    // A u64 of 2^63 or more is held as a negative number, which does not order as it does.
    if (first && last && (IsSigned(value.shape().type()) || (*first >= 0 && *last >= 0)) &&
        IsLinear(value, {*first, *last})) {
      result = {*first, *last};
    }
    return known_[&value] = result;
  }

 private:
  bool IsLinear(const Instruction& value, const Progression& ends) {
    if (const std::optional<int64_t> slot = StateSlot(value)) {
      return ends.first + Wide{CounterInSlot(loop_, *slot)->step} * last_ == ends.last;
    }
    std::vector<Progression> operands;
    for (const Instruction* operand : value.operands()) {
      const std::optional<Progression> found = Find(*operand);
      if (!found) return false;
      operands.push_back(*found);
    }
    if (std::ranges::all_of(operands, IsConstant)) return true;
    const Progression& a = operands.front();
    const Progression& b = operands.back();
    const auto is_exact = [&](Wide first, Wide last) {
      return first == ends.first && last == ends.last;
    };
    switch (value.opcode()) {
      case Opcode::kCopy:
      case Opcode::kConvert:
        return is_exact(a.first, a.last);
      case Opcode::kAdd:
        return is_exact(Wide{a.first} + b.first, Wide{a.last} + b.last);
      case Opcode::kSubtract:
        return is_exact(Wide{a.first} - b.first, Wide{a.last} - b.last);
      case Opcode::kMultiply:
        return (IsConstant(a) || IsConstant(b)) &&
               is_exact(Wide{a.first} * b.first, Wide{a.last} * b.last);
      case Opcode::kCompare: {
        const Comparison direction = value.attrs<CompareAttrs>().direction;
        return direction != Comparison::kEq && direction != Comparison::kNe && IsConstant(ends);
      }
      case Opcode::kSelect:
        return IsConstant(a);
      default:
        return false;
    }
  }

  const Instruction& loop_;
  const int64_t last_;
  absl::flat_hash_map<const Instruction*, std::optional<Progression>> known_;
};

}  // namespace

std::optional<Progression> ProgressionOf(const Instruction& index, const Instruction& loop,
                                         int64_t count) {
  return ProgressionFinder(loop, count).Find(index);
}

bool HoldsInEveryIteration(const Instruction& index, const Instruction& loop, int64_t count,
                           absl::FunctionRef<bool(int64_t, int64_t)> holds) {
  if (count == 0) return true;
  if (const std::optional<Progression> ends = ProgressionOf(index, loop, count)) {
    return holds(0, ends->first) && holds(count - 1, ends->last);
  }
  if (count > kMostVisitedIterations) return false;
  for (int64_t iteration = 0; iteration < count; ++iteration) {
    const std::optional<int64_t> value = IntegerInIteration(index, loop, iteration);
    if (!value || !holds(iteration, *value)) return false;
  }
  return true;
}

}  // namespace ferry
