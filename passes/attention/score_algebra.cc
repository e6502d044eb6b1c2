#include "ferry/passes/attention/score_algebra.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ferry/ir/attention.h"
#include "ferry/passes/analysis/queries.h"
#include "ferry/passes/analysis/splits.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry::attention {
namespace {

// These bound the search. Attention with its gradient takes some sixty values, four terms and the
// power -2.
constexpr size_t kMostValues = 400;
constexpr size_t kMostTerms = 16;
constexpr int kHighestPower = 8;
// A larger constant, added to every score, could overflow or absorb them.
constexpr double kLargestShift = 64;

constexpr int kProductNumber = 0;  // The first unknown.

absl::Status MultipliedByArray() {
  return absl::UnimplementedError("its scores are multiplied by an array");
}

bool IsSmallPower(double power) {
  return power == std::round(power) && std::abs(power) <= kHighestPower;
}

bool IsTame(const Polynomial& x) {
  return x.terms().size() <= kMostTerms && std::ranges::all_of(x.terms(), [](const auto& term) {
           return std::isfinite(term.second) &&
                  std::ranges::all_of(
                      term.first, [](const auto& factor) { return IsSmallPower(factor.second); });
         });
}

std::optional<int> SoleUnknown(const Monomial& monomial) {
  if (monomial.size() != 1 || monomial.begin()->second != 1) return std::nullopt;
  return monomial.begin()->first;
}

}  // namespace

ScoreAlgebra::ScoreAlgebra(Instruction* product, const Frame& frame, const ValueLinks& links)
    : links_(links), whole_(frame), keys_(SizeOf(Only(frame, Axis::kKey))) {
  std::map<int64_t, Instruction*> pending;
  std::vector<std::pair<Instruction*, Instruction*>> uses;
  const auto add = [&](Instruction* instruction, Value value) {
    values_.emplace(instruction, std::move(value));
    if (instruction->is_root()) exits_.push_back({instruction});
    for (Instruction* user : instruction->users()) {
      Instructions next = links.HandedOnBy(*instruction, *user);
      if (next.empty()) next = {user};
      for (Instruction* it : next) {
        pending.emplace(links.PositionOf(*it), it);
        uses.emplace_back(instruction, it);
      }
    }
  };
  add(product, {frame, Polynomial::Unknown(NumberOf({Kind::kProduct, true}))});
  while (!pending.empty() && values_.size() < kMostValues) {
    Instruction* next = pending.extract(pending.begin()).mapped();
    if (std::optional<Value> value = Evaluate(*next)) add(next, *std::move(value));
  }
  for (const auto& [value, user] : uses) {
    if (!values_.contains(user)) exits_.push_back({value, user});
  }
}

const ScoreAlgebra::Value* ScoreAlgebra::Find(const Instruction* instruction) const {
  const auto found = values_.find(instruction);
  return found == values_.end() ? nullptr : &found->second;
}

std::optional<ScoreAlgebra::Value> ScoreAlgebra::Evaluate(Instruction& op) {
  if (const Value* origin = Find(links_.OriginOf(op))) return *origin;
  if (!op.shape().is_array() || !IsOnDevice(op) || !op.control_predecessors().empty() ||
      !op.control_successors().empty()) {
    return std::nullopt;
  }
  const Value* first = nullptr;
  for (const Instruction* operand : op.operands()) {
    const Value* value = Find(operand);
    if (first == nullptr) first = value;
    if (value != nullptr && value->frame != first->frame) return std::nullopt;
  }
  if (op.Is(Opcode::kReshape)) return *first;
  if (op.Is(Opcode::kBroadcast)) return OfBroadcast(op, *first);
  if (op.Is(Opcode::kReduce) && first == Find(op.operand(0))) return OfReduction(op, *first);
  if (op.Is(Opcode::kTranspose)) {
    const auto dimensions = ByDimension(first->frame, op.operand(0)->shape().dims());
    if (!dimensions) return std::nullopt;
    return Value{Pick(*dimensions, op.dimensions()), first->polynomial};
  }
  if (!op.Has(kElementwise) || SizeOf(first->frame) != op.shape().element_count())
    return std::nullopt;
  const std::optional<Polynomial> result = OfElementwise(op, first->frame);
  return Value{first->frame, result && IsTame(*result) ? *result : Other(op, first->frame)};
}

// The new dimensions are taken for the keys. If they are not, no frame that it meets will agree.
std::optional<ScoreAlgebra::Value> ScoreAlgebra::OfBroadcast(const Instruction& op,
                                                             const Value& operand) const {
  const Dims& dims = op.shape().dims();
  const Dims added = OtherDims(op.shape().rank(), op.dimensions());
  const bool adds_keys =
      op.shape().element_count() == SizeOf(whole_) && !Varies(operand.frame, Axis::kKey);
  const auto kept = ByDimension(operand.frame, Permute(dims, op.dimensions()));
  const auto keys = ByDimension(WholeAxis(Axis::kKey, adds_keys ? keys_ : 1), Permute(dims, added));
  if (!kept || !keys) return std::nullopt;
  std::vector<Frame> dimensions(dims.size());
  for (size_t i = 0; i < kept->size(); ++i) dimensions[op.dimensions()[i]] = (*kept)[i];
  for (size_t i = 0; i < keys->size(); ++i) dimensions[added[i]] = (*keys)[i];
  return Value{Join(dimensions), operand.polynomial};
}

std::optional<ScoreAlgebra::Value> ScoreAlgebra::OfReduction(Instruction& op,
                                                             const Value& operand) {
  const Shape& shape = op.operand(0)->shape();
  const auto dimensions = ByDimension(operand.frame, shape.dims());
  if (!dimensions || Find(op.operand(1)) != nullptr) return std::nullopt;
  const Frame reduced = Pick(*dimensions, op.dimensions());
  if (Only(reduced, Axis::kKey) != reduced || SizeOf(reduced) != keys_) return std::nullopt;
  const Frame frame = Pick(*dimensions, OtherDims(shape.rank(), op.dimensions()));
  const bool sums =
      SimpleCombiner(*op.callee()) == Opcode::kAdd && RealSplat(*op.operand(1)) == 0.0;
  return Value{frame, sums ? RowSum(operand.polynomial) : Other(op, frame)};
}

std::optional<Polynomial> ScoreAlgebra::OfElementwise(const Instruction& op, const Frame& frame) {
  if (!IsWideFloat(op.shape())) return std::nullopt;
  const auto x = [&](int64_t i) { return OfOperand(op.operand(i), frame); };
  if (OnlyRounds(op)) return x(0);
  switch (op.opcode()) {
    case Opcode::kAdd:
      return x(0) + x(1);
    case Opcode::kSubtract:
      return x(0) - x(1);
    case Opcode::kNegate:
      return Polynomial() - x(0);
    case Opcode::kMultiply:
      return Multiply(x(0), x(1));
    case Opcode::kDivide: {
      const std::optional<Polynomial> inverse = x(1).Inverse();
      return inverse ? std::optional(Multiply(x(0), *inverse)) : std::nullopt;
    }
    case Opcode::kAbs:
      return IsPositive(x(0)) ? std::optional(x(0)) : std::nullopt;
    case Opcode::kExponential:
      return Exp(op, x(0));
    case Opcode::kLog:
      return Log(x(0));
    case Opcode::kSelect:
      return OfSelect(op, frame);
    default:
      return std::nullopt;
  }
}

std::optional<Polynomial> ScoreAlgebra::OfSelect(const Instruction& op, const Frame& frame) {
  if (TestsSignOfPositive(*op.operand(0))) return OfOperand(op.operand(1), frame);
  if (Find(op.operand(0)) != nullptr || op.operand(0)->shape().rank() == 0) return std::nullopt;
  const bool keeps_true = Find(op.operand(1)) != nullptr;
  const std::optional<Choice> other =
      Find(op.operand(keeps_true ? 2 : 1)) != nullptr
          ? std::nullopt
          : AsChoice({op.operand(keeps_true ? 2 : 1), frame}, keys_, links_);
  std::optional<Choice> choice = AsChoice({op.operand(0), frame}, keys_, links_);
  if (!other || !other->conditions.empty() || !choice) return std::nullopt;
  if ((choice->inside.GetBits(0) != 0) != keeps_true) {
    const Literal wanted = Literal::FromInteger(ElementType::kPred, keeps_true ? 1 : 0);
    choice = Flipped(*choice).value_or(Choice{{{{op.operand(0), frame}, wanted}}});
  }
  const Polynomial& kept = Find(op.operand(keeps_true ? 1 : 2))->polynomial;
  const double score = other->inside.GetDouble(0);
  if (score == 0) return Multiply(kept, Indicator(choice->conditions));
  if (!(score <= kHighestHiddenScore)) return std::nullopt;
  return Polynomial::Unknown(
      NumberOf({Kind::kHidden, true, kept, {}, {choice->conditions, score}}));
}

// Whether `test` is `x >= 0` for an x that is always positive, as in the gradient of `abs(x)`.
bool ScoreAlgebra::TestsSignOfPositive(const Instruction& test) const {
  const Value* result = Find(&test);
  if (result == nullptr || result->polynomial.terms().size() != 1) return false;
  const std::optional<int> sole = SoleUnknown(result->polynomial.terms().begin()->first);
  if (!sole || unknowns_[*sole].kind != Kind::kOther) return false;
  const Instruction& compare = *unknowns_[*sole].array.source;
  if (!compare.Is(Opcode::kCompare) || compare.attrs<CompareAttrs>().direction != Comparison::kGe) {
    return false;
  }
  const Value* tested = Find(compare.operand(0));
  return tested != nullptr && IsPositive(tested->polynomial) &&
         RealSplat(*compare.operand(1)) == 0.0;
}

Polynomial ScoreAlgebra::OfOperand(Instruction* operand, const Frame& frame) {
  if (const Value* value = Find(operand)) return value->polynomial;
  const View view = links_.SourceOf({operand, frame});
  const std::optional<Choice> choice = AsChoice(view, keys_, links_);
  if (choice && choice->conditions.empty() && std::isfinite(choice->inside.GetDouble(0))) {
    return Polynomial::Constant(choice->inside.GetDouble(0));
  }
  if (choice && choice->inside.GetDouble(0) == 1 && choice->outside.GetDouble(0) == 0) {
    return Indicator(choice->conditions);
  }
  // The gradient of a mask on the softmax itself. Before the exponential this would be a bias.
  const Instruction& source = *view.source;
  if (exponential_ != nullptr && source.Is(Opcode::kSelect) &&
      source.operand(0)->shape().rank() > 0 && RealSplat(*source.operand(2)) == 0.0) {
    const std::optional<Choice> shown = AsChoice({source.operand(0), view.frame}, keys_, links_);
    if (shown && shown->inside.GetBits(0) != 0) {
      return Multiply(Indicator(shown->conditions), OfOperand(source.operand(1), view.frame));
    }
  }
  return Polynomial::Unknown(NumberOf({Kind::kArray, Varies(view.frame, Axis::kKey), {}, view}));
}

Polynomial ScoreAlgebra::Indicator(const Conditions& conditions) {
  Monomial all;
  for (const Condition& it : conditions)
    all[NumberOf({Kind::kCondition, true, {}, {}, {{it}}})] = 1;
  return {all, 1};
}

Polynomial ScoreAlgebra::Multiply(const Polynomial& a, const Polynomial& b) const {
  const auto is_implied = [&](const Unknown& condition) {
    return scores_.ok() && scores_->hidden_keys_are_weightless &&
           std::ranges::any_of(scores_->selected, [&](const Condition& it) {
             return AreAlike(it, condition.hiding.shown[0], links_);
           });
  };
  const Polynomial product = a * b;
  Polynomial result;
  for (const auto& [monomial, coefficient] : product.terms()) {
    const bool has_weights = monomial.contains(weights_) && monomial.at(weights_) > 0;
    Monomial kept;
    for (const auto& [number, power] : monomial) {
      const bool is_condition = unknowns_[number].kind == Kind::kCondition && power > 0;
      if (is_condition && has_weights && is_implied(unknowns_[number])) continue;
      kept[number] = is_condition ? 1 : power;
    }
    result.Add(kept, coefficient);
  }
  return result;
}

std::optional<Polynomial> ScoreAlgebra::Exp(const Instruction& op, const Polynomial& x) {
  Polynomial scores;
  Polynomial result = Polynomial::Constant(1);
  for (const auto& [monomial, coefficient] : x.terms()) {
    const bool is_shift = std::ranges::none_of(monomial, [&](const auto& factor) {
      return unknowns_[factor.first].varies_by_key || unknowns_[factor.first].kind == Kind::kArray;
    });
    const std::optional<int> sole = SoleUnknown(monomial);
    if (!is_shift || monomial.empty()) {
      scores.Add(monomial, coefficient);
    } else if (sole && unknowns_[*sole].kind == Kind::kLog && IsSmallPower(coefficient)) {
      subtracts_logarithm_ = true;
      const int number = unknowns_[*sole].argument.terms().begin()->first.begin()->first;
      result = result * Polynomial::Unknown(number, static_cast<int>(coefficient));
    } else {
      const int number = NumberOf({Kind::kExp, false, {monomial, std::abs(coefficient)}});
      result = result * Polynomial::Unknown(number, coefficient > 0 ? 1 : -1);
    }
  }
  if (scores.terms().empty()) return result;
  const int number = NumberOf({Kind::kExp, true, scores});
  if (exponential_ == nullptr) {
    exponential_ = &op;
    weights_ = number;
    WrittenScores written;
    const absl::Status status = ReadScores(scores, 1, written);
    scores_ = status.ok()
                  ? InterpretScores(written, SizeOf(Only(whole_, Axis::kRow)), keys_, links_)
                  : status;
  }
  return result * Polynomial::Unknown(number);
}

absl::Status ScoreAlgebra::ReadScores(const Polynomial& x, double factor,
                                      WrittenScores& written) const {
  const bool has_mask = std::ranges::any_of(x.terms(), [&](const auto& term) {
    return SoleUnknown(term.first) && unknowns_[*SoleUnknown(term.first)].kind == Kind::kHidden;
  });
  int products = 0;
  Conditions multipliers;  // Of the product.
  for (const auto& [monomial, coefficient] : x.terms()) {
    const double own = factor * coefficient;
    if (monomial.empty() && std::abs(own) <= kLargestShift) continue;
    Monomial rest = monomial;
    for (const auto& [number, power] : monomial) {
      if (unknowns_[number].kind != Kind::kCondition || !monomial.contains(kProductNumber))
        continue;
      multipliers.push_back(unknowns_[number].hiding.shown[0]);
      rest.erase(number);
    }
    const std::optional<int> sole = SoleUnknown(rest);
    if (!sole) return MultipliedByArray();
    const Unknown& unknown = unknowns_[*sole];
    if (unknown.kind == Kind::kArray) {
      written.biases.push_back({unknown.array, own, has_mask});
    } else if (unknown.kind == Kind::kProduct) {
      written.scale = own;
      ++products;
    } else if (unknown.kind == Kind::kHidden && unknown.hiding.score * own <= kHighestHiddenScore) {
      written.selections.push_back({unknown.hiding.shown, unknown.hiding.score * own});
      FERRY_RETURN_IF_ERROR(ReadScores(unknown.argument, own, written));
      ++products;
    } else if (unknown.kind == Kind::kOther) {
      return absl::UnimplementedError(Cat("its scores pass through a '",
                                          Spelling(unknown.array.source->opcode()),
                                          "' that is no mask, scale or bias"));
    } else {
      products = -1;
      break;
    }
  }
  if (!multipliers.empty() && !SelectsByArithmetic(multipliers, keys_, links_, written)) {
    return MultipliedByArray();
  }
  if (products == 1) return absl::OkStatus();
  return absl::UnimplementedError("its scores are not a scaled product with biases and masks");
}

bool ScoreAlgebra::IsPositive(const Polynomial& x) const {
  if (x.terms().size() != 1 || x.terms().begin()->second <= 0) return false;
  return std::ranges::all_of(x.terms().begin()->first, [&](const auto& factor) {
    const Unknown& unknown = unknowns_[factor.first];
    return unknown.kind == Kind::kExp ||
           (unknown.kind == Kind::kRowSum && IsPositive(unknown.argument));
  });
}

std::optional<Polynomial> ScoreAlgebra::Log(const Polynomial& x) {
  if (!IsPositive(x) || x.terms().begin()->second != 1) return std::nullopt;
  Polynomial sum;
  for (const auto& [number, power] : x.terms().begin()->first) {
    const Unknown factor = unknowns_[number];
    const Polynomial log =
        factor.kind == Kind::kExp
            ? factor.argument
            : Polynomial::Unknown(NumberOf({Kind::kLog, false, Polynomial::Unknown(number)}));
    sum = sum + log * Polynomial::Constant(power);
  }
  return sum;
}

Polynomial ScoreAlgebra::RowSum(const Polynomial& x) {
  Polynomial sum;
  for (const auto& [monomial, coefficient] : x.terms()) {
    Monomial summed;
    Monomial common;
    for (const auto& factor : monomial)
      (unknowns_[factor.first].varies_by_key ? summed : common).insert(factor);
    sum = sum + Polynomial(common, coefficient) *
                    Polynomial::Unknown(NumberOf({Kind::kRowSum, false, {summed, 1}}));
  }
  return sum;
}

int ScoreAlgebra::NumberOf(Unknown unknown) {
  const auto is_same = [&](const Unknown& it) {
    if (it.kind != unknown.kind || it.kind == Kind::kOther) return false;
    if (it.kind == Kind::kArray) return links_.AreAlike(it.array, unknown.array);
    return it.argument == unknown.argument && it.hiding.score == unknown.hiding.score &&
           std::ranges::equal(
               it.hiding.shown, unknown.hiding.shown,
               [&](const Condition& a, const Condition& b) { return AreAlike(a, b, links_); });
  };
  const auto number =
      static_cast<int>(std::ranges::find_if(unknowns_, is_same) - unknowns_.begin());
  if (number == std::ssize(unknowns_)) unknowns_.push_back(std::move(unknown));
  return number;
}

Polynomial ScoreAlgebra::Other(Instruction& op, const Frame& frame) {
  return Polynomial::Unknown(NumberOf({Kind::kOther, Varies(frame, Axis::kKey), {}, {&op}}));
}

Polynomial ScoreAlgebra::Softmax() {
  const Polynomial weights = Polynomial::Unknown(weights_);
  return weights * *RowSum(weights).Inverse();
}

bool ScoreAlgebra::IsSoftmax(const Polynomial& value) {
  return exponential_ != nullptr && value == Softmax();
}

bool ScoreAlgebra::IsLikeSoftmax(const Polynomial& value) const {
  return value.terms().size() == 1 && value.terms().begin()->first.contains(weights_);
}

std::optional<ScoreAlgebra::Gradient> ScoreAlgebra::AsGradient(const Polynomial& value) {
  if (!scores_.ok()) return std::nullopt;
  for (const auto& [monomial, coefficient] : value.terms()) {
    for (const auto& [number, power] : monomial) {
      if (unknowns_[number].kind != Kind::kArray) continue;
      const Polynomial weighted = Softmax() * Polynomial::Unknown(number);
      const Polynomial gradient = weighted - Softmax() * RowSum(weighted);
      std::optional<double> factor =
          value.MultipleOf(Multiply(gradient, Indicator(scores_->selected)));
      if (!factor && std::isinf(scores_->hidden_score)) factor = value.MultipleOf(gradient);
      if (factor) return Gradient{unknowns_[number].array, *factor};
    }
  }
  return std::nullopt;
}

}  // namespace ferry::attention
