#include "ferry/passes/attention/attention_axes.h"

#include <algorithm>

#include "ferry/passes/analysis/queries.h"
#include "ferry/passes/analysis/splits.h"

namespace ferry::attention {
namespace {

// The sum over just those digits, if that is the only thing that becomes of `view`.
std::optional<View> SumOver(View view, const Frame& digits) {
  while (view.source->users().size() == 1 && !view.source->is_root()) {
    Instruction* user = view.source->users()[0];
    const Shape& shape = view.source->shape();
    const auto dimensions = ByDimension(view.frame, shape.dims());
    if (!IsOnDevice(*user)) break;
    if (user->Is(Opcode::kReshape) || OnlyRounds(*user)) {
      view.source = user;
    } else if (dimensions && user->Is(Opcode::kTranspose)) {
      view = {user, Pick(*dimensions, user->dimensions())};
    } else {
      if (!dimensions || !user->Is(Opcode::kReduce) ||
          SimpleCombiner(*user->callee()) != Opcode::kAdd)
        break;
      const std::optional<Literal> start = SplatValue(*user->operand(1));
      const Frame summed = Pick(*dimensions, user->dimensions());
      if (!start || start->GetDouble(0) != 0 || !Covers(summed, digits) || !Covers(digits, summed))
        break;
      return View{user, Pick(*dimensions, OtherDims(shape.rank(), user->dimensions()))};
    }
  }
  return std::nullopt;
}

// The digits of the batch along which both keys and values repeat.
Frame TakeRepeats(Match& match, const Frame& of_keys) {
  const std::optional<Frame> repeats =
      Without(Without(Only(match.frame, Axis::kBatch), of_keys).value_or(Frame()),
              SkipRearrangements(match.value).frame);
  if (!repeats || repeats->empty()) return {};
  const std::optional<Stripe>& stripe = match.scores.stripe;
  if (stripe && stripe->offset && Intersect(*repeats, stripe->offset->frame) != Frame()) return {};
  std::vector<Result> results = match.results;
  for (Result& result : results) {
    if (result.kind != Result::Kind::kKeyGradient && result.kind != Result::Kind::kValueGradient)
      continue;
    const std::optional<View> sum = SumOver(result.view, *repeats);
    if (!sum) return {};
    result.view = *sum;
  }
  match.results = std::move(results);
  return *repeats;
}

std::vector<Frame> DimensionsOfProduct(const Match& match) {
  return *ByDimension(match.frame, match.product->shape().dims());
}

// Without a band, any of the rows could count as queries. They are the product's longest dimension.
Frame QueryDigits(const Match& match) {
  if (match.scores.stripe) return match.scores.stripe->query;
  Frame longest;
  for (const Frame& it : DimensionsOfProduct(match)) {
    if (Varies(it, Axis::kRow) && SizeOf(it) >= SizeOf(longest)) longest = it;
  }
  return longest;
}

// Keys in memory are [batch, position, head], or else [batch, head, position].
Frame KeyHeadDigits(const Match& match, const Frame& of_keys, const Frame& batch) {
  const Frame after_position(std::ranges::find(of_keys, Axis::kKey, &Digit::axis), of_keys.end());
  Frame heads = Only(after_position, Axis::kBatch);
  if (heads.empty()) {
    for (const Frame& it : DimensionsOfProduct(match)) {
      if (Frame shared = Intersect(it, batch).value_or(Frame()); !shared.empty()) heads = shared;
    }
  }
  const std::optional<Stripe>& stripe = match.scores.stripe;
  return stripe && stripe->offset ? Without(heads, stripe->offset->frame).value_or(Frame()) : heads;
}

bool ComesFirst(const Frame& heads, const Frame& positions, const Frame& in_memory) {
  const std::optional<Frame> both = Intersect(in_memory, Join({heads, positions}));
  return both && !both->empty() && !heads.empty() && !positions.empty() &&
         !Covers(positions, {both->front()});
}

}  // namespace

AttentionAxes::Layout AttentionAxes::OfQueries(const Frame& last) const {
  return query_heads_first ? Layout{batch, heads(), query, last}
                           : Layout{batch, query, heads(), last};
}

AttentionAxes::Layout AttentionAxes::OfKeys(const Frame& last) const {
  return key_heads_first ? Layout{batch, key_heads, key, last}
                         : Layout{batch, key, key_heads, last};
}

std::optional<AttentionAxes> ChooseAxes(Match& match) {
  const Frame of_queries = SkipRearrangements(match.query).frame;
  const Frame of_keys = SkipRearrangements(match.key).frame;
  const Frame repeats = TakeRepeats(match, of_keys);
  const std::optional<Frame> shared = Without(Only(match.frame, Axis::kBatch), repeats);
  if (!shared) return std::nullopt;
  AttentionAxes axes = {
      .key_heads = KeyHeadDigits(match, of_keys, *shared),
      .query = QueryDigits(match),
      .key = Only(match.frame, Axis::kKey),
      .features = WholeAxis(Axis::kFeature, SizeOf(Only(match.key.frame, Axis::kFeature))),
      .value_features =
          WholeAxis(Axis::kValueFeature, SizeOf(Only(match.value.frame, Axis::kValueFeature)))};
  const std::optional<Frame> batch = Without(*shared, axes.key_heads);
  const std::optional<Frame> group = Without(Only(match.frame, Axis::kRow), axes.query);
  if (!batch || !group) return std::nullopt;
  axes.batch = *batch;
  axes.group = Join({repeats, *group});
  axes.query_heads_first = ComesFirst(axes.heads(), axes.query, of_queries);
  axes.key_heads_first = ComesFirst(axes.key_heads, axes.key, of_keys);
  return axes;
}

}  // namespace ferry::attention
