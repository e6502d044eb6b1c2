// Finds attention, and its gradient as autodiff wrote it, around a product of queries and keys.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "ferry/passes/attention/scores.h"

namespace ferry::attention {

// An instruction whose value is a multiple of one of the operations' results.
struct Result {
  // The gradients come first, numbered as the results of an attention-gradient are.
  enum class Kind : uint8_t {
    kQueryGradient,
    kKeyGradient,
    kValueGradient,
    kBiasGradient,
    kOutput
  };
  Kind kind = Kind::kOutput;
  View view;
  double factor = 1;
};

// Once its results are replaced, nothing needs the product.
struct Match {
  Instruction* product = nullptr;
  const Instruction* exponential = nullptr;
  Frame frame;  // The product's.
  View query;
  View key;
  View value;
  std::optional<View> output_gradient;
  Scores scores;
  std::vector<Result> results;
};

// The dots whose results reach an exponential by way of elementwise work and rearrangement alone.
Instructions FindScoreProducts(const Module& module);

// Not found if it does not even look like attention. Any other error says what is in the way.
absl::StatusOr<Match> MatchAttention(Instruction* product, const ValueLinks& links);

}  // namespace ferry::attention
