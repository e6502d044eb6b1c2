#include "ferry/tools/ferry-run/summary.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "ferry/api/comparison.h"
#include "ferry/support/math.h"
#include "ferry/support/strings.h"
#include "ferry/support/thread_pool.h"

namespace ferry {
namespace {

constexpr int64_t kShownElements = 8;
constexpr int64_t kBlockElements = 1 << 16;

// Of the finite elements among some.
struct Totals {
  void Add(const Totals& other) {
    least = std::min(least, other.least);
    most = std::max(most, other.most);
    sum += other.sum;
    count += other.count;
  }

  double least = std::numeric_limits<double>::infinity();
  double most = -std::numeric_limits<double>::infinity();
  double sum = 0;
  int64_t count = 0;
};

// In blocks of a fixed size, so that the sum does not depend on the number of threads.
Totals FiniteTotals(const Literal& array) {
  const int64_t count = array.shape().element_count();
  std::vector<Totals> blocks(CeilDiv(count, kBlockElements));
  ParallelFor(std::ssize(blocks), [&](int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block) {
      Totals totals;
      for (int64_t i = block * kBlockElements; i < std::min(count, (block + 1) * kBlockElements);
           ++i) {
        const double value = array.GetDouble(i);
        if (std::isfinite(value)) totals.Add({value, value, value, 1});
      }
      blocks[block] = totals;
    }
  });
  Totals all;
  for (const Totals& block : blocks) all.Add(block);
  return all;
}

std::string Statistics(const Literal& array) {
  const int64_t count = array.shape().element_count();
  const auto [least, most, sum, finite] = FiniteTotals(array);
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
