#include "ferry/ir/limits.h"

#include <algorithm>

#include "ferry/support/strings.h"

namespace ferry {
namespace {

std::string TooLarge(std::string_view what) {
  return Cat(what, " exceeds the limit of ", kMaxBytes >> 40, " TiB");
}

std::optional<std::string> FindArrayFault(const Shape& shape, int64_t& total_bytes) {
  if (shape.rank() > kMaxRank) {
    return Cat("rank ", shape.rank(), " exceeds the limit of ", kMaxRank);
  }
  if (shape.is_token() && shape.rank() > 0) return "a token has no dimensions";
  int64_t bytes = ByteWidth(shape.type());
  for (const int64_t size : shape.dims()) {
    if (size < 0) return Cat(shape.ToStringWithoutLayout(), " has a negative dimension");
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes) || bytes > kMaxBytes) {
      return TooLarge(shape.ToStringWithoutLayout());
    }
  }
  total_bytes += bytes;
  if (total_bytes > kMaxBytes) return TooLarge("the tuple");
  return std::nullopt;
}

std::optional<std::string> FindFault(const Shape& shape, int64_t depth, int64_t& total_bytes) {
  if (!shape.is_tuple()) return FindArrayFault(shape, total_bytes);
  if (depth == kMaxTupleDepth) return Cat("tuples nest deeper than the limit of ", kMaxTupleDepth);
  for (const Shape& element : shape.elements()) {
    if (auto fault = FindFault(element, depth + 1, total_bytes)) return fault;
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> FindShapeFault(const Shape& shape) {
  int64_t total_bytes = 0;
  return FindFault(shape, /*depth=*/0, total_bytes);
}

}  // namespace ferry
