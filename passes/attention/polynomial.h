// The arithmetic in which score_algebra.h compares the spellings of a softmax.
#pragma once

#include <map>
#include <optional>

namespace ferry::attention {

// A product of numbered unknowns: the power of each, which may be negative and is never zero.
using Monomial = std::map<int, int>;

// A sum of multiples of monomials. Equal values have equal terms, however they were spelt.
class Polynomial {
 public:
  Polynomial() = default;
  Polynomial(const Monomial& monomial, double coefficient) { Add(monomial, coefficient); }
  static Polynomial Constant(double value) { return {{}, value}; }
  static Polynomial Unknown(int number, int power = 1) { return {{{number, power}}, 1}; }

  const std::map<Monomial, double>& terms() const { return terms_; }
  std::optional<Polynomial> Inverse() const;  // Of a single term.
  // The c for which this is c times `unit`. Unset if there is none, or if it would be zero.
  std::optional<double> MultipleOf(const Polynomial& unit) const;

  void Add(const Monomial& monomial, double coefficient);
  friend Polynomial operator+(Polynomial a, const Polynomial& b);
  friend Polynomial operator-(const Polynomial& a, const Polynomial& b);
  friend Polynomial operator*(const Polynomial& a, const Polynomial& b);
  friend bool operator==(const Polynomial&, const Polynomial&) = default;

 private:
  std::map<Monomial, double> terms_;
};

}  // namespace ferry::attention
