#include "ferry/passes/attention/masks.h"

#include <algorithm>
#include <array>
#include <utility>

#include "ferry/ir/attention.h"
#include "ferry/ir/interpreter/operations.h"
#include "ferry/passes/analysis/queries.h"

namespace ferry::attention {
namespace {

// The most instructions that are read for one mask.
constexpr int kBudget = 200;
// Larger constants could make 32-bit arithmetic on positions wrap.
constexpr int64_t kLargestConstant = kFarthestBand / 256;

Literal ElementOf(const Literal& array, int64_t i) {
  Literal element(Shape::Scalar(array.shape().type()));
  element.SetBits(0, array.GetBits(i));
  return element;
}

bool CountsPositions(const Shape& shape) {
  return shape.type() == ElementType::kS32 || shape.type() == ElementType::kS64;
}

// A sum of coordinates, perhaps one array of offsets, and a constant.
struct Linear {
  std::vector<std::pair<Frame, int64_t>> coordinates;  // With their factors.
  std::optional<View> offset;
  int64_t offset_factor = 0;
  int64_t constant = 0;

  bool Add(const Linear& other, int64_t factor) {
    for (const auto& [frame, own] : other.coordinates)
      coordinates.emplace_back(frame, own * factor);
    constant += other.constant * factor;
    if (!other.offset) return true;
    offset_factor = other.offset_factor * factor;
    return !std::exchange(offset, other.offset);
  }
};

class MaskReader {
 public:
  MaskReader(int64_t key_count, const ValueLinks& links)
      : keys_(WholeAxis(Axis::kKey, key_count)), links_(links) {}

  std::optional<Choice> Read(const View& wanted) {
    const View view = links_.SourceOf(wanted);
    const Instruction& value = *view.source;
    if (value.shape().on_host() || IsComplex(value.shape().type())) return Opaque(wanted);
    if (const std::optional<Literal> splat = SplatValue(value)) return Choice{{}, *splat, *splat};
    std::optional<Choice> choice;
    if (--budget_ > 0 && Varies(view.frame, Axis::kKey)) {
      if (value.Is(Opcode::kConstant)) choice = OfTable(view);
      if (value.Is(Opcode::kCompare)) choice = OfComparison(view);
      if (!choice && value.Has(kElementwise)) choice = OfElementwise(view);
    }
    return choice ? choice : Opaque(view);
  }

 private:
  static std::optional<Choice> Opaque(const View& view, std::optional<Stripe> stripe = {},
                                      bool inside = true) {
    if (view.source->shape().type() != ElementType::kPred) return std::nullopt;
    const auto pred = [](bool it) { return Literal::FromInteger(ElementType::kPred, it ? 1 : 0); };
    return Choice{{{view, pred(inside), false, std::move(stripe)}}, pred(inside), pred(!inside)};
  }

  // Its operands are constants and at most two choices. It is one itself if only one combination of
  // their values gives a result of its own.
  std::optional<Choice> OfElementwise(const View& view) {
    const Instruction& op = *view.source;
    std::vector<Choice> operands;
    std::vector<size_t> varying;
    for (Instruction* operand : op.operands()) {
      std::optional<Choice> choice =
          Read({operand, operand->shape().rank() == 0 ? Frame() : view.frame});
      if (!choice) return std::nullopt;
      if (!choice->conditions.empty()) varying.push_back(operands.size());
      operands.push_back(*std::move(choice));
    }
    if (varying.size() > 2) return std::nullopt;
    std::vector<Literal> results;  // Bit i of the index is set where varying operand i is outside.
    for (size_t index = 0; index < size_t{1} << varying.size(); ++index) {
      std::vector<Literal> scalars;
      scalars.reserve(operands.size());
      for (const Choice& operand : operands) scalars.push_back(operand.inside);
      for (size_t i = 0; i < varying.size(); ++i) {
        if ((index >> i & 1) != 0) scalars[varying[i]] = operands[varying[i]].outside;
      }
      results.push_back(interpreter::Elementwise(op, scalars));
    }
    for (size_t index = 0; index < results.size(); ++index) {
      Choice choice = {{}, results[index], results[results.size() - 1 - index]};
      const auto alike = std::ranges::count(results, choice.outside);
      if (alike == std::ssize(results)) return choice;
      if (alike != std::ssize(results) - 1 || choice.inside == choice.outside) continue;
      for (size_t i = 0; i < varying.size(); ++i) {
        const std::optional<Choice> part =
            (index >> i & 1) != 0 ? Flipped(operands[varying[i]]) : operands[varying[i]];
        if (!part) return std::nullopt;
        std::ranges::copy(part->conditions, std::back_inserter(choice.conditions));
      }
      return choice;
    }
    return std::nullopt;
  }

  // A constant matrix of queries by keys, such as NumPy's tril makes.
  std::optional<Choice> OfTable(const View& view) const {
    const Frame query = Only(view.frame, Axis::kRow);
    if (query.empty() || view.frame != Join({query, keys_})) return std::nullopt;
    const Literal& table = view.source->literal();
    const int64_t keys = SizeOf(keys_);
    const int64_t count = table.shape().element_count();
    const uint64_t shown = table.GetBits(count - 1);
    const auto distance = [&](int64_t i) { return i % keys - i / keys; };
    int64_t lowest = distance(count - 1);
    int64_t highest = lowest;
    int64_t hidden = 0;
    for (int64_t i = 0; i < count; ++i) {
      if (table.GetBits(i) != shown) {
        hidden = i;
        continue;
      }
      lowest = std::min(lowest, distance(i));
      highest = std::max(highest, distance(i));
    }
    for (int64_t i = 0; i < count; ++i) {
      const bool is_inside = distance(i) >= lowest && distance(i) <= highest;
      if (table.GetBits(i) != (is_inside ? shown : table.GetBits(hidden))) return std::nullopt;
    }
    Stripe stripe = {query};
    if (lowest > 1 - SizeOf(query)) stripe.band.lowest = lowest;
    if (highest < keys - 1) stripe.band.highest = highest;
    const Literal inside = ElementOf(table, count - 1);
    return Choice{{{view, inside, false, stripe}}, inside, ElementOf(table, hidden)};
  }

  std::optional<Choice> OfComparison(const View& view) {
    Comparison direction = view.source->attrs<CompareAttrs>().direction;
    std::array sides = {view.source->operand(0), view.source->operand(1)};
    if (!CountsPositions(sides[0]->shape()) || direction == Comparison::kEq ||
        direction == Comparison::kNe) {
      return std::nullopt;
    }
    if (direction == Comparison::kGt || direction == Comparison::kGe) std::swap(sides[0], sides[1]);
    // What is far from the diagonal is no stripe, but its opposite is.
    const bool is_opposite = links_.SourceOf({sides[1], view.frame}).source->Is(Opcode::kAbs);
    if (is_opposite) std::swap(sides[0], sides[1]);
    const bool is_strict =
        (direction == Comparison::kGt || direction == Comparison::kLt) != is_opposite;
    const View lesser = links_.SourceOf({sides[0], view.frame});
    const bool is_distance = lesser.source->Is(Opcode::kAbs);
    const std::optional<Linear> small =
        LinearOf(is_distance ? View{lesser.source->operand(0), lesser.frame} : lesser);
    const std::optional<Linear> large = LinearOf({sides[1], view.frame});
    if (!small || !large) return std::nullopt;
    const auto stripe_for = [&](int64_t sign) -> std::optional<Stripe> {
      Linear excess = {.constant = is_strict ? 1 : 0};
      if (!excess.Add(*small, sign) || !excess.Add(*large, -1)) return std::nullopt;
      return WhereNotPositive(excess);
    };
    std::optional<Stripe> stripe = stripe_for(1);
    if (stripe && is_distance) {
      const std::optional<Stripe> mirrored = stripe_for(-1);
      if (!mirrored || !HaveOneOrigin(*stripe, *mirrored, links_)) return std::nullopt;
      stripe->band = Narrowest(stripe->band, mirrored->band);
    }
    return stripe ? Opaque(view, stripe, !is_opposite) : std::nullopt;
  }

  std::optional<Stripe> WhereNotPositive(const Linear& excess) const {
    const auto key =
        std::ranges::find(excess.coordinates, keys_, &std::pair<Frame, int64_t>::first);
    if (key == excess.coordinates.end() || excess.coordinates.size() > 2) return std::nullopt;
    const int64_t sign = key->second;
    Stripe stripe = {.offset = excess.offset, .sign = -excess.offset_factor * sign};
    if (excess.coordinates.size() == 2) {
      const auto& [frame, factor] = excess.coordinates[key == excess.coordinates.begin() ? 1 : 0];
      if (factor != -sign || Only(frame, Axis::kRow) != frame) return std::nullopt;
      stripe.query = frame;
    }
    (sign > 0 ? stripe.band.highest : stripe.band.lowest) = -excess.constant * sign;
    return stripe;
  }

  std::optional<Linear> LinearOf(const View& wanted) {
    const View view = links_.SourceOf(wanted);
    const Instruction& value = *view.source;
    if (--budget_ < 0 || !CountsPositions(value.shape()) || value.shape().on_host())
      return std::nullopt;
    if (const std::optional<Literal> splat = SplatValue(value))
      return Constant(splat->GetInteger(0));
    std::optional<Linear> linear = OfOperation(view);
    if (linear || Only(view.frame, Axis::kBatch) != view.frame) return linear;
    return Linear{.offset = view, .offset_factor = 1};
  }

  static std::optional<Linear> Constant(int64_t value) {
    if (value < -kLargestConstant || value > kLargestConstant) return std::nullopt;
    return Linear{.constant = value};
  }

  std::optional<Linear> OfOperation(const View& view) {
    const Instruction& value = *view.source;
    if (value.Is(Opcode::kIota)) {
      const auto dimensions = ByDimension(view.frame, value.shape().dims());
      if (!dimensions) return std::nullopt;
      const Frame& frame = (*dimensions)[value.attrs<IotaAttrs>().dimension];
      if (Varies(frame, Axis::kBatch)) return std::nullopt;
      return frame.empty() ? Linear() : Linear{{{frame, 1}}};
    }
    if (value.Is(Opcode::kConstant)) return OfRange(view);
    const bool widens = value.Is(Opcode::kConvert) && value.shape().type() == ElementType::kS64;
    if (!widens && !value.Is(Opcode::kAdd) && !value.Is(Opcode::kSubtract) &&
        !value.Is(Opcode::kNegate)) {
      return std::nullopt;
    }
    Linear sum;
    for (int64_t i = 0; i < value.operand_count(); ++i) {
      const bool negates = value.Is(Opcode::kNegate) || (value.Is(Opcode::kSubtract) && i == 1);
      const std::optional<Linear> term = LinearOf({value.operand(i), view.frame});
      if (!term || !sum.Add(*term, negates ? -1 : 1)) return std::nullopt;
    }
    return sum;
  }

  // Consecutive integers, such as NumPy's arange makes.
  static std::optional<Linear> OfRange(const View& view) {
    const Literal& table = view.source->literal();
    std::optional<Linear> range = Constant(table.GetInteger(0));
    if (!range || Varies(view.frame, Axis::kBatch)) return std::nullopt;
    for (int64_t i = 0; i < table.shape().element_count(); ++i) {
      if (table.GetInteger(i) != range->constant + i) return std::nullopt;
    }
    range->coordinates.emplace_back(view.frame, 1);
    return range;
  }

  Frame keys_;
  const ValueLinks& links_;
  int budget_ = kBudget;
};

}  // namespace

std::optional<Stripe> Condition::AsStripe() const {
  if (!stripe || !is_negated) return stripe;
  const auto [lowest, highest] = stripe->band;
  Stripe rest = *stripe;
  if (lowest && !highest) {
    rest.band = {.highest = *lowest - 1};
  } else if (highest && !lowest) {
    rest.band = {.lowest = *highest + 1};
  } else {
    return std::nullopt;
  }
  return rest;
}

std::optional<Choice> AsChoice(const View& view, int64_t key_count, const ValueLinks& links) {
  return MaskReader(key_count, links).Read(view);
}

std::optional<Choice> Flipped(const Choice& choice) {
  if (choice.conditions.size() != 1) return std::nullopt;
  return Choice{{choice.conditions[0].Negated()}, choice.outside, choice.inside};
}

bool HaveOneOrigin(const Stripe& a, const Stripe& b, const ValueLinks& links) {
  if (a.query != b.query) return false;
  if (!a.offset || !b.offset) return !a.offset && !b.offset;
  return a.sign == b.sign && links.AreAlike(*a.offset, *b.offset);
}

bool AreAlike(const Condition& a, const Condition& b, const ValueLinks& links) {
  const std::optional<Stripe> first = a.AsStripe();
  const std::optional<Stripe> second = b.AsStripe();
  if (first && second) return HaveOneOrigin(*first, *second, links) && first->band == second->band;
  return a.is_negated == b.is_negated && a.value == b.value && links.AreAlike(a.array, b.array);
}

Band Narrowest(const Band& a, const Band& b) {
  return {std::max(a.lowest, b.lowest),
          a.highest && b.highest ? std::min(a.highest, b.highest) : std::max(a.highest, b.highest)};
}

}  // namespace ferry::attention
