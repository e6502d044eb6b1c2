#include "ferry/tools/ferry-run/summary.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "absl/strings/str_join.h"
#include "ferry/api/arrays/comparison.h"
#include "ferry/support/math.h"
#include "ferry/support/status.h"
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
void AddFinite(const Literal& array, Totals& all) {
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
  for (const Totals& block : blocks) all.Add(block);
}

std::string RangeAndMean(const Totals& totals, int64_t count) {
  const auto [least, most, sum, finite] = totals;
  std::string text;
  if (finite > 0) {
    Append(text, " min=", least, " max=", most, " mean=", sum / static_cast<double>(finite));
  }
  if (finite < count) Append(text, " not-finite=", count - finite);
  return text;
}

}  // namespace

absl::StatusOr<std::string> Summarize(const ArraySource& array) {
  const Shape& shape = array.shape;
  std::string type = shape.ToStringWithoutLayout();
  if (shape.is_token()) return type;
  const int64_t count = shape.element_count();
  std::vector<std::string> shown;
  Totals totals;
  FERRY_RETURN_IF_ERROR(ForEachPart(array, [&](const Literal& part) {
    while (std::ssize(shown) < std::min(count, kShownElements)) {
      shown.push_back(FormatElement(part, std::ssize(shown)));
    }
    if (count > kShownElements && !IsComplex(shape.type())) AddFinite(part, totals);
    return absl::OkStatus();
  }));
  if (shape.rank() == 0) return Cat(type, " ", shown[0]);
  const std::string text = Cat(type, " {", absl::StrJoin(shown, ", "));
  if (count <= kShownElements) return text + "}";
  return Cat(text, ", ...}", IsComplex(shape.type()) ? "" : RangeAndMean(totals, count));
}

}  // namespace ferry
