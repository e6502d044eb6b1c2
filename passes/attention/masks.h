// What a mask's arithmetic comes to: the conditions under which it has one of two values.
#pragma once

#include <optional>
#include <vector>

#include "ferry/passes/attention/value_links.h"

namespace ferry::attention {

// The keys for which key - query - offset lies in a band.
struct Stripe {
  Frame query;  // The digits of a row that make a query's position.
  // An integer array that varies at most along the batch, and its sign in the offset.
  std::optional<View> offset;
  int64_t sign = 1;
  Band band;
};

// That an array's element equals `value`, or does not.
struct Condition {
  View array;
  Literal value;
  bool is_negated = false;
  std::optional<Stripe> stripe;  // Where that holds, apart from the negation.

  Condition Negated() const { return {array, value, !is_negated, stripe}; }
  // With the negation.
  std::optional<Stripe> AsStripe() const;
};

using Conditions = std::vector<Condition>;

// An array that is `inside` wherever all conditions hold, and `outside` elsewhere. A constant has
// none.
struct Choice {
  Conditions conditions;
  Literal inside;
  Literal outside;
};

// Always set for a pred, which is at worst a condition of its own.
std::optional<Choice> AsChoice(const View& view, int64_t key_count, const ValueLinks& links);

// The same choice, with inside and outside exchanged. Unset unless it has just one condition.
std::optional<Choice> Flipped(const Choice& choice);

bool AreAlike(const Condition& a, const Condition& b, const ValueLinks& links);
// Whether they differ at most in their bands.
bool HaveOneOrigin(const Stripe& a, const Stripe& b, const ValueLinks& links);
// The keys that lie in both.
Band Narrowest(const Band& a, const Band& b);

}  // namespace ferry::attention
