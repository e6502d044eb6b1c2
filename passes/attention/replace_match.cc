#include "ferry/passes/attention/replace_match.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "ferry/ir/attention.h"
#include "ferry/passes/attention/attention_axes.h"
#include "ferry/support/status.h"

namespace ferry::attention {
namespace {

using Layout = AttentionAxes::Layout;

Dims DimsOf(const Layout& layout) {
  Dims dims;
  for (const Frame& dimension : layout) dims.push_back(SizeOf(dimension));
  return dims;
}

// The narrowest type that holds both.
ElementType Widest(ElementType a, ElementType b) {
  if (a != b && ByteWidth(a) == ByteWidth(b)) return ElementType::kF32;
  return ByteWidth(a) > ByteWidth(b) ? a : b;
}

// Products of 16-bit floats are exact in the f32 that they are summed in, so widening the factors
// first changes nothing.
View SkipWidening(View view) {
  for (view = SkipRearrangements(view);
       view.source->Is(Opcode::kConvert) && OnlyRounds(*view.source);) {
    Instruction* narrow = view.source->operand(0);
    if (ByteWidth(narrow->shape().type()) != 2 || view.source->shape().type() != ElementType::kF32)
      break;
    view = SkipRearrangements({narrow, view.frame});
  }
  return view;
}

Instruction* Scaled(Builder& b, Instruction* x, double factor) {
  if (std::abs(factor - 1) < 1e-12) return x;
  return b.Binary(Opcode::kMultiply, x, b.Splat(x->shape(), factor));
}

absl::Status Tangled() {
  return absl::UnimplementedError("its axes are reshaped across each other");
}

absl::Status Unreachable() {
  return absl::UnimplementedError("its parts are in different loops or branches");
}

class Replacer {
 public:
  Replacer(const Match& match, AttentionAxes axes, const ValueLinks& links,
           Replacements& replacements)
      : match_(match),
        axes_(std::move(axes)),
        links_(links),
        replacements_(replacements),
        b_(match.product) {}

  absl::Status Run() {
    FERRY_RETURN_IF_ERROR(AddAttention());
    std::vector<std::pair<Instruction*, Instruction*>> done;
    for (const Result& result : match_.results) {
      Builder b(result.view.source);
      FERRY_ASSIGN_OR_RETURN(const View whole, result.kind == Result::Kind::kOutput
                                                   ? Output(b)
                                                   : Gradient(b, result.kind));
      const Shape& shape = result.view.source->shape();
      Instruction* value =
          Covers(whole.frame, result.view.frame)
              ? Rearrange(b, whole.source, whole.frame, result.view.frame, shape.dims())
              : nullptr;
      const bool drops_digits =
          result.kind != Result::Kind::kBiasGradient && !Covers(result.view.frame, whole.frame);
      if (value == nullptr || drops_digits) return Tangled();
      done.emplace_back(result.view.source,
                        Scaled(b, b.Convert(value, shape.type()), result.factor));
    }
    for (const auto& [old, replacement] : done) {
      old->ReplaceAllUsesWith(replacement);
      replacements_[old] = replacement;
    }
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<Instruction*> Arrange(Builder& b, const View& view, const Layout& layout,
                                       ElementType type) const {
    const auto replaced = replacements_.find(view.source);
    Instruction* source = links_.Bring(
        {replaced == replacements_.end() ? view.source : replaced->second}, b.computation())[0];
    if (source == nullptr || source->shape().on_host()) return Unreachable();
    const Frame frame = Join(layout);
    Instruction* value = Covers(frame, view.frame) ? Rearrange(b, b.Convert(source, type),
                                                               view.frame, frame, DimsOf(layout))
                                                   : nullptr;
    if (value == nullptr) return Tangled();
    return value;
  }

  // The scores' layout, without the dimensions along which none of `frames` varies.
  Layout Spanning(const std::vector<Frame>& frames) const {
    Layout layout = axes_.OfScores();
    for (Frame& dimension : layout) {
      const auto misses = [&](const Frame& it) { return Intersect(dimension, it) == Frame(); };
      if (std::ranges::all_of(frames, misses)) dimension.clear();
    }
    return layout;
  }

  absl::StatusOr<Instruction*> AddBias() {
    const std::vector<Bias>& biases = match_.scores.biases;
    std::vector<Frame> frames;
    const bool is_narrow = biases.size() == 1 && biases[0].factor == 1 &&
                           biases[0].array.source->shape().type() == type_;
    frames.reserve(biases.size());
    for (const Bias& bias : biases) frames.push_back(bias.array.frame);
    for (const Result& result : match_.results) {
      if (result.kind != Result::Kind::kBiasGradient) continue;
      frames.push_back(result.view.frame);
      has_bias_gradient_ = true;
    }
    bias_layout_ = Spanning(frames);
    Instruction* sum = nullptr;
    for (const Bias& bias : biases) {
      FERRY_ASSIGN_OR_RETURN(Instruction * term, Arrange(b_, bias.array, bias_layout_,
                                                         is_narrow ? type_ : ScoreType(type_)));
      term = Scaled(b_, term, bias.factor);
      sum = sum == nullptr ? term : b_.Binary(Opcode::kAdd, sum, term);
    }
    return sum;
  }

  absl::StatusOr<Instruction*> AddMask() {
    std::vector<Frame> frames;
    for (const Condition& it : match_.scores.mask) frames.push_back(it.array.frame);
    Instruction* all = nullptr;
    for (const Condition& it : match_.scores.mask) {
      const ElementType type = it.value.shape().type();
      FERRY_ASSIGN_OR_RETURN(Instruction * holds, Arrange(b_, it.array, Spanning(frames), type));
      if (type != ElementType::kPred || it.is_negated || it.value.GetBits(0) == 0) {
        holds = b_.Compare(it.is_negated ? Comparison::kNe : Comparison::kEq, holds,
                           b_.Broadcast(b_.Constant(it.value), holds->shape().dims()));
      }
      all = all == nullptr ? holds : b_.Binary(Opcode::kAnd, all, holds);
    }
    return all;
  }

  absl::StatusOr<Instruction*> AddOffsets(const Stripe& stripe) {
    const ElementType type = stripe.offset->source->shape().type();
    FERRY_ASSIGN_OR_RETURN(Instruction * offsets, Arrange(b_, *stripe.offset, {axes_.batch}, type));
    if (type != ElementType::kS32 || stripe.sign < 0) {
      const Shape& shape = offsets->shape();
      offsets = b_.Op(Opcode::kClamp, shape,
                      {b_.Splat(shape, -kFarthestBand), offsets, b_.Splat(shape, kFarthestBand)});
    }
    offsets = b_.Convert(offsets, ElementType::kS32);
    return stripe.sign < 0 ? b_.Unary(Opcode::kNegate, offsets) : offsets;
  }

  absl::Status AddAttention() {
    const View query = SkipWidening(match_.query);
    const View key = SkipWidening(match_.key);
    const View value = SkipRearrangements(match_.value);
    type_ = Widest(Widest(query.source->shape().type(), key.source->shape().type()),
                   value.source->shape().type());
    if (match_.exponential->shape().type() == ElementType::kF64) type_ = ElementType::kF64;
    for (const Result& result : match_.results) {
      if (result.kind == Result::Kind::kOutput)
        type_ = Widest(type_, KeptType(*result.view.source));
    }
    const Scores& scores = match_.scores;
    const auto& dot = match_.product->attrs<DotAttrs>();
    attrs_ = {.scale = scores.scale,
              .band = scores.stripe ? scores.stripe->band : Band(),
              .hidden_score = scores.hidden_score,
              .has_bias = !scores.biases.empty(),
              .has_mask = !scores.mask.empty(),
              .has_offsets = scores.stripe && scores.stripe->offset,
              .query_heads_first = axes_.query_heads_first,
              .key_heads_first = axes_.key_heads_first,
              .precision = std::max(dot.lhs_precision, dot.rhs_precision)};
    std::vector<absl::StatusOr<Instruction*>> operands = {
        Arrange(b_, query, axes_.OfQueries(axes_.features), type_),
        Arrange(b_, key, axes_.OfKeys(axes_.features), type_),
        Arrange(b_, value, axes_.OfKeys(axes_.value_features), type_)};
    if (attrs_.has_bias) operands.push_back(AddBias());
    if (attrs_.has_mask) operands.push_back(AddMask());
    if (attrs_.has_offsets) operands.push_back(AddOffsets(*scores.stripe));
    for (const absl::StatusOr<Instruction*>& operand : operands) {
      FERRY_ASSIGN_OR_RETURN(saved_.emplace_back(), operand);
    }
    const Shape output(type_, DimsOf(axes_.OfQueries(axes_.value_features)));
    const Shape statistics(ScoreType(type_),
                           {2, SizeOf(axes_.batch), SizeOf(axes_.heads()), SizeOf(axes_.query)});
    Instruction* attention =
        b_.Op(Opcode::kAttention, Shape::Tuple({output, statistics}), saved_, attrs_);
    output_ = b_.GetTupleElement(attention, 0);
    saved_.insert(saved_.end(), {output_, b_.GetTupleElement(attention, 1)});
    return absl::OkStatus();
  }

  // The type that the program goes on with, which may be narrower than the product's own.
  static ElementType KeptType(const Instruction& value) {
    if (value.users().size() != 1 || value.is_root()) return value.shape().type();
    const Instruction& user = *value.users()[0];
    if (user.Is(Opcode::kReshape) || user.Is(Opcode::kTranspose)) return KeptType(user);
    const bool narrows =
        OnlyRounds(user) && ByteWidth(user.shape().type()) < ByteWidth(value.shape().type());
    return (narrows ? user : value).shape().type();
  }

  absl::StatusOr<View> Output(Builder& b) const {
    Instruction* output = links_.Bring({output_}, b.computation())[0];
    if (output == nullptr) return Unreachable();
    return View{output, Join(axes_.OfQueries(axes_.value_features))};
  }

  absl::StatusOr<View> Gradient(Builder& b, Result::Kind kind) {
    if (gradient_ == nullptr) {
      Instructions operands = links_.Bring(saved_, b.computation());
      if (std::ranges::count(operands, nullptr) > 0) return Unreachable();
      FERRY_ASSIGN_OR_RETURN(operands.emplace_back(),
                             Arrange(b, SkipWidening(*match_.output_gradient),
                                     axes_.OfQueries(axes_.value_features), type_));
      std::vector<Shape> shapes(has_bias_gradient_ ? 4 : 3);
      for (size_t i = 0; i < shapes.size(); ++i) shapes[i] = operands[i]->shape();
      gradient_ = b.Op(Opcode::kAttentionGradient, Shape::Tuple(shapes), operands, attrs_);
    }
    if (gradient_->parent() != b.computation()) return Unreachable();
    const std::array layouts = {axes_.OfQueries(axes_.features), axes_.OfKeys(axes_.features),
                                axes_.OfKeys(axes_.value_features), bias_layout_};
    const auto index = static_cast<int64_t>(kind);
    return View{b.GetTupleElement(gradient_, index), Join(layouts[index])};
  }

  const Match& match_;
  const AttentionAxes axes_;
  const ValueLinks& links_;
  Replacements& replacements_;
  Builder b_;
  ElementType type_ = ElementType::kF32;
  AttentionAttrs attrs_;
  Layout bias_layout_;
  bool has_bias_gradient_ = false;
  Instructions saved_;  // The gradient's operands, but for the last.
  Instruction* output_ = nullptr;
  Instruction* gradient_ = nullptr;
};

}  // namespace

absl::Status ReplaceMatch(Match match, const ValueLinks& links, Replacements& replacements) {
  std::optional<AttentionAxes> axes = ChooseAxes(match);
  if (!axes) return Tangled();
  return Replacer(match, *std::move(axes), links, replacements).Run();
}

}  // namespace ferry::attention
