#include "ferry/api/arrays/comparison.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "ferry/ir/interpreter/arrays.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

using Complex = std::complex<double>;

double DefaultRelativeTolerance(ElementType type) {
  if (type == ElementType::kF64) return 1e-13;
  if (type == ElementType::kF32) return 1e-5;
  if (type == ElementType::kF16) return 4e-3;
  if (type == ElementType::kBF16) return 3e-2;
  if (type == ElementType::kF8E8M0FNU) return 0;  // A unit in its last place would admit any less.
  return std::ldexp(1, -InfoOf(type).mantissa_bits);
}

// With zero for the parts that are not finite.
Complex FiniteParts(Complex x) {
  return {std::isfinite(x.real()) ? x.real() : 0, std::isfinite(x.imag()) ? x.imag() : 0};
}

// A median, so that outliers cannot loosen the tolerance.
double TypicalMagnitude(const Literal& array) {
  std::vector<double> sizes;
  for (int64_t i = 0; i < array.shape().element_count(); ++i) {
    if (const double size = std::abs(FiniteParts(array.GetComplex(i))); size > 0) {
      sizes.push_back(size);
    }
  }
  if (sizes.empty()) return 0;
  const auto median = sizes.begin() + (std::ssize(sizes) - 1) / 2;
  std::ranges::nth_element(sizes, median);
  return std::min(*median, 1.0);
}

bool SpecialValuesAgree(double got, double want) {
  return (std::isfinite(got) && std::isfinite(want)) || got == want ||
         (std::isnan(got) && std::isnan(want));
}

bool Close(Complex got, Complex want, double relative, double absolute) {
  return SpecialValuesAgree(got.real(), want.real()) &&
         SpecialValuesAgree(got.imag(), want.imag()) &&
         std::abs(FiniteParts(got) - FiniteParts(want)) <=
             absolute + relative * std::abs(FiniteParts(want));
}

// The text that follows the result's name.
std::optional<std::string> ArrayDifference(const Literal& got, const Literal& want,
                                           const Tolerance& tolerance) {
  if (got == want) return std::nullopt;
  const Shape& shape = want.shape();
  if (got.shape() != shape) {
    return Cat(" is ", got.shape().ToStringWithoutLayout(), ", expected ",
               shape.ToStringWithoutLayout());
  }
  const ElementType part = RealTypeOf(shape.type());
  const double relative = tolerance.relative.value_or(DefaultRelativeTolerance(part));
  const double absolute =
      tolerance.absolute ? *tolerance.absolute : relative * TypicalMagnitude(want);
  int64_t first = 0;
  int64_t count = 0;
  for (int64_t i = 0; i < shape.element_count(); ++i) {
    const bool same = IsFloat(part)
                          ? Close(got.GetComplex(i), want.GetComplex(i), relative, absolute)
                          : got.GetBits(i) == want.GetBits(i);
    if (!same && count++ == 0) first = i;
  }
  if (count == 0) return std::nullopt;
  return Cat(" at [", absl::StrJoin(interpreter::Coordinates(first, shape.dims()), ","), "] is ",
             FormatElement(got, first), ", expected ", FormatElement(want, first), " (", count,
             " of ", shape.element_count(), " elements differ",
             IsFloat(part) ? Cat(" by more than ", absolute, " + ", relative, " * |expected|") : "",
             ")");
}

}  // namespace

std::optional<std::string> FindDifference(absl::Span<const Literal> got,
                                          absl::Span<const Literal> want,
                                          const Tolerance& tolerance) {
  if (got.size() != want.size()) return Cat("got ", got.size(), " results, expected ", want.size());
  for (size_t i = 0; i < got.size(); ++i) {
    if (const auto difference = ArrayDifference(got[i], want[i], tolerance)) {
      return Cat("result ", i, *difference);
    }
  }
  return std::nullopt;
}

std::string FormatElement(const Literal& array, int64_t position) {
  const ElementType type = array.shape().type();
  if (type == ElementType::kPred) return array.GetBits(position) != 0 ? "true" : "false";
  if (IsSigned(type)) return Cat(array.GetInteger(position));
  if (IsUnsigned(type)) return Cat(array.GetBits(position));
  const int digits =
      1 + static_cast<int>(std::ceil((InfoOf(type).mantissa_bits + 1) * std::log10(2)));
  const Complex value = array.GetComplex(position);
  if (IsFloat(type)) return absl::StrFormat("%.*g", digits, value.real());
  return absl::StrFormat("(%.*g, %.*g)", digits, value.real(), digits, value.imag());
}

}  // namespace ferry
