#include "ferry/ir/lapack_descriptor.h"

#include <algorithm>
#include <array>

namespace ferry {

std::string_view LapackName(LapackRoutine routine, bool is_complex) {
  static constexpr std::array<std::array<std::string_view, 2>, kLapackRoutineCount> kNames = {{
      {"getrf", "getrf"},
      {"geqrf", "geqrf"},
      {"geqp3", "geqp3"},
      {"orgqr", "ungqr"},
      {"ormqr", "unmqr"},
      {"syevd", "heevd"},
      {"gesdd", "gesdd"},
      {"gesvd", "gesvd"},
      {"geev", "geev"},
      {"gees", "gees"},
      {"gehrd", "gehrd"},
      {"sytrd", "hetrd"},
      {"potrf", "potrf"},
      {"trsm", "trsm"},
      {"gtsv", "gtsv"},
  }};
  return kNames.at(static_cast<size_t>(routine))[is_complex];
}

LapackSignature SignatureOf(const LapackDescriptor& call) {
  using enum LapackRoutine;
  const int64_t m = call.m;
  const int64_t n = call.n;
  const int64_t least = std::min(m, n);
  const int64_t order = call.side == 'L' ? m : n;
  const int64_t off_diagonal = std::max<int64_t>(n - 1, 0);
  const ElementType real = RealTypeOf(call.type);
  const bool is_complex = IsComplex(call.type);
  const auto numbers = [&](auto... dims) { return Shape(call.type, {dims...}); };
  const auto reals = [&](int64_t count) { return Shape(real, {count}); };
  const auto integers = [](int64_t count) { return Shape(ElementType::kS32, {count}); };
  const Shape a = numbers(m, n);
  const Shape square = numbers(n, n);
  const Shape status = Shape::Scalar(ElementType::kS32);

  switch (call.routine) {
    case kGetrf:
      return {{a}, {a, integers(least), status}, {{0, 0}}};
    case kGeqrf:
      return {{a}, {a, numbers(least)}, {{0, 0}}};
    case kGeqp3:
      return {{a, integers(n)}, {a, integers(n), numbers(least)}, {{0, 0}, {1, 1}}};
    case kOrgqr:
      return {{a, numbers(call.reflectors)}, {a}, {{0, 0}}};
    case kOrmqr:
      return {{numbers(order, call.reflector_columns), numbers(call.reflectors), a}, {a}, {{2, 0}}};
    case kSyevd:
      return {{square}, {square, reals(n), status}, {{0, 0}}};
    case kGesdd:
    case kGesvd:
      return {{a},
              {a, reals(least), numbers(m, call.has_square_vectors ? m : least),
               numbers(call.has_square_vectors ? n : least, n), status},
              {{0, 0}}};
    case kGeev: {
      if (is_complex) return {{square}, {numbers(n), square, square, status}};
      const Shape vectors(ComplexTypeOf(real), {n, n});
      return {{square}, {reals(n), reals(n), vectors, vectors, status}};
    }
    case kGees:
      if (is_complex) return {{square}, {square, square, numbers(n), status, status}, {{0, 0}}};
      return {{square}, {square, square, reals(n), reals(n), status, status}, {{0, 0}}};
    case kGehrd:
      return {{square}, {square, numbers(off_diagonal), status}, {{0, 0}}};
    case kSytrd:
      return {{square},
              {square, reals(n), reals(off_diagonal), numbers(off_diagonal), status},
              {{0, 0}}};
    case kPotrf:
      return {{square}, {square, status}, {{0, 0}}};
    case kTrsm:
      return {{numbers(order, order), a}, {a}, {{1, 0}}};
    case kGtsv:
      return {{numbers(m), numbers(m), numbers(m), a},
              {numbers(m), numbers(m), numbers(m), a, status},
              {{0, 0}, {1, 1}, {2, 2}, {3, 3}}};
  }
  return {};
}

}  // namespace ferry
