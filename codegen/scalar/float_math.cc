#include "ferry/codegen/scalar/float_math.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "ferry/codegen/mlir/hooks.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

using std::numbers::ln2;
using std::numbers::log2e;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// ln 2 in two parts. The first is so short that its product with an exponent is exact.
constexpr double kLn2High = 355.0 / 512;
constexpr double kLn2Low = -2.12194440054690582768e-4;

// What the inline functions need to know of a float type.
struct Precision {
  Scalar integer;
  int mantissa_bits;
  int bias;
  int exp_terms;  // Of the series below, for an error under half a unit in the last place.
  int log_terms;
};

Precision PrecisionOf(Value x) {
  return x.scalar() == Scalar::kF32 ? Precision{Scalar::kI32, 23, 127, 7, 5}
                                    : Precision{Scalar::kI64, 52, 1023, 13, 10};
}

Value Bits(Value x) { return Bitcast(x, {PrecisionOf(x).integer, x.lanes()}); }
Value Abs(Value x) { return x.builder().Apply(Primitive::kAbs, {x}); }
Value CopySign(Value x, Value sign) { return x.builder().Apply(Primitive::kCopySign, {x, sign}); }
Value IsInteger(Value x) { return Eq(x.builder().Apply(Primitive::kTruncate, {x}), x); }

Value Fma(Value a, Operand b, Operand c) {
  return a.builder().Apply(Primitive::kFma, {a, b.Like(a), c.Like(a)});
}

// Both keep a NaN, and are one instruction on the CPU.
Value AtMost(Value x, double bound) { return Select(x > bound, bound, x); }
Value AtLeast(Value x, double bound) { return Select(x < bound, bound, x); }

// The sum of coefficient(k) * x^k over k < terms.
Value Polynomial(Value x, int terms, absl::FunctionRef<double(int)> coefficient) {
  Value sum = x.builder().Float(x.type(), coefficient(terms - 1));
  for (int k = terms - 2; k >= 0; --k) sum = Fma(sum, x, coefficient(k));
  return sum;
}

double Factorial(int n) { return n <= 1 ? 1 : n * Factorial(n - 1); }

Value CallOnLanes(std::string_view function, ValueSpan operands) {
  const int64_t lanes = std::ranges::max(operands, {}, &Value::lanes).lanes();
  Values results;
  for (int64_t lane = 0; lane < lanes; ++lane) {
    Values arguments;
    for (const Value operand : operands) arguments.push_back(Extract(operand, lane));
    results.push_back(operands[0].builder().Call(function, operands[0].scalar(), arguments));
  }
  return FromLanes(results);
}

bool HasApproximations(Value x) {
  const Target& target = x.builder().target();
  return x.scalar() == Scalar::kF32 && target.uses_gpu_kernels() &&
         target.kind != Target::Kind::kAmd && target.warp_size == 32;
}

Value Divide(Operand a, Value b) {
  return HasApproximations(b) ? CallOnLanes(kApproximateDivideHook, {a.Like(b), b}) : a / b;
}

// exp(x) = 2^exponent * (1 + excess).
struct SplitExp {
  Value exponent;
  Value excess;
};

SplitExp Split(Value x) {
  const Precision precision = PrecisionOf(x);
  // Adding this rounds to an integer, and leaves that integer in the low bits.
  const Value shift = x.builder().Float(x.type(), std::ldexp(1.5, precision.mantissa_bits));
  const Value shifted = Fma(x, log2e, shift);
  const Value n = shifted - shift;
  const Value r = Fma(n, -kLn2Low, Fma(n, -kLn2High, x));
  const Value tail =
      Polynomial(r, precision.exp_terms - 1, [](int k) { return 1 / Factorial(k + 2); });
  return {Bits(shifted) - Bits(shift), Fma(r * r, tail, r)};
}

Value PowerOfTwo(Value exponent, Value like) {
  const Precision precision = PrecisionOf(like);
  return Bitcast((exponent + precision.bias) << precision.mantissa_bits, like.type());
}

Value ApproximateExp(Value x) {
  constexpr double kLn2F32 = static_cast<float>(ln2);
  const Value t = x * log2e;
  // Makes up for the rounding of t. It is nonsense only where 2^t is 0 or infinite.
  const Value correction = Fma(t, kLn2F32 - ln2, Fma(t, -kLn2F32, x)) + 1;
  return CallOnLanes(kApproximateExp2Hook, {t}) * Select(correction > 0.5, correction, 0.5);
}

Value Exp(Value x) {
  if (HasApproximations(x)) return ApproximateExp(x);
  const Precision precision = PrecisionOf(x);
  // Underflowing is slow on many CPUs, and masked softmaxes are full of it.
  const Value vanishes = x < -ln2 * (precision.bias + precision.mantissa_bits);
  const auto [exponent, excess] = Split(Select(vanishes, 0, AtMost(x, ln2 * (precision.bias + 2))));
  // In two steps, which reaches the denormals and infinity.
  const Value half = SignedShiftRight(exponent, 1);
  const Value scale = PowerOfTwo(half, x);
  return Select(vanishes, 0, Fma(excess, scale, scale) * PowerOfTwo(exponent - half, x));
}

// Beyond this, the 1 of exp(x) - 1 or the exponential itself is lost in rounding.
constexpr double kExpSwamps = 40;

// For |x| <= kExpSwamps.
Value BoundedExpm1(Value x) {
  const auto [exponent, excess] = Split(x);
  const Value scale = PowerOfTwo(exponent, x);
  return Fma(scale, excess, scale - 1);
}

Value Expm1(Value x) {
  const Value moderate = CopySign(BoundedExpm1(AtLeast(x, -kExpSwamps)), x);
  return Select(x > kExpSwamps, Exp(x), moderate);
}

Value Tanh(Value x) {
  const Value grown = BoundedExpm1(AtMost(Abs(x) * 2, kExpSwamps));
  if (!HasApproximations(x)) return CopySign(grown / (grown + 2), x);
  // An approximate quotient must still saturate at exactly 1.
  return CopySign(Select(Eq(grown + 2, grown), 1, AtMost(Divide(grown, grown + 2), 1)), x);
}

Value Logistic(Value x) {
  const Value decayed = Exp(-Abs(x));
  return Divide(Select(x < 0, decayed, 1), decayed + 1);
}

// With x = 2^e * m and m near 1, log x = e ln 2 + 2 atanh((m - 1) / (m + 1)).
Value Log(Value x) {
  const Precision precision = PrecisionOf(x);
  const int mantissa_bits = precision.mantissa_bits;
  const Value denormal = x < std::ldexp(1.0, 1 - precision.bias);
  const Value bits = Bits(Select(denormal, x * std::ldexp(1.0, mantissa_bits), x));
  const Value least_m = x.builder().Float(x.type(), std::numbers::sqrt2 / 2);
  const Value exponent = SignedShiftRight(bits - Bits(least_m), mantissa_bits);
  const Value m = Bitcast(bits - (exponent << mantissa_bits), x.type());
  const Value scaled_e = SignedCast(SignedCast(exponent, Scalar::kI32), x.scalar());
  const Value e = Select(denormal, scaled_e - mantissa_bits, scaled_e);

  const Value s = Divide(m - 1, m + 1);
  const Value series =
      Polynomial(s * s, precision.log_terms, [](int k) { return 2.0 / (2 * k + 1); });
  const Value finite = Fma(e, kLn2High, Fma(s, series, e * kLn2Low));
  return Select(x > 0, Select(x < kInfinity, finite, x),
                Select(Eq(x, 0), x.builder().Float(x.type(), -kInfinity), kNan));
}

// The quotient makes up for the rounding of 1 + x.
Value Log1p(Value x) {
  const Value sum = x + 1;
  return Select(Eq(sum, 1) | Eq(x, kInfinity), x, Log(sum) * Divide(x, sum - 1));
}

Value ErfF32(Value x) {
  // A weighted least-squares fit of log(erfc(x)) on [1, 4]. From 4 on, erf rounds to 1.
  static constexpr std::array kLogErfc = {-9.65681276e-4, -1.12454522,   -6.42373502e-1,
                                          -9.94432792e-2, 2.00963691e-2, -2.51757144e-3,
                                          1.43363155e-4};
  const Value near =
      x * Polynomial(x * x, 11, [](int k) {
        return (k % 2 == 0 ? 2 : -2) * std::numbers::inv_sqrtpi / (Factorial(k) * (2 * k + 1));
      });
  const Value log_erfc =
      Polynomial(AtMost(Abs(x), 4), kLogErfc.size(), [](int k) { return kLogErfc[k]; });
  return Select(Abs(x) < 1, near, CopySign(1 - Exp(log_erfc), x));
}

// In f64, as the exponential magnifies the logarithm's error by up to a hundred.
Value PowerF32(Value x, Value y) {
  const Value log = Log(SignedCast(Abs(x), Scalar::kF64));
  const Value magnitude = SignedCast(Exp(log * SignedCast(y, Scalar::kF64)), Scalar::kF32);
  const Value is_odd = IsInteger(y) & ~IsInteger(y * 0.5);
  const Value is_one = Eq(y, 0) | Eq(x, 1) | (Eq(x, -1) & Eq(Abs(y), kInfinity));
  const Value is_imaginary = (x < 0) & (x > -kInfinity) & ~IsInteger(y);
  return Select(is_one, 1,
                Select(is_imaginary, kNan, Select(is_odd, CopySign(magnitude, x), magnitude)));
}

Value Rsqrt(Value x) {
  if (HasApproximations(x)) return CallOnLanes(kApproximateRsqrtHook, {x});
  return 1 / x.builder().Apply(Primitive::kSqrt, {x});
}

// The C name of a function that libm, libdevice and ocml all have.
std::string_view LibraryName(Opcode opcode) {
  switch (opcode) {
    case Opcode::kCosine:
      return "cos";
    case Opcode::kSine:
      return "sin";
    case Opcode::kPower:
      return "pow";
    case Opcode::kRemainder:
      return "fmod";
    default:
      return Spelling(opcode);
  }
}

Value CallLibrary(Opcode opcode, ValueSpan operands) {
  const std::string_view name = LibraryName(opcode);
  const bool is_f32 = operands[0].scalar() == Scalar::kF32;
  const Target::Kind kind = operands[0].builder().target().kind;
  return CallOnLanes(kind == Target::Kind::kAmd ? Cat("__ocml_", name, is_f32 ? "_f32" : "_f64")
                                                : Cat(kind == Target::Kind::kNvidia ? "__nv_" : "",
                                                      name, is_f32 ? "f" : ""),
                     operands);
}

}  // namespace

Value EmitFloatMath(Opcode opcode, ValueSpan operands, ElementType result_type) {
  const Value x = operands[0];
  const bool is_f32 = x.scalar() == Scalar::kF32;
  // The hardware's tanh has 11 good bits, and its exponential at least 17 without a correction.
  const int needed_bits = HasApproximations(x) ? InfoOf(result_type).mantissa_bits + 1 : INT32_MAX;
  switch (opcode) {
    case Opcode::kDivide:
      return Divide(x, operands[1]);
    case Opcode::kSqrt:
      return x.builder().Apply(Primitive::kSqrt, {x});
    case Opcode::kRsqrt:
      return Rsqrt(x);
    case Opcode::kExponential:
      return needed_bits < 17 ? CallOnLanes(kApproximateExp2Hook, {x * log2e}) : Exp(x);
    case Opcode::kExponentialMinusOne:
      return Expm1(x);
    case Opcode::kTanh:
      return needed_bits < 11 ? CallOnLanes(kApproximateTanhHook, {x}) : Tanh(x);
    case Opcode::kLogistic:
      return Logistic(x);
    case Opcode::kLog:
      return Log(x);
    case Opcode::kLogPlusOne:
      return Log1p(x);
    case Opcode::kErf:
      return is_f32 ? ErfF32(x) : CallLibrary(opcode, operands);
    case Opcode::kPower:
      return is_f32 ? PowerF32(x, operands[1]) : CallLibrary(opcode, operands);
    default:
      return CallLibrary(opcode, operands);
  }
}

}  // namespace ferry
