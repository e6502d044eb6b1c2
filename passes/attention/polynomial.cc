#include "ferry/passes/attention/polynomial.h"

#include <cmath>

namespace ferry::attention {
namespace {

// Coefficients are products of a program's constants, in doubles and in any order.
bool AreClose(double a, double b) { return std::abs(a - b) <= 1e-12 * std::abs(a); }

}  // namespace

std::optional<Polynomial> Polynomial::Inverse() const {
  if (terms_.size() != 1) return std::nullopt;
  Monomial inverse = terms_.begin()->first;
  for (auto& [unknown, power] : inverse) power = -power;
  return Polynomial(inverse, 1 / terms_.begin()->second);
}

std::optional<double> Polynomial::MultipleOf(const Polynomial& unit) const {
  if (terms_.empty() || terms_.size() != unit.terms_.size()) return std::nullopt;
  const double factor = terms_.begin()->second / unit.terms_.begin()->second;
  for (const auto& [monomial, coefficient] : unit.terms_) {
    const auto own = terms_.find(monomial);
    if (own == terms_.end() || !AreClose(own->second, factor * coefficient)) return std::nullopt;
  }
  return factor;
}

void Polynomial::Add(const Monomial& monomial, double coefficient) {
  double& sum = terms_[monomial];
  if (AreClose(sum, -coefficient)) {
    terms_.erase(monomial);
  } else {
    sum += coefficient;
  }
}

Polynomial operator+(Polynomial a, const Polynomial& b) {
  for (const auto& [monomial, coefficient] : b.terms_) a.Add(monomial, coefficient);
  return a;
}

Polynomial operator-(const Polynomial& a, const Polynomial& b) {
  return a + b * Polynomial::Constant(-1);
}

Polynomial operator*(const Polynomial& a, const Polynomial& b) {
  Polynomial product;
  for (const auto& [first, first_coefficient] : a.terms_) {
    for (const auto& [second, second_coefficient] : b.terms_) {
      Monomial monomial = first;
      for (const auto& [unknown, power] : second) {
        monomial[unknown] += power;
        if (monomial[unknown] == 0) monomial.erase(unknown);
      }
      product.Add(monomial, first_coefficient * second_coefficient);
    }
  }
  return product;
}

}  // namespace ferry::attention
