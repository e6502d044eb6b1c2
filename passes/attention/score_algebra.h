// Follows a product of queries and keys through the program, and writes each value that comes of it
// as a polynomial in a few unknowns: W = exp(scores), sums along a row, masks and other arrays.
//
// Every spelling of a softmax is then W / sum(W), since whatever was subtracted from a row cancels.
// Every spelling of its gradient is one polynomial too, with or without a gradient for the maximum.
#pragma once

#include <map>
#include <vector>

#include "ferry/passes/attention/polynomial.h"
#include "ferry/passes/attention/scores.h"

namespace ferry::attention {

class ScoreAlgebra {
 public:
  struct Value {
    Frame frame;  // Has every row, and all keys or none.
    Polynomial polynomial;
  };
  // An instruction that takes a value and is not itself one.
  struct Exit {
    Instruction* value = nullptr;
    Instruction* user = nullptr;  // Null if the value is a root.
  };

  // `frame` is that of the dot's result.
  ScoreAlgebra(Instruction* product, const Frame& frame, const ValueLinks& links);

  const Value* Find(const Instruction* instruction) const;
  const std::vector<Exit>& exits() const { return exits_; }
  const Instruction* exponential() const { return exponential_; }  // That gives W. May be null.
  // Of W. The error says why they are not attention's.
  const absl::StatusOr<Scores>& scores() const { return scores_; }

  // Whether a division was spelt as a logarithm in an exponent.
  bool subtracts_logarithm() const { return subtracts_logarithm_; }

  bool IsSoftmax(const Polynomial& value);
  // Whether it is W times anything, as attention's weights are, also after dropout.
  bool IsLikeSoftmax(const Polynomial& value) const;

  // A multiple of the gradient of the scores, given an array as that of the softmax.
  struct Gradient {
    View of_softmax;
    double factor = 1;
  };
  std::optional<Gradient> AsGradient(const Polynomial& value);

 private:
  struct Unknown {
    enum class Kind : uint8_t {
      kProduct,
      kArray,
      kCondition,
      kHidden,
      kExp,
      kLog,
      kRowSum,
      kOther
    };
    Kind kind = Kind::kOther;
    bool varies_by_key = false;
    Polynomial argument;  // Of kHidden, kExp, kLog and kRowSum.
    View array;           // For kOther, just the instruction.
    Hiding hiding;        // For kCondition, just the one.
  };
  using Kind = Unknown::Kind;

  std::optional<Value> Evaluate(Instruction& op);
  std::optional<Value> OfBroadcast(const Instruction& op, const Value& operand) const;
  std::optional<Value> OfReduction(Instruction& op, const Value& operand);
  std::optional<Polynomial> OfElementwise(const Instruction& op, const Frame& frame);
  std::optional<Polynomial> OfSelect(const Instruction& op, const Frame& frame);
  bool TestsSignOfPositive(const Instruction& test) const;
  Polynomial OfOperand(Instruction* operand, const Frame& frame);
  Polynomial Indicator(const Conditions& conditions);
  std::optional<Polynomial> Exp(const Instruction& op, const Polynomial& x);
  std::optional<Polynomial> Log(const Polynomial& x);
  Polynomial RowSum(const Polynomial& x);
  Polynomial Multiply(const Polynomial& a, const Polynomial& b) const;
  Polynomial Softmax();
  bool IsPositive(const Polynomial& x) const;

  absl::Status ReadScores(const Polynomial& x, double factor, WrittenScores& written) const;
  int NumberOf(Unknown unknown);
  Polynomial Other(Instruction& op, const Frame& frame);

  const ValueLinks& links_;
  Frame whole_;
  int64_t keys_;
  std::vector<Unknown> unknowns_;
  std::map<const Instruction*, Value> values_;
  std::vector<Exit> exits_;
  const Instruction* exponential_ = nullptr;
  bool subtracts_logarithm_ = false;
  int weights_ = -1;  // The number of W.
  absl::StatusOr<Scores> scores_;
};

}  // namespace ferry::attention
