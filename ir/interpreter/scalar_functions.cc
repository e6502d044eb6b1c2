#include "ferry/ir/interpreter/scalar_functions.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>
#include <utility>

namespace ferry::interpreter {
namespace {

using enum Opcode;

double Maximum(double x, double y) {
  return std::isnan(x) || x > y || (x == y && std::signbit(y)) ? x : y;
}

double Minimum(double x, double y) { return -Maximum(-x, -y); }

double Sign(double x, double /*y*/) { return std::isnan(x) || x == 0 ? x : std::copysign(1, x); }

constexpr auto kRealFunctions = std::to_array<std::pair<Opcode, RealFunction>>({
    {kAbs, [](double x, double) { return std::abs(x); }},
    {kAcos, [](double x, double) { return std::acos(x); }},
    {kAcosh, [](double x, double) { return std::acosh(x); }},
    {kAdd, [](double x, double y) { return x + y; }},
    {kAsin, [](double x, double) { return std::asin(x); }},
    {kAsinh, [](double x, double) { return std::asinh(x); }},
    {kAtan2, [](double x, double y) { return std::atan2(x, y); }},
    {kAtanh, [](double x, double) { return std::atanh(x); }},
    {kCbrt, [](double x, double) { return std::cbrt(x); }},
    {kCeil, [](double x, double) { return std::ceil(x); }},
    {kCosh, [](double x, double) { return std::cosh(x); }},
    {kCosine, [](double x, double) { return std::cos(x); }},
    {kDivide, [](double x, double y) { return x / y; }},
    {kErf, [](double x, double) { return std::erf(x); }},
    {kExp2, [](double x, double) { return std::exp2(x); }},
    {kExponential, [](double x, double) { return std::exp(x); }},
    {kExponentialMinusOne, [](double x, double) { return std::expm1(x); }},
    {kFloor, [](double x, double) { return std::floor(x); }},
    {kImag, [](double, double) { return 0.0; }},
    {kLog, [](double x, double) { return std::log(x); }},
    {kLog2, [](double x, double) { return std::log2(x); }},
    {kLogPlusOne, [](double x, double) { return std::log1p(x); }},
    {kLogistic,
     [](double x, double) { return (x < 0 ? std::exp(x) : 1) / (1 + std::exp(-std::abs(x))); }},
    {kMaximum, Maximum},
    {kMinimum, Minimum},
    {kMultiply, [](double x, double y) { return x * y; }},
    {kNegate, [](double x, double) { return -x; }},
    {kPower, [](double x, double y) { return std::pow(x, y); }},
    {kReal, [](double x, double) { return x; }},
    {kRemainder, [](double x, double y) { return std::fmod(x, y); }},
    {kRoundNearestAfz, [](double x, double) { return std::round(x); }},
    {kRoundNearestEven, [](double x, double) { return std::nearbyint(x); }},
    {kRsqrt, [](double x, double) { return 1 / std::sqrt(x); }},
    {kSign, Sign},
    {kSine, [](double x, double) { return std::sin(x); }},
    {kSinh, [](double x, double) { return std::sinh(x); }},
    {kSqrt, [](double x, double) { return std::sqrt(x); }},
    {kSubtract, [](double x, double y) { return x - y; }},
    {kTan, [](double x, double) { return std::tan(x); }},
    {kTanh, [](double x, double) { return std::tanh(x); }},
});

// Near zero, exp(x) - 1 = 2 exp(x / 2) sinh(x / 2) cancels nothing.
Complex ComplexExpMinusOne(Complex x, Complex /*y*/) {
  return std::abs(x) < 1 ? 2.0 * std::exp(x / 2.0) * std::sinh(x / 2.0) : std::exp(x) - 1.0;
}

// Near zero, log(1 + x) = 2 atanh(x / (2 + x)) loses no digits of x.
Complex ComplexLogPlusOne(Complex x, Complex /*y*/) {
  return std::abs(x) < 0.5 ? 2.0 * std::atanh(x / (2.0 + x)) : std::log(1.0 + x);
}

Complex ComplexPower(Complex x, Complex y) {
  if (y == 0.0 || x == 1.0) return 1;
  if (x == 0.0 && y.real() > 0) return 0;
  return std::exp(Multiply(y, std::log(x)));
}

Complex ComplexAtan2(Complex x, Complex y) {
  const Complex i(0, 1);
  return -i * std::log((y + i * x) / std::sqrt(x * x + y * y));
}

constexpr auto kComplexFunctions = std::to_array<std::pair<Opcode, ComplexFunction>>({
    {kAbs, [](Complex x, Complex) { return Complex(std::abs(x)); }},
    {kAcos, [](Complex x, Complex) { return std::acos(x); }},
    {kAcosh, [](Complex x, Complex) { return std::acosh(x); }},
    {kAdd, [](Complex x, Complex y) { return x + y; }},
    {kAsin, [](Complex x, Complex) { return std::asin(x); }},
    {kAsinh, [](Complex x, Complex) { return std::asinh(x); }},
    {kAtan2, ComplexAtan2},
    {kAtanh, [](Complex x, Complex) { return std::atanh(x); }},
    {kCbrt, [](Complex x, Complex) { return std::pow(x, 1.0 / 3); }},
    {kComplex, [](Complex x, Complex y) { return Complex(x.real(), y.real()); }},
    {kCosh, [](Complex x, Complex) { return std::cosh(x); }},
    {kCosine, [](Complex x, Complex) { return std::cos(x); }},
    {kDivide, [](Complex x, Complex y) { return x / y; }},
    {kExp2, [](Complex x, Complex) { return std::exp(x * std::numbers::ln2); }},
    {kLog2, [](Complex x, Complex) { return std::log(x) * std::numbers::log2e; }},
    {kExponential, [](Complex x, Complex) { return std::exp(x); }},
    {kExponentialMinusOne, ComplexExpMinusOne},
    {kImag, [](Complex x, Complex) { return Complex(x.imag()); }},
    {kLog, [](Complex x, Complex) { return std::log(x); }},
    {kLogPlusOne, ComplexLogPlusOne},
    {kLogistic, [](Complex x, Complex) { return 1.0 / (1.0 + std::exp(-x)); }},
    {kMaximum, [](Complex x, Complex y) { return Less(x, y) ? y : x; }},
    {kMinimum, [](Complex x, Complex y) { return Less(y, x) ? y : x; }},
    {kMultiply, Multiply},
    {kNegate, [](Complex x, Complex) { return -x; }},
    {kPower, ComplexPower},
    {kReal, [](Complex x, Complex) { return Complex(x.real()); }},
    {kRsqrt, [](Complex x, Complex) { return 1.0 / std::sqrt(x); }},
    {kSign, [](Complex x, Complex) { return x == 0.0 ? x : x / std::abs(x); }},
    {kSine, [](Complex x, Complex) { return std::sin(x); }},
    {kSinh, [](Complex x, Complex) { return std::sinh(x); }},
    {kSqrt, [](Complex x, Complex) { return std::sqrt(x); }},
    {kSubtract, [](Complex x, Complex y) { return x - y; }},
    {kTan, [](Complex x, Complex) { return std::tan(x); }},
    {kTanh, [](Complex x, Complex) { return std::tanh(x); }},
});

// The element's bits at the top of a word, with zeros below.
uint64_t AtTop(uint64_t x, ElementType type) { return x << (64 - BitWidth(type)); }

bool IsNegative(uint64_t x, ElementType type) {
  return IsSigned(type) && static_cast<int64_t>(x) < 0;
}

uint64_t IntegerAbs(uint64_t x, uint64_t /*y*/, ElementType type) {
  return IsNegative(x, type) ? 0 - x : x;
}

uint64_t CountLeadingZeros(uint64_t x, uint64_t /*y*/, ElementType type) {
  return std::min<uint64_t>(std::countl_zero(AtTop(x, type)), BitWidth(type));
}

uint64_t CountOnes(uint64_t x, uint64_t /*y*/, ElementType type) {
  return std::popcount(AtTop(x, type));
}

// A shift's amount is unsigned, and one of the whole width or more shifts everything out.
uint64_t ShiftLeft(uint64_t x, uint64_t y, ElementType type) {
  return y < BitWidth(type) ? x << y : 0;
}

uint64_t ShiftRightLogical(uint64_t x, uint64_t y, ElementType type) {
  return y < BitWidth(type) ? AtTop(x, type) >> (64 - BitWidth(type) + y) : 0;
}

uint64_t ShiftRightArithmetic(uint64_t x, uint64_t y, ElementType type) {
  return static_cast<int64_t>(AtTop(x, type)) >>
         (64 - BitWidth(type) + std::min<uint64_t>(y, BitWidth(type) - 1));
}

uint64_t MultiplyHigh(uint64_t x, uint64_t y, ElementType type) {
  const auto wide = [&](uint64_t value) {
    return static_cast<unsigned __int128>(IsSigned(type) ? __int128{static_cast<int64_t>(value)}
                                                         : __int128{value});
  };
  return static_cast<uint64_t>(wide(x) * wide(y) >> BitWidth(type));
}

uint64_t IntegerPower(uint64_t x, uint64_t y, ElementType type) {
  if (IsNegative(y, type) && IntegerAbs(x, 0, type) != 1) return 0;
  uint64_t result = 1;
  for (; y != 0; y >>= 1, x *= x) {
    if ((y & 1) != 0) result *= x;
  }
  return result;
}

constexpr auto kIntegerFunctions = std::to_array<std::pair<Opcode, IntegerFunction>>({
    {kAbs, IntegerAbs},
    {kCountLeadingZeros, CountLeadingZeros},
    {kMultiplyHigh, MultiplyHigh},
    {kPopcnt, CountOnes},
    {kPower, IntegerPower},
    {kShiftLeft, ShiftLeft},
    {kShiftRightArithmetic, ShiftRightArithmetic},
    {kShiftRightLogical, ShiftRightLogical},
});

template <typename Function, size_t kRows>
Function Find(const std::array<std::pair<Opcode, Function>, kRows>& table, Opcode opcode) {
  for (const auto& [key, function] : table) {
    if (key == opcode) return function;
  }
  return nullptr;
}

}  // namespace

RealFunction FindRealFunction(Opcode opcode) { return Find(kRealFunctions, opcode); }
ComplexFunction FindComplexFunction(Opcode opcode) { return Find(kComplexFunctions, opcode); }
IntegerFunction FindIntegerFunction(Opcode opcode) { return Find(kIntegerFunctions, opcode); }

}  // namespace ferry::interpreter
