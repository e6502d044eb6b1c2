// Boxes of arrays whose position may be known only at run time, and values restricted to them.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ferry/ir/builder.h"
#include "ferry/passes/simplify/updates/scope.h"

namespace ferry {

// `index + offset`, clamped as a dynamic slice's start is.
struct BoxStart {
  Instruction* index = nullptr;  // An integer scalar that is not constant, or null.
  int64_t offset = 0;

  friend bool operator==(const BoxStart&, const BoxStart&) = default;
};

struct Box {
  static Box Whole(const Dims& dims) { return {dims, dims, std::vector<BoxStart>(dims.size())}; }
  // Of a slice without strides, a dynamic-slice or a dynamic-update-slice.
  static std::optional<Box> Of(const Instruction& access);

  void Narrow(int64_t dim, Instruction* index, int64_t offset, int64_t size);
  bool IsPartial(int64_t dim) const { return sizes[dim] != dims[dim]; }
  Dims PartialDims() const;
  int64_t Highest(int64_t dim) const { return dims[dim] - sizes[dim]; }
  // Whether it has at most a quarter of the elements.
  bool IsSmall() const { return 4 * Product(sizes) <= Product(dims); }
  bool Misses(const Box& other) const;  // False where that is unknown.

  Box OnDims(DimSpan kept) const;
  // In an array that has the same dimensions but for those of size 1.
  Box Reshaped(const Dims& new_dims) const;

  friend bool operator==(const Box&, const Box&) = default;

  Dims dims;  // Of the array.
  Dims sizes;
  std::vector<BoxStart> starts;
};

// Whether it is a reshape that only adds or drops dimensions of size 1.
bool IsUnitReshape(const Instruction& x);

// A comparison of an iota with a scalar, or two that bound it, and the box beyond which it is
// `outside`. Where no start is clamped, it has the opposite value all through the box.
struct BoxMask {
  Box box;
  bool outside = false;
};

std::optional<BoxMask> AsBoxMask(const Instruction& value);

// Whether `x` is an integer iota whose type holds all its positions.
bool IsExactIota(const Instruction& x);

// The box of a pad that only puts its operand among more elements.
std::optional<Box> PaddedBox(const Instruction& pad);

class BoxBuilder : public Builder {
 public:
  BoxBuilder(const UpdateScope& scope, const Instruction* origin)
      : Builder(origin), scope_(scope) {}

  bool IsInRange(const Box& box, int64_t dim) const;       // Whether no clamping happens.
  Instruction* ClampedStart(const Box& box, int64_t dim);  // As an s32.

  // `inner`, a box of `outer`'s elements, as a box of the array.
  Box Compose(const Box& outer, Box inner);

  Instruction* Read(Instruction* array, const Box& box);
  Instruction* Write(Instruction* array, Instruction* update, const Box& box);
  // The same value as Read, computed from as little of its operands as can be.
  Instruction* Restrict(Instruction* value, const Box& box);

 private:
  Instructions Starts(const Box& box);
  Instruction* Restrict(Instruction* value, const Box& box, int& budget);

  const UpdateScope& scope_;
};

}  // namespace ferry
