#include "ferry/codegen/emitters/index.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <numeric>

namespace ferry {
namespace {

using Kind = IndexAtom::Kind;

int64_t FloorDiv(int64_t value, int64_t divisor) {
  return value / divisor - (value % divisor < 0 ? 1 : 0);
}

// An index as whole * unit + part.
struct Division {
  Index whole;
  Index part;
  int64_t unit;
};

// Takes out what is plainly a multiple of `unit`, leaving a part whose least value is in [0, unit).
Division TakeMultiples(const Index& index, int64_t unit) {
  Division division = {0, index.constant(), unit};
  for (const auto& [atom, coefficient] : index.terms()) {
    if (coefficient % unit == 0) {
      division.whole = division.whole + Index(atom, coefficient / unit);
    } else {
      division.part = division.part + Index(atom, coefficient);
    }
  }
  const int64_t carry = FloorDiv(division.part.min(), unit);
  return {division.whole + carry, division.part - carry * unit, unit};
}

// The division by the largest factor of `size` whose part never reaches it.
Division ExactDivision(const Index& index, int64_t size) {
  Dims coefficients = {0};
  for (const Index::Term& term : index.terms()) coefficients.push_back(std::abs(term.second));
  std::sort(coefficients.begin() + 1, coefficients.end(), std::greater());
  int64_t unit = size;
  for (const int64_t coefficient : coefficients) {
    unit = std::gcd(unit, coefficient);
    Division division = TakeMultiples(index, unit);
    if (division.part.max() < unit) return division;
  }
  return {index, 0, 1};
}

Index MakeAtom(Kind kind, const Index& operand, int64_t size) {
  return Index(operand.terms().front().first->space->Atom(kind, operand, size));
}

Division Divide(const Index& index, int64_t divisor) {
  Division rough = TakeMultiples(index, divisor);
  if (rough.part.max() < divisor) return rough;
  const Division exact = ExactDivision(rough.part, divisor);
  if (exact.unit == 1) {
    return {rough.whole + MakeAtom(Kind::kQuotient, rough.part, divisor),
            MakeAtom(Kind::kRemainder, rough.part, divisor), divisor};
  }
  const Division rest = Divide(exact.whole, divisor / exact.unit);
  return {rough.whole + rest.whole, rest.part * exact.unit + exact.part, divisor};
}

bool IsQuotientOf(const IndexAtom& quotient, const IndexAtom& remainder) {
  return quotient.kind == Kind::kQuotient && quotient.size == remainder.size &&
         quotient.operand == remainder.operand;
}

// What `low` + low.size * `high` comes to, if they are neighbouring digits of one number.
std::optional<Index> JoinDigits(const IndexAtom& low, const IndexAtom& high) {
  if (IsQuotientOf(high, low)) return low.operand;
  if (high.kind != Kind::kRemainder) return std::nullopt;
  const IndexAtom* inner = high.operand.terms().front().first;
  if (high.operand != Index(inner) || !IsQuotientOf(*inner, low)) return std::nullopt;
  return low.operand % (low.size * high.size);
}

// Undoes one division whose quotient and remainder are both in the sum.
std::optional<Index> Recombine(const Index& index) {
  for (const auto& [low, scale] : index.terms()) {
    if (low->kind != Kind::kRemainder) continue;
    for (const auto& [high, coefficient] : index.terms()) {
      if (coefficient != scale * low->size) continue;
      if (const std::optional<Index> joined = JoinDigits(*low, *high)) {
        return index - Index(low, scale) - Index(high, coefficient) + *joined * scale;
      }
    }
  }
  return std::nullopt;
}

Scalar TypeFor(const Index& index, int64_t size = 0) {
  return IndexTypeFor(std::max(index.magnitude(), size));
}

}  // namespace

int64_t Index::min() const {
  int64_t sum = constant_;
  for (const auto& [atom, coefficient] : terms_)
    sum += std::min<int64_t>(coefficient, 0) * atom->max;
  return sum;
}

int64_t Index::max() const { return -(*this * -1).min(); }

int64_t Index::lanes() const {
  int64_t lanes = 1;
  for (const Term& term : terms_) lanes = std::max(lanes, term.first->lanes);
  return lanes;
}

int64_t Index::Alignment(int64_t limit) const {
  int64_t alignment = std::gcd(limit, constant_);
  for (const Term& term : terms_) alignment = std::gcd(alignment, term.second);
  return alignment;
}

std::optional<std::pair<Index, int64_t>> Index::AsStrided() const {
  std::pair<Index, int64_t> strided = {constant_, 0};
  for (const auto& [atom, coefficient] : terms_) {
    if (atom->kind == Kind::kLane) {
      strided.second = coefficient;
    } else if (atom->lanes == 1) {
      strided.first.terms_.emplace_back(atom, coefficient);
    } else {
      return std::nullopt;
    }
  }
  return strided;
}

Index operator+(const Index& a, const Index& b) {
  Index sum = a;
  sum.constant_ += b.constant_;
  for (const auto& [atom, coefficient] : b.terms_) {
    auto* place = std::ranges::lower_bound(sum.terms_, atom->id, {},
                                           [](const Index::Term& term) { return term.first->id; });
    if (place == sum.terms_.end() || place->first != atom) {
      sum.terms_.emplace(place, atom, coefficient);
    } else if (place->second == -coefficient) {
      sum.terms_.erase(place);
    } else {
      place->second += coefficient;
    }
  }
  return sum;
}

Index operator*(const Index& a, int64_t factor) {
  if (factor == 0) return 0;
  Index product = a;
  product.constant_ *= factor;
  for (Index::Term& term : product.terms_) term.second *= factor;
  return product;
}

Index operator/(const Index& index, int64_t divisor) { return Divide(index, divisor).whole; }
Index operator%(const Index& index, int64_t divisor) { return Divide(index, divisor).part; }

Index Confine(const Index& index, int64_t size) {
  if (index.min() >= 0 && index.max() < size) return index;
  if (size <= 1 || index.max() < 0 || index.min() >= size) return 0;
  const Division exact = ExactDivision(index, size);
  if (exact.unit == 1) return MakeAtom(Kind::kConfined, index, size);
  return Confine(exact.whole, size / exact.unit) * exact.unit + exact.part;
}

Coordinates Delinearize(const Index& position, DimSpan dims) {
  Coordinates coordinates(dims.size());
  const int64_t major = std::ranges::find_if(dims, [](int64_t n) { return n != 1; }) - dims.begin();
  Index rest = position;
  for (int64_t i = std::ssize(dims) - 1; i > major; --i) {
    Division division = Divide(rest, dims[i]);
    coordinates[i] = std::move(division.part);
    rest = std::move(division.whole);
  }
  if (major < dims.size()) coordinates[major] = std::move(rest);
  return coordinates;
}

Index Linearize(absl::Span<const Index> coordinates, DimSpan dims) {
  Index position;
  for (size_t i = 0; i < dims.size(); ++i) position = position * dims[i] + coordinates[i];
  while (std::optional<Index> simpler = Recombine(position)) position = *std::move(simpler);
  return position;
}

Index IndexSpace::Variable(Value value, int64_t size) {
  if (size <= 1) return 0;
  if (const std::optional<int64_t> constant = ConstantValue(value)) return *constant;
  return Index(&atoms_.emplace_back(
      IndexAtom{this, std::ssize(atoms_), Kind::kVariable, size - 1, value.lanes(), value}));
}

Index IndexSpace::Lanes(int64_t lanes) {
  return lanes == 1 ? 0 : Index(Atom(Kind::kLane, 0, lanes));
}

const IndexAtom* IndexSpace::Atom(Kind kind, const Index& operand, int64_t size) {
  const IndexAtom*& atom = interned_[{kind, operand, size}];
  if (atom == nullptr) {
    const int64_t max = kind == Kind::kQuotient ? operand.max() / size : size - 1;
    const int64_t lanes = kind == Kind::kLane ? size : operand.lanes();
    atom = &atoms_.emplace_back(
        IndexAtom{this, std::ssize(atoms_), kind, max, lanes, Value(), operand, size});
  }
  return atom;
}

Value IndexSpace::Emit(const Index& index) { return Emit(index, TypeFor(index)); }

Value IndexSpace::Emit(const Index& index, Scalar type) {
  Value sum = b_.Zero(type);
  // What is the same in all lanes is summed once, as scalars.
  for (const bool varying : {false, true}) {
    for (const auto& [atom, coefficient] : index.terms()) {
      if ((atom->lanes > 1) != varying) continue;
      sum = sum + UnsignedCast(EmitAtom(*atom), type) * coefficient;
    }
    if (!varying) sum = sum + index.constant();
  }
  return sum;
}

Value IndexSpace::InRange(const Index& index, int64_t size) {
  if (index.min() >= 0 && index.max() < size) return b_.Bool(true);
  if (size <= 0 || index.max() < 0 || index.min() >= size) return b_.Bool(false);
  const Division exact = ExactDivision(index, size);
  return UnsignedLess(Emit(exact.whole, TypeFor(exact.whole, size)), size / exact.unit);
}

Value IndexSpace::EmitAtom(const IndexAtom& atom) {
  if (atom.kind == Kind::kVariable) return atom.variable;
  if (atom.kind == Kind::kLane) return b_.Iota({Scalar::kI32, atom.lanes});
  if (const Value* known = emitted_.Find(&atom)) return *known;
  const Value operand = Emit(atom.operand, TypeFor(atom.operand, atom.size));
  const Value value = atom.kind == Kind::kQuotient    ? operand / atom.size
                      : atom.kind == Kind::kRemainder ? operand % atom.size
                                                      : UnsignedMin(operand, atom.size - 1);
  emitted_.Add(&atom, value);
  return value;
}

Scalar IndexTypeFor(int64_t magnitude) {
  return magnitude <= std::numeric_limits<int32_t>::max() ? Scalar::kI32 : Scalar::kI64;
}

}  // namespace ferry
