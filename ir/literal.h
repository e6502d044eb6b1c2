#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/types/span.h"
#include "ferry/ir/shape.h"

namespace ferry {

// The value of one array (or token), dense and row-major. Copies share bytes until one is written.
class Literal {
 public:
  Literal() : Literal(Shape::Token()) {}
  explicit Literal(const Shape& shape);  // All zeros. Drops the shape's layout.
  static Literal FromInteger(ElementType type, int64_t value);  // Scalars of any type.
  static Literal FromDouble(ElementType type, double value);

  const Shape& shape() const { return shape_; }
  absl::Span<const std::byte> bytes() const { return *bytes_; }
  absl::Span<std::byte> mutable_bytes();

  // The same bytes under another shape of the same size.
  Literal Reinterpret(const Shape& shape) const;

  // Elements by row-major position.
  uint64_t GetBits(int64_t i) const;                       // Zero-extended. Not for c128.
  int64_t GetInteger(int64_t i) const;                     // pred and integers; u64 wraps.
  double GetDouble(int64_t i) const;                       // Any real type.
  std::complex<double> GetComplex(int64_t i) const;        // Any type.
  void SetBits(int64_t i, uint64_t bits);                  // Keeps the low bits.
  void SetInteger(int64_t i, int64_t value);               // Any type; integers wrap.
  void SetDouble(int64_t i, double value);                 // Any type; must fit an integer type.
  void SetComplex(int64_t i, std::complex<double> value);  // Complex types.

  // Whether there are elements, all with the same bits.
  bool IsSplat() const;

  // Bitwise: NaN equals itself, and the two zeros differ.
  friend bool operator==(const Literal& a, const Literal& b);

 private:
  Shape shape_;
  std::shared_ptr<std::vector<std::byte>> bytes_;
};

}  // namespace ferry
