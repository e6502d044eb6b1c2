// Symbolic indices. An index is a sum of multiples of atoms whose ranges are known, so that taking
// a position apart into coordinates and putting it together again costs nothing, and so that its
// form tells whether the lanes of a vector are neighbours in memory, and how they are aligned.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <optional>
#include <tuple>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "ferry/codegen/emitters/scoped_cache.h"
#include "ferry/codegen/mlir/kernel_builder.h"
#include "ferry/ir/shape.h"

namespace ferry {

struct IndexAtom;
class IndexSpace;

class Index {
 public:
  using Term = std::pair<const IndexAtom*, int64_t>;  // An atom and its coefficient.

  // NOLINTNEXTLINE(google-explicit-constructor): a number is an index.
  Index(int64_t constant = 0) : constant_(constant) {}
  explicit Index(const IndexAtom* atom, int64_t coefficient = 1) : terms_{{atom, coefficient}} {}

  int64_t constant() const { return constant_; }
  absl::Span<const Term> terms() const { return terms_; }
  int64_t min() const;
  int64_t max() const;
  int64_t magnitude() const { return std::max(-min(), max()); }
  int64_t lanes() const;  // 1 if it is the same in all lanes.
  // The largest power of two, up to `limit`, that is sure to divide it.
  int64_t Alignment(int64_t limit) const;
  // The index of lane 0 and the step from lane to lane, if that is constant.
  std::optional<std::pair<Index, int64_t>> AsStrided() const;

  friend Index operator+(const Index& a, const Index& b);
  friend Index operator*(const Index& a, int64_t factor);
  friend Index operator-(const Index& a, const Index& b) { return a + b * -1; }
  friend bool operator==(const Index&, const Index&) = default;
  template <typename H>
  friend H AbslHashValue(H hash, const Index& index) {
    return H::combine(std::move(hash), index.constant_, index.terms_);
  }

 private:
  int64_t constant_ = 0;
  absl::InlinedVector<Term, 3> terms_;  // In the order in which the atoms were made.
};

// Rounding down, for a positive divisor.
Index operator/(const Index& index, int64_t divisor);
Index operator%(const Index& index, int64_t divisor);

// Equal to `index` where that is in [0, size), and elsewhere some number that is.
Index Confine(const Index& index, int64_t size);

using Coordinates = absl::InlinedVector<Index, 4>;

// Between a row-major position and coordinates. Both must be within `dims`.
Coordinates Delinearize(const Index& position, DimSpan dims);
Index Linearize(absl::Span<const Index> coordinates, DimSpan dims);

// A number in [0, max] that sums cannot express.
struct IndexAtom {
  enum class Kind : uint8_t { kVariable, kLane, kQuotient, kRemainder, kConfined };

  IndexSpace* space;
  int64_t id;
  Kind kind;
  int64_t max;
  int64_t lanes;
  Value variable;
  Index operand;  // Of the last three kinds, which divide it by, or confine it to, `size`.
  int64_t size;
};

// Owns the atoms of one kernel, and turns indices into code.
class IndexSpace {
 public:
  explicit IndexSpace(KernelBuilder& b) : b_(b) {}
  IndexSpace(const IndexSpace&) = delete;
  IndexSpace& operator=(const IndexSpace&) = delete;

  KernelBuilder& builder() const { return b_; }

  // An integer, or a vector of them, that is in [0, size) wherever the index is used.
  Index Variable(Value value, int64_t size);
  // 0, 1, ..., lanes - 1 in the lanes of a vector.
  Index Lanes(int64_t lanes);
  // Equal arguments give the same atom. Simplifies nothing, unlike the operators above.
  const IndexAtom* Atom(IndexAtom::Kind kind, const Index& operand, int64_t size);

  // In 32 bits if its range allows.
  Value Emit(const Index& index);
  Value Emit(const Index& index, Scalar type);
  Value InRange(const Index& index, int64_t size);

  // Around the body of a loop or branch.
  void EnterScope() { emitted_.Enter(); }
  void LeaveScope() { emitted_.Leave(); }

 private:
  Value EmitAtom(const IndexAtom& atom);

  KernelBuilder& b_;
  std::deque<IndexAtom> atoms_;
  absl::flat_hash_map<std::tuple<IndexAtom::Kind, Index, int64_t>, const IndexAtom*> interned_;
  ScopedCache<const IndexAtom*, Value> emitted_;
};

// The narrower of kI32 and kI64 that holds numbers of this magnitude.
Scalar IndexTypeFor(int64_t magnitude);

}  // namespace ferry
