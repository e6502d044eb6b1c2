#include "ferry/passes/expand/complex_formulas.h"

#include <array>
#include <limits>
#include <numbers>
#include <utility>

namespace ferry {
namespace {

using enum Opcode;
using Z = ComplexTerm;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Term Abs(Term x) { return x.Apply(kAbs); }
Term Sin(Term x) { return x.Apply(kSine); }
Term Cos(Term x) { return x.Apply(kCosine); }
Term IsInfinite(Term x) { return Abs(x) == kInfinity; }
Term IsInfinite(Z z) { return IsInfinite(z.re) | IsInfinite(z.im); }
Term IsFinite(Z z) { return z.re.Apply(kIsFinite) & z.im.Apply(kIsFinite); }
Term Equals(Z z, double real) { return (z.re == real) & (z.im == 0); }
Term Larger(Z z) { return Abs(z.re).Apply(kMaximum, Abs(z.im)); }
Term Smaller(Z z) { return Abs(z.re).Apply(kMinimum, Abs(z.im)); }

// `magnitude` is not negative.
Term WithSignOf(Term magnitude, Term sign) {
  return Select(sign.Compare(Comparison::kLt, sign.Like(0), /*total_order=*/true), -magnitude,
                magnitude);
}

// A product in which a `factor` of zero wins over an infinite or undefined `scale`.
Term Scale(Term factor, Term scale) { return Select(factor == 0, factor, factor * scale); }

Z Constant(Z like, double real) { return {like.re.Like(real), like.re.Like(0)}; }
Z Select(Term predicate, Z x, Z y) {
  return {Select(predicate, x.re, y.re), Select(predicate, x.im, y.im)};
}
Z operator-(Z z) { return {-z.re, -z.im}; }
Z operator+(Z x, Z y) { return {x.re + y.re, x.im + y.im}; }
Z operator-(Z x, Z y) { return {x.re - y.re, x.im - y.im}; }
Z operator+(Z z, double real) { return {z.re + real, z.im}; }
Z operator*(Z z, Term real) { return {z.re * real, z.im * real}; }
Z operator*(Z z, double real) { return z * z.re.Like(real); }
Z operator*(Z x, Z y) { return {x.re * y.re - x.im * y.im, x.re * y.im + x.im * y.re}; }
Z TimesI(Z z) { return {-z.im, z.re}; }
Z OverI(Z z) { return {z.im, -z.re}; }

// Which way an infinite number points: each part is 1 or 0, with its sign.
Z Heading(Z z) {
  const auto unit = [](Term x) {
    return WithSignOf(IsInfinite(x).To(x.value()->shape().type()), x);
  };
  return {unit(z.re), unit(z.im)};
}

// Smith's method, which divides through by the larger part of `y`. Zeros and infinities make that
// undefined, so their limits are put in.
Z operator/(Z x, Z y) {
  const Term flat = Abs(y.re) >= Abs(y.im);
  // The sums below reach twice the larger part.
  const Term shrink =
      Select(Larger(x).Apply(kMaximum, Larger(y)) > 1e38, x.re.Like(0.5), x.re.Like(1));
  const Z top = Select(flat, x, OverI(x)) * shrink;
  const Z bottom = Select(flat, y, OverI(y)) * shrink;
  const Term ratio = bottom.im / bottom.re;
  const Term scale = bottom.re + bottom.im * ratio;
  const Z quotient = {(top.re + top.im * ratio) / scale, (top.im - top.re * ratio) / scale};

  const Z conjugate = {y.re, -y.im};
  Z limit = Select(IsFinite(x) & IsInfinite(y), x * Heading(conjugate) * 0, quotient);
  limit = Select(IsInfinite(x) & IsFinite(y), Heading(x) * conjugate * kInfinity, limit);
  limit = Select(Equals(y, 0), x * WithSignOf(y.re.Like(kInfinity), y.re), limit);
  return Select((quotient.re != quotient.re) & (quotient.im != quotient.im), limit, quotient);
}

Z Exp(Z z) {
  // Where exp(re) overflows, its product with a sine may not.
  const Term large = z.re > 64;
  const Term first = Select(large, z.re * 0.5, z.re).Apply(kExponential);
  const Term second = Select(large, first, first.Like(1));
  return {Scale(first, Cos(z.im)) * second,
          Select(z.im == 0, z.im, Scale(first, Sin(z.im)) * second)};
}

Z ExpMinusOne(Z z) {
  const Z exp = Exp(z);
  const Term half_sine = Sin(z.im * 0.5);
  const Term near_zero = z.re.Apply(kExponentialMinusOne) * Cos(z.im) - 2 * half_sine * half_sine;
  return {Select(Abs(z.re) < 1, near_zero, exp.re - 1), exp.im};
}

Z Log(Z z) {
  const Term larger = Larger(z);
  const Term smaller = Smaller(z);
  const Term ratio = Select(larger == 0, larger, smaller / larger);
  const Term near_one = (larger > 0.5) & (larger < 2);
  const Term excess =
      Select(near_one, (larger - 1) * (larger + 1) + smaller * smaller, ratio * ratio);
  const Term log_modulus =
      Select(near_one, larger.Like(0), larger.Apply(kLog)) + 0.5 * excess.Apply(kLogPlusOne);
  return {Select(IsInfinite(z), larger.Like(kInfinity), log_modulus), z.im.Apply(kAtan2, z.re)};
}

Z LogPlusOne(Z z) {
  const Z log = Log(z + 1);
  const Term near_zero = 0.5 * (z.re * (z.re + 2) + z.im * z.im).Apply(kLogPlusOne);
  return {Select(Larger(z) < 0.5, near_zero, log.re), log.im};
}

Z Sqrt(Z z) {
  // Scaled by a square, so that neither the largest nor the smallest numbers leave the range.
  const Term root_of_scale = Select(Larger(z) > 1, z.re.Like(0.5), z.re.Like(2));
  const Z scaled = z * (root_of_scale * root_of_scale);
  const Term major = ((Abs(scaled.re) + Modulus(scaled)) * 0.5).Apply(kSqrt) / root_of_scale;
  const Term minor = Select(major == 0, major, Abs(z.im) / (2 * major));
  const Term left = z.re < 0;
  const Z root = {Select(left, minor, major), WithSignOf(Select(left, major, minor), z.im)};
  return Select(IsInfinite(z.im), Z{Abs(z.im), z.im}, root);
}

Z Power(Z x, Z y) {
  const Z power = Select(Equals(x, 0) & (y.re > 0), Constant(x, 0), Exp(y * Log(x)));
  return Select(Equals(y, 0) | Equals(x, 1), Constant(x, 1), power);
}

Z Sinh(Z z) { return {Scale(z.re.Apply(kSinh), Cos(z.im)), Scale(Sin(z.im), z.re.Apply(kCosh))}; }

Z Cosh(Z z) {
  const Term sinh = z.re.Apply(kSinh);
  return {z.re.Apply(kCosh) * Cos(z.im), Select(z.im == 0, z.im, Scale(sinh, Sin(z.im)))};
}

// This and the inverse functions follow Kahan, "Branch Cuts for Complex Elementary Functions".
Z Tanh(Z z) {
  const Term tan = z.im.Apply(kTan);
  const Term sinh = z.re.Apply(kSinh);
  const Term secant_squared = 1 + tan * tan;
  const Term scale = 1 + secant_squared * sinh * sinh;
  const Z moderate = {Scale(sinh, secant_squared * z.re.Apply(kCosh) / scale),
                      Scale(tan, 1 / scale)};
  const Z saturated = {WithSignOf(z.re.Like(1), z.re),
                       Scale((-2 * Abs(z.re)).Apply(kExponential), 4 * tan / secant_squared)};
  return Select(Abs(z.re) > 20, saturated, moderate);
}

Z Asin(Z z) {
  const Z a = Sqrt(-z + 1);
  const Z b = Sqrt(z + 1);
  return {z.re.Apply(kAtan2, a.re * b.re - a.im * b.im), (a.re * b.im - a.im * b.re).Apply(kAsinh)};
}

Z Acos(Z z) { return {2 * Sqrt(-z + 1).re.Apply(kAtan2, Sqrt(z + 1).re), -Asin(z).im}; }

Z Acosh(Z z) {
  const Z acos = Acos(z);
  return {Abs(acos.im), WithSignOf(acos.re, z.im)};
}

Z Sign(Z z) {
  // Scaled so that the modulus neither overflows nor is subnormal.
  const Z scaled = z * Select(Larger(z) > 1, z.re.Like(0.5), z.re.Like(0x1p60));
  const Term modulus = Modulus(scaled);
  return Select(modulus == 0, z, Z{scaled.re / modulus, scaled.im / modulus});
}

constexpr auto kFormulas = std::to_array<std::pair<Opcode, ComplexFormula>>({
    {kAcos, [](Z x, Z) { return Acos(x); }},
    {kAcosh, [](Z x, Z) { return Acosh(x); }},
    {kAdd, [](Z x, Z y) { return x + y; }},
    {kAsin, [](Z x, Z) { return Asin(x); }},
    {kAsinh, [](Z x, Z) { return TimesI(Asin(OverI(x))); }},
    {kAtan2, [](Z x, Z y) { return OverI(Log((y + TimesI(x)) / Sqrt(x * x + y * y))); }},
    {kAtanh, [](Z x, Z) { return (LogPlusOne(x) - LogPlusOne(-x)) * 0.5; }},
    {kCbrt, [](Z x, Z) { return Exp(Log(x) * (1.0 / 3)); }},
    {kCosh, [](Z x, Z) { return Cosh(x); }},
    {kCosine, [](Z x, Z) { return Cosh(TimesI(x)); }},
    {kDivide, [](Z x, Z y) { return x / y; }},
    {kExp2, [](Z x, Z) { return Exp(x * std::numbers::ln2); }},
    {kExponential, [](Z x, Z) { return Exp(x); }},
    {kExponentialMinusOne, [](Z x, Z) { return ExpMinusOne(x); }},
    {kLog, [](Z x, Z) { return Log(x); }},
    {kLog2, [](Z x, Z) { return Log(x) * std::numbers::log2e; }},
    {kLogPlusOne, [](Z x, Z) { return LogPlusOne(x); }},
    {kLogistic, [](Z x, Z) { return Constant(x, 1) / (Exp(-x) + 1); }},
    {kMaximum, [](Z x, Z y) { return Select(CompareComplex(Comparison::kLt, x, y), y, x); }},
    {kMinimum, [](Z x, Z y) { return Select(CompareComplex(Comparison::kLt, y, x), y, x); }},
    {kMultiply, [](Z x, Z y) { return x * y; }},
    {kNegate, [](Z x, Z) { return -x; }},
    {kPower, Power},
    {kRsqrt, [](Z x, Z) { return Constant(x, 1) / Sqrt(x); }},
    {kSign, [](Z x, Z) { return Sign(x); }},
    {kSine, [](Z x, Z) { return OverI(Sinh(TimesI(x))); }},
    {kSinh, [](Z x, Z) { return Sinh(x); }},
    {kSqrt, [](Z x, Z) { return Sqrt(x); }},
    {kSubtract, [](Z x, Z y) { return x - y; }},
    {kTan, [](Z x, Z) { return OverI(Tanh(TimesI(x))); }},
    {kTanh, [](Z x, Z) { return Tanh(x); }},
});

}  // namespace

ComplexFormula FindComplexFormula(Opcode opcode) {
  for (const auto& [key, formula] : kFormulas) {
    if (key == opcode) return formula;
  }
  return nullptr;
}

Term Modulus(Z z) {
  const Term larger = Larger(z);
  const Term ratio = Smaller(z) / larger;
  return Select(IsInfinite(z), larger.Like(kInfinity),
                Scale(larger, (1 + ratio * ratio).Apply(kSqrt)));
}

Term CompareComplex(Comparison direction, Z x, Z y) {
  return Select(x.re == y.re, x.im.Compare(direction, y.im), x.re.Compare(direction, y.re));
}

}  // namespace ferry
