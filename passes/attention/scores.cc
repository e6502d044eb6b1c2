#include "ferry/passes/attention/scores.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "ferry/ir/attention.h"

namespace ferry::attention {
namespace {

// A bound on the keys alone makes each row a head with one query, which suits decoding. For more
// rows it is better a mask.
constexpr int64_t kMostDecodedRows = 64;

// A bias that is zero for the keys that it shows, and hugely negative for the others.
std::optional<Hiding> AsHiding(const Bias& bias, int64_t keys, const ValueLinks& links) {
  std::optional<Choice> choice = AsChoice(bias.array, keys, links);
  if (choice && choice->inside.GetDouble(0) != 0) choice = Flipped(*choice);
  if (!choice || choice->inside.GetDouble(0) != 0) return std::nullopt;
  const double score = choice->outside.GetDouble(0) * bias.factor;
  if (score <= kHighestHiddenScore) return Hiding{choice->conditions, score};
  return std::nullopt;
}

void SetMask(Scores& scores, const std::vector<Hiding>& hidings, int64_t rows, int64_t keys,
             const ValueLinks& links) {
  Conditions conditions;
  for (const Hiding& hiding : hidings) {
    std::ranges::copy(hiding.shown, std::back_inserter(conditions));
    scores.hidden_score = std::max(scores.hidden_score, hiding.score);
  }
  // The best band follows the queries, and is known at compile time.
  std::ranges::stable_sort(conditions, std::greater(), [](const Condition& it) {
    return it.stripe ? std::pair(SizeOf(it.stripe->query), !it.stripe->offset)
                     : std::pair(int64_t{0}, false);
  });
  for (const Condition& condition : conditions) {
    const std::optional<Stripe> stripe = condition.AsStripe();
    if (stripe && scores.stripe && HaveOneOrigin(*stripe, *scores.stripe, links)) {
      scores.stripe->band = Narrowest(scores.stripe->band, stripe->band);
    } else if (stripe && !scores.stripe && (!stripe->query.empty() || rows <= kMostDecodedRows)) {
      scores.stripe = stripe;
    } else {
      scores.mask.push_back(condition);
    }
  }
  const Stripe stripe = scores.stripe.value_or(Stripe());
  const AttentionDescriptor band = {
      .queries = SizeOf(stripe.query), .keys = keys, .band = stripe.band};
  const bool is_outweighed = scores.biases.empty() || std::isinf(scores.hidden_score);
  scores.hidden_keys_are_weightless =
      scores.mask.empty() && !stripe.offset && !band.MayHideWholeRows() && is_outweighed;
}

}  // namespace

bool SelectsByArithmetic(const Conditions& shown, int64_t keys, const ValueLinks& links,
                         WrittenScores& written) {
  const std::optional<Hiding> hiding =
      written.biases.size() == 1 ? AsHiding(written.biases[0], keys, links) : std::nullopt;
  const auto are_alike = [&](const Condition& a, const Condition& b) {
    return AreAlike(a, b, links);
  };
  if (!hiding || !std::ranges::is_permutation(hiding->shown, shown, are_alike)) return false;
  written.selections.push_back(*hiding);
  written.biases.clear();
  return true;
}

absl::StatusOr<Scores> InterpretScores(const WrittenScores& written, int64_t rows, int64_t keys,
                                       const ValueLinks& links) {
  // To add a finite number is the same as to select it only where that leaves the key no weight.
  Scores scores;
  std::vector<Hiding> hidings;
  for (const bool takes_finite : {true, false}) {
    scores = {.scale = written.scale};
    hidings = written.selections;
    const bool selects_finite =
        std::ranges::any_of(hidings, [](const Hiding& it) { return std::isfinite(it.score); });
    for (const Bias& bias : written.biases) {
      const std::optional<Hiding> hiding = AsHiding(bias, keys, links);
      if (hiding && (takes_finite || (std::isinf(hiding->score) && !selects_finite))) {
        hidings.push_back(*hiding);
      } else {
        scores.biases.push_back(bias);
      }
    }
    SetMask(scores, hidings, rows, keys, links);
    if (scores.hidden_keys_are_weightless) break;
  }
  for (const Hiding& hiding : written.selections) {
    std::ranges::copy(hiding.shown, std::back_inserter(scores.selected));
  }
  if (scores.hidden_keys_are_weightless || std::isinf(scores.hidden_score)) return scores;
  if (std::ranges::count(hidings, scores.hidden_score, &Hiding::score) < std::ssize(hidings)) {
    return absl::UnimplementedError("its masks give hidden keys different scores");
  }
  if (std::ranges::any_of(scores.biases, &Bias::follows_mask)) {
    return absl::UnimplementedError("a bias is added after a mask with a finite score");
  }
  return scores;
}

}  // namespace ferry::attention
