#include "ferry/passes/attention/match_attention.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "ferry/ir/attention.h"
#include "ferry/passes/analysis/queries.h"
#include "ferry/passes/analysis/splits.h"
#include "ferry/passes/attention/score_algebra.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry::attention {
namespace {

// The most instructions between the product and the exponential.
constexpr int kLongestChain = 32;
// Beyond this, two plain products beat a fused kernel's short ones.
constexpr int64_t kLargestHead = 1024;

bool HasWideFloats(const Instruction& dot) {
  const auto is_wide = [](const Instruction* it) { return IsWideFloat(it->shape()); };
  return is_wide(&dot) && std::ranges::all_of(dot.operands(), is_wide);
}

// The frame of a dot's result, with the keys on one side.
Frame FrameOfProduct(const Instruction& dot, bool has_keys_first) {
  const auto& attrs = dot.attrs<DotAttrs>();
  const Shape& lhs = dot.operand(0)->shape();
  const int64_t batch = Product(Permute(lhs.dims(), attrs.lhs_batch));
  const int64_t first =
      lhs.element_count() / batch / Product(Permute(lhs.dims(), attrs.lhs_contracting));
  return Join({WholeAxis(Axis::kBatch, batch),
               WholeAxis(has_keys_first ? Axis::kKey : Axis::kRow, first),
               WholeAxis(has_keys_first ? Axis::kRow : Axis::kKey,
                         dot.shape().element_count() / batch / first)});
}

// The factors of a dot that gives a number for each row and key.
struct Sides {
  View of_rows;
  View of_keys;
};

std::optional<Sides> SidesOf(const View& product, Axis summed) {
  const Instruction& dot = *product.source;
  if (!IsOnDevice(dot, Opcode::kDot) || !HasWideFloats(dot)) return std::nullopt;
  const std::optional<FactorFrames> frames = FramesOfFactors(dot, product.frame, summed);
  if (!frames) return std::nullopt;
  Sides sides = {{dot.operand(0), frames->lhs}, {dot.operand(1), frames->rhs}};
  if (Varies(frames->lhs, Axis::kKey)) std::swap(sides.of_rows, sides.of_keys);
  if (Varies(sides.of_rows.frame, Axis::kKey) || Varies(sides.of_keys.frame, Axis::kRow))
    return std::nullopt;
  return sides;
}

// A dot of a value of the algebra with an array from outside it.
struct Contraction {
  bool sums_keys = false;  // Or else rows.
  View factor;
  Frame result;
};

std::optional<Contraction> AsContraction(const Instruction& dot, const Instruction& value,
                                         const Frame& frame, Axis features) {
  if (!IsOnDevice(dot, Opcode::kDot) || !HasWideFloats(dot)) return std::nullopt;
  const auto& attrs = dot.attrs<DotAttrs>();
  const bool is_lhs = dot.operand(0) == &value;
  Instruction* factor = dot.operand(is_lhs ? 1 : 0);
  const Dims own_bound = is_lhs ? Joined(attrs.lhs_batch, attrs.lhs_contracting)
                                : Joined(attrs.rhs_batch, attrs.rhs_contracting);
  const Dims other_bound = is_lhs ? Joined(attrs.rhs_batch, attrs.rhs_contracting)
                                  : Joined(attrs.lhs_batch, attrs.lhs_contracting);
  const Dims other_free = OtherDims(factor->shape().rank(), other_bound);
  const Dims sizes = Permute(factor->shape().dims(), other_free);
  const Frame all_features = WholeAxis(features, Product(sizes));
  const auto dimensions = ByDimension(frame, value.shape().dims());
  if (!dimensions || !Varies(frame, Axis::kKey)) return std::nullopt;

  const Frame batch = Pick(*dimensions, DimSpan(own_bound).first(attrs.lhs_batch.size()));
  const Frame summed = Pick(*dimensions, DimSpan(own_bound).subspan(attrs.lhs_batch.size()));
  const Axis axis = Varies(summed, Axis::kKey) ? Axis::kKey : Axis::kRow;
  if (Only(batch, Axis::kBatch) != batch || Only(summed, axis) != summed ||
      SizeOf(summed) != SizeOf(Only(frame, axis))) {
    return std::nullopt;
  }
  std::vector<Frame> of_factor(factor->shape().rank());
  const std::vector<Frame> of_features = *ByDimension(all_features, sizes);
  for (size_t i = 0; i < own_bound.size(); ++i)
    of_factor[other_bound[i]] = (*dimensions)[own_bound[i]];
  for (size_t i = 0; i < other_free.size(); ++i) of_factor[other_free[i]] = of_features[i];
  const Frame free = Pick(*dimensions, OtherDims(value.shape().rank(), own_bound));
  return Contraction{
      axis == Axis::kKey,
      {factor, Join(of_factor)},
      is_lhs ? Join({batch, free, all_features}) : Join({batch, all_features, free})};
}

class Matcher {
 public:
  Matcher(Instruction* product, const Frame& frame, const ValueLinks& links)
      : links_(links),
        algebra_(product, frame, links),
        match_{product, algebra_.exponential(), frame} {}

  absl::StatusOr<Match> Run() && {
    if (std::ranges::none_of(algebra_.exits(), [&](const auto& it) { return WeighsValues(it); })) {
      return absl::NotFoundError("no softmax of it meets values");
    }
    FERRY_ASSIGN_OR_RETURN(match_.scores, algebra_.scores());
    if (algebra_.subtracts_logarithm() && !match_.scores.hidden_keys_are_weightless &&
        std::isfinite(match_.scores.hidden_score)) {
      return absl::UnimplementedError("a hidden row's score would absorb the logarithm of its sum");
    }
    const std::optional<Sides> sides = SidesOf({match_.product, match_.frame}, Axis::kFeature);
    if (!sides)
      return absl::UnimplementedError("its queries and keys are not floats of 16 bits or more");
    match_.query = sides->of_rows;
    match_.key = sides->of_keys;
    for (const ScoreAlgebra::Exit& exit : algebra_.exits()) {
      if (exit.user != nullptr && Takes(*exit.value, *exit.user)) continue;
      if (!ReplacesAllOf(exit.value)) return absl::UnimplementedError(Obstacle(exit));
    }
    if (!value_ || links_.DependsOn(*value_->source, *match_.product)) {
      return absl::UnimplementedError("its values come from its own scores");
    }
    match_.value = *value_;
    if (std::max(SizeOf(Only(match_.key.frame, Axis::kFeature)),
                 SizeOf(Only(value_->frame, Axis::kValueFeature))) > kLargestHead) {
      return absl::UnimplementedError(Cat("its heads have more than ", kLargestHead, " features"));
    }
    if (std::max(SizeOf(Only(match_.frame, Axis::kKey)), SizeOf(Only(match_.frame, Axis::kRow))) >
        kFarthestBand / 2) {
      return absl::UnimplementedError("it has too many queries or keys");
    }
    return std::move(match_);
  }

 private:
  std::optional<Contraction> ContractionBy(const Instruction& user, const Instruction& value,
                                           Axis features) const {
    const bool takes_one = std::ranges::count_if(user.operands(), [&](const Instruction* it) {
                             return algebra_.Find(it) != nullptr;
                           }) == 1;
    return takes_one ? AsContraction(user, value, algebra_.Find(&value)->frame, features)
                     : std::nullopt;
  }

  bool WeighsValues(const ScoreAlgebra::Exit& exit) {
    if (exit.user == nullptr) return false;
    const Polynomial& weights = algebra_.Find(exit.value)->polynomial;
    const std::optional<Contraction> contraction =
        ContractionBy(*exit.user, *exit.value, Axis::kValueFeature);
    return contraction && contraction->sums_keys &&
           (algebra_.IsLikeSoftmax(weights) || algebra_.AsGradient(weights));
  }

  std::string Obstacle(const ScoreAlgebra::Exit& exit) {
    const Polynomial& value = algebra_.Find(exit.value)->polynomial;
    if (exit.user == nullptr || exit.user->Is(Opcode::kTuple))
      return "the program keeps its scores or their softmax";
    if (!exit.user->Is(Opcode::kDot)) {
      return Cat("a '", Spelling(exit.user->opcode()), "' needs its scores or their softmax");
    }
    if (WeighsValues(exit) && algebra_.IsLikeSoftmax(value) && !algebra_.IsSoftmax(value) &&
        !value_) {
      return "its weights are not just a softmax, as with dropout or a later division";
    }
    return "a product of its scores is neither its output nor a first gradient";
  }

  // Sets it the first time, and compares it after that.
  bool Agrees(std::optional<View>& known, const View& found) const {
    if (!known) known = found;
    return links_.AreAlike(*known, found);
  }

  // The gradient of the softmax has to be the output's, times the values.
  std::optional<double> GradientFactor(const Polynomial& value) {
    const std::optional<ScoreAlgebra::Gradient> gradient = algebra_.AsGradient(value);
    if (!gradient) return std::nullopt;
    View product = gradient->of_softmax;
    while (OnlyRounds(*product.source))
      product = links_.SourceOf({product.source->operand(0), product.frame});
    const std::optional<Sides> sides = SidesOf(product, Axis::kValueFeature);
    if (!sides || !Agrees(value_, sides->of_keys) ||
        !Agrees(match_.output_gradient, sides->of_rows))
      return std::nullopt;
    return gradient->factor;
  }

  // Whether `user` is a result, which is then noted.
  bool Takes(const Instruction& value, Instruction& user) {
    const Polynomial& polynomial = algebra_.Find(&value)->polynomial;
    if (user.Is(Opcode::kReduce)) return TakesBiasGradient(value, user);
    const bool is_softmax = algebra_.IsSoftmax(polynomial);
    const std::optional<Contraction> it =
        ContractionBy(user, value, is_softmax ? Axis::kValueFeature : Axis::kFeature);
    if (!it) return false;
    Result result = {.view = {&user, it->result}};
    if (is_softmax) {
      if (!Agrees(it->sums_keys ? value_ : match_.output_gradient, it->factor)) return false;
      result.kind = it->sums_keys ? Result::Kind::kOutput : Result::Kind::kValueGradient;
    } else {
      const std::optional<double> factor = GradientFactor(polynomial);
      if (!factor || !links_.AreAlike(it->sums_keys ? match_.key : match_.query, it->factor))
        return false;
      result.kind = it->sums_keys ? Result::Kind::kQueryGradient : Result::Kind::kKeyGradient;
      result.factor = *factor / match_.scores.scale;
    }
    match_.results.push_back(std::move(result));
    return true;
  }

  bool TakesBiasGradient(const Instruction& value, Instruction& sum) {
    const auto dimensions = ByDimension(algebra_.Find(&value)->frame, value.shape().dims());
    const std::optional<Literal> start = SplatValue(*sum.operands().back());
    if (!dimensions || !IsOnDevice(sum) || SimpleCombiner(*sum.callee()) != Opcode::kAdd ||
        !start || start->GetDouble(0) != 0) {
      return false;
    }
    return AddBiasGradient(
        value, {&sum, Pick(*dimensions, OtherDims(value.shape().rank(), sum.dimensions()))});
  }

  bool AddBiasGradient(const Instruction& value, const View& view) {
    const ScoreAlgebra::Value& scores = *algebra_.Find(&value);
    if (match_.scores.biases.empty() || !Varies(scores.frame, Axis::kKey)) return false;
    const std::optional<double> factor = GradientFactor(scores.polynomial);
    if (factor) match_.results.push_back({Result::Kind::kBiasGradient, view, *factor});
    return factor.has_value();
  }

  // Whether a value that has to stay can do without the product: it comes from a bias's gradient.
  bool ReplacesAllOf(Instruction* value) {
    if (algebra_.Find(value) == nullptr || !kept_.insert(value).second) return true;
    if (value == match_.product) return false;
    if (AddBiasGradient(*value, {value, algebra_.Find(value)->frame})) return true;
    if (value->Is(Opcode::kReduce) && TakesBiasGradient(*value->operand(0), *value)) return true;
    if (Instruction* origin = links_.OriginOf(*value)) return ReplacesAllOf(origin);
    return std::ranges::all_of(value->operands(),
                               [&](Instruction* it) { return ReplacesAllOf(it); });
  }

  const ValueLinks& links_;
  ScoreAlgebra algebra_;
  Match match_;
  std::optional<View> value_;
  absl::flat_hash_set<const Instruction*> kept_;
};

}  // namespace

Instructions FindScoreProducts(const Module& module) {
  Instructions products;
  for (const Computation* computation : module.ControlFlowComputations()) {
    absl::flat_hash_map<const Instruction*, int> distances;  // To the nearest exponential.
    Instructions order = computation->PostOrder();
    std::ranges::reverse(order);
    const auto first = std::ssize(products);
    for (Instruction* value : order) {
      if (value->Is(Opcode::kExponential)) distances[value] = 0;
      const auto found = distances.find(value);
      if (found == distances.end() || found->second == kLongestChain) continue;
      if (IsOnDevice(*value, Opcode::kDot) && !HasEmptyArray(*value)) products.push_back(value);
      if (!value->Has(kElementwise) && !value->Is(Opcode::kReshape) &&
          !value->Is(Opcode::kTranspose))
        continue;
      const int next = found->second + 1;
      for (const Instruction* operand : value->operands()) {
        int& distance = distances.try_emplace(operand, next).first->second;
        distance = std::min(distance, next);
      }
    }
    std::reverse(products.begin() + first, products.end());
  }
  return products;
}

absl::StatusOr<Match> MatchAttention(Instruction* product, const ValueLinks& links) {
  absl::Status failure = absl::NotFoundError("it has only one key");
  for (const bool has_keys_first : {false, true}) {
    const Frame frame = FrameOfProduct(*product, has_keys_first);
    if (!Varies(frame, Axis::kKey)) continue;
    absl::StatusOr<Match> match = Matcher(product, frame, links).Run();
    if (match.ok()) return match;
    if (absl::IsNotFound(failure)) failure = match.status();
  }
  return failure;
}

}  // namespace ferry::attention
