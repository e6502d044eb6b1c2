#include "ferry/tools/ferry-run/summary.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ferry/api/comparison.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

constexpr int64_t kShownElements = 8;

std::string Statistics(const Literal& array) {
  const int64_t count = array.shape().element_count();
  double least = std::numeric_limits<double>::infinity();
  double most = -least;
  double sum = 0;
  int64_t finite = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double value = array.GetDouble(i);
    if (!std::isfinite(value)) continue;
    least = std::min(least, value);
    most = std::max(most, value);
    sum += value;
    ++finite;
  }
  std::string text;
  if (finite > 0) {
    Append(text, " min=", least, " max=", most, " mean=", sum / static_cast<double>(finite));
  }
  if (finite < count) Append(text, " not-finite=", count - finite);
  return text;
}

}  // namespace

std::string Summarize(const Literal& array) {
  const Shape& shape = array.shape();
  std::string text = shape.ToStringWithoutLayout();
  if (shape.is_token()) return text;
  if (shape.rank() == 0) return Cat(text, " ", FormatElement(array, 0));
  text += " {";
  for (int64_t i = 0; i < std::min(shape.element_count(), kShownElements); ++i) {
    Append(text, i == 0 ? "" : ", ", FormatElement(array, i));
  }
  if (shape.element_count() <= kShownElements) return text + "}";
  return Cat(text, ", ...}", IsComplex(shape.type()) ? "" : Statistics(array));
}

}  // namespace ferry
