#include "ferry/passes/simplify/updates/outside.h"

#include <algorithm>
#include <cmath>

#include "absl/container/flat_hash_set.h"
#include "ferry/passes/analysis/queries.h"
#include "ferry/passes/analysis/splits.h"
#include "ferry/passes/rewriting/overwrite.h"

namespace ferry {
namespace {

constexpr int kMaxDepth = 8;
constexpr int kMaxVisited = 64;
constexpr int kMaxProofSteps = 1024;

bool IsFollowed(const Instruction& x) {
  switch (x.opcode()) {
    case Opcode::kAdd:
    case Opcode::kAnd:
    case Opcode::kConvert:
    case Opcode::kMultiply:
    case Opcode::kNot:
    case Opcode::kOr:
    case Opcode::kSelect:
    case Opcode::kSubtract:
      return IsOnDevice(x) && std::ranges::all_of(x.operands(), [&](const Instruction* operand) {
               return operand->shape().dims() == x.shape().dims();
             });
    default:
      return false;
  }
}

bool IsPlainBroadcast(const Instruction& x) {
  return IsOnDevice(x, Opcode::kBroadcast) &&
         x.operand(0)->shape().dims() == Permute(x.shape().dims(), x.dimensions());
}

// Types whose zeros have signs, and in which 0 * inf is a NaN.
bool IsIeee(ElementType type) { return IsFloat(type) && ByteWidth(type) > 1; }

bool IsZero(const Outside& x) { return x.array == nullptr && x.constant == 0; }
bool Is(const Outside& x, double value) { return x.IsConstant() && x.constant == value; }

Outside Constant(Instruction* x, double value) {
  const ElementType type = x->shape().type();
  if ((value != 0 && value != 1) || IsComplex(type) || (IsFloat(type) && !IsIeee(type))) return {x};
  return {.constant = IsFloat(type) ? value : std::abs(value)};
}

Outside Splat(Instruction* x, const Instruction& source) {
  const std::optional<Literal> scalar = SplatValue(source);
  return scalar && !IsComplex(x->shape().type()) ? Constant(x, scalar->GetDouble(0)) : Outside{x};
}

std::vector<Box> FindBoxes(const Instruction& x, int depth, int& budget) {
  if (depth > kMaxDepth || --budget < 0) return {};
  if (const std::optional<BoxMask> mask = AsBoxMask(x)) return {mask->box};
  const bool pads = x.Is(Opcode::kDynamicUpdateSlice) && SplatValue(*x.operand(0));
  if (const std::optional<Box> box = pads ? Box::Of(x) : PaddedBox(x)) return {*box};
  // A constant term has no box of its own, so take that of the update that it is added to: those
  // rows are written anyway.
  if (depth == 0 && x.Is(Opcode::kAdd) && SplatValue(*x.operand(1)) &&
      IsOnDevice(*x.operand(0), Opcode::kDynamicUpdateSlice)) {
    if (const std::optional<Box> box = Box::Of(*x.operand(0))) return {*box};
  }
  if (!IsFollowed(x) && !IsPlainBroadcast(x) && !IsUnitReshape(x)) return {};
  std::vector<Box> boxes;
  for (const Instruction* operand : x.operands()) {
    for (const Box& inner : FindBoxes(*operand, depth + 1, budget)) {
      Box box = x.Is(Opcode::kBroadcast) ? Box::Whole(x.shape().dims())
                                         : inner.Reshaped(x.shape().dims());
      for (size_t i = 0; x.Is(Opcode::kBroadcast) && i < inner.dims.size(); ++i) {
        box.sizes[x.dimensions()[i]] = inner.sizes[i];
        box.starts[x.dimensions()[i]] = inner.starts[i];
      }
      if (std::ranges::count(boxes, box) == 0) boxes.push_back(std::move(box));
    }
  }
  return boxes;
}

Outside Sum(Instruction* x, const Outside& a, const Outside& b) {
  if (a.IsConstant() && b.IsConstant()) return Constant(x, *a.constant + *b.constant);
  if (a.array == nullptr || !IsZero(b)) return {x};
  const bool is_identity = !IsFloat(x->shape().type()) || (!b.factor && std::signbit(*b.constant));
  return is_identity ? a : Outside{a.array, b.constant, b.factor};
}

Outside Product(Instruction* x, const Outside& a, const Outside& b) {
  if (a.IsConstant() && b.IsConstant()) return Constant(x, *a.constant * *b.constant);
  if (Is(a, 1)) return b;
  if (!Is(a, 0) || b.array == nullptr) return {x};
  return IsFloat(x->shape().type()) ? Outside{.constant = a.constant, .factor = b.array} : a;
}

Outside Combine(Instruction* x, const std::vector<Outside>& operands) {
  const Outside& a = operands.front();
  Outside b = operands.back();
  const bool is_pred = x->shape().type() == ElementType::kPred;
  switch (x->opcode()) {
    case Opcode::kSelect:
      return a.IsConstant() ? operands[Is(a, 1) ? 1 : 2] : Outside{x};
    case Opcode::kConvert:
      return a.IsConstant() ? Constant(x, *a.constant) : Outside{x};
    case Opcode::kNot:
      return is_pred && a.IsConstant() ? Constant(x, 1 - *a.constant) : Outside{x};
    case Opcode::kAnd:
    case Opcode::kOr: {
      const double decisive = x->Is(Opcode::kOr) ? 1 : 0;
      if (!is_pred) return {x};
      if (Is(a, decisive) || (b.IsConstant() && !Is(b, decisive))) return a;
      return a.IsConstant() || b.IsConstant() ? b : Outside{x};
    }
    case Opcode::kMultiply:
      return a.IsConstant() ? Product(x, a, b) : Product(x, b, a);
    case Opcode::kSubtract:
      if (b.constant) b.constant = -*b.constant;
      return Sum(x, a, b);
    default:
      return b.array != nullptr ? Sum(x, b, a) : Sum(x, a, b);
  }
}

Outside OutsideOf(Instruction* x, const Box& box, int depth, int& budget) {
  if (SplatValue(*x)) return Splat(x, *x);
  if (depth > kMaxDepth || --budget < 0) return {x};
  if (const std::optional<BoxMask> mask = AsBoxMask(*x); mask && mask->box == box) {
    return {.constant = mask->outside ? 1 : 0};
  }
  if (PaddedBox(*x) == box) return Splat(x, *x->operand(1));
  if (x->Is(Opcode::kDynamicUpdateSlice) && Box::Of(*x) == box) return Splat(x, *x->operand(0));
  if (IsPlainBroadcast(*x) || IsUnitReshape(*x)) {
    Instruction* source = x->operand(0);
    const Box inner = x->Is(Opcode::kBroadcast) ? box.OnDims(x->dimensions())
                                                : box.Reshaped(source->shape().dims());
    if (inner.PartialDims().size() != box.PartialDims().size()) return {x};
    const Outside outside = OutsideOf(source, inner, depth + 1, budget);
    return outside.IsConstant() ? outside : Outside{x};
  }
  if (!IsFollowed(*x)) return {x};
  std::vector<Outside> operands;
  for (Instruction* operand : x->operands()) {
    const Outside outside = OutsideOf(operand, box, depth + 1, budget);
    operands.push_back(outside.array != nullptr && outside.constant ? Outside{operand} : outside);
  }
  return Combine(x, operands);
}

// Proves that a value holds no -0. A sum is -0 only if both terms are, and a loop's slot is
// proved by induction over the iterations.
class SignProof {
 public:
  explicit SignProof(const LoopsByBody& loops) : loops_(loops) {}

  bool Holds(const Instruction* x) {
    if (proven_.contains(x)) return true;
    if (--budget_ < 0 || !Follows(*x)) return false;
    proven_.insert(x);
    return true;
  }

 private:
  bool Follows(const Instruction& x) {
    if (const std::optional<Literal> scalar = SplatValue(x)) {
      return scalar->GetDouble(0) != 0 || !std::signbit(scalar->GetDouble(0));
    }
    switch (x.opcode()) {
      case Opcode::kGetTupleElement:
        return HoldsForSlot(x);
      case Opcode::kAdd:
        return Holds(x.operand(0)) || Holds(x.operand(1));
      case Opcode::kSelect:
        return Holds(x.operand(1)) && Holds(x.operand(2));
      case Opcode::kDynamicUpdateSlice:
        return Holds(x.operand(0)) && Holds(x.operand(1));
      case Opcode::kScatter:
        return Holds(x.operand(0)) && (SimpleCombiner(*x.callee()) == Opcode::kAdd ||
                                       (Overwrites(*x.callee()) && Holds(x.operand(2))));
      case Opcode::kBroadcast:
      case Opcode::kDynamicSlice:
      case Opcode::kReshape:
      case Opcode::kSlice:
      case Opcode::kSubtract:
        return Holds(x.operand(0));
      default:
        return false;
    }
  }

  bool HoldsForSlot(const Instruction& read) {
    const Instruction& tuple = *read.operand(0);
    const auto found = loops_.find(tuple.Is(Opcode::kWhile)       ? tuple.while_body()
                                   : tuple.Is(Opcode::kParameter) ? tuple.parent()
                                                                  : nullptr);
    if (found == loops_.end()) return false;
    const Instruction* next = found->first->root()->operand(read.tuple_index());
    auto before = assumed_;
    if (!assumed_.insert({found->first, read.tuple_index()}).second) return true;
    if (Holds(found->second->operand(0)->operand(read.tuple_index())) && Holds(next)) return true;
    // Anything proven since may have rested on the assumption.
    proven_.clear();
    assumed_ = std::move(before);
    return false;
  }

  const LoopsByBody& loops_;
  absl::flat_hash_set<const Instruction*> proven_;
  absl::flat_hash_set<std::pair<const Computation*, int64_t>> assumed_;
  int budget_ = kMaxProofSteps;
};

}  // namespace

std::vector<Difference> FindDifferences(Instruction* value) {
  std::vector<Difference> differences;
  int budget = kMaxVisited;
  for (const Box& box : FindBoxes(*value, 0, budget)) {
    budget = kMaxVisited;
    const Outside outside = OutsideOf(value, box, 0, budget);
    if (box.IsSmall() && outside.array != value) differences.push_back({box, outside});
  }
  return differences;
}

bool LacksNegativeZeros(const Instruction& value, const LoopsByBody& loops) {
  const ElementType type = value.shape().type();
  return !IsComplex(type) && (!IsFloat(type) || SignProof(loops).Holds(&value));
}

}  // namespace ferry
