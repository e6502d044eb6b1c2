// Which element of attention's scores each element of an array stands for, however the program has
// reshaped and transposed it.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ferry/ir/builder.h"

namespace ferry::attention {

// The axes of the product of queries and keys. A row is a query of any head that shares the keys.
enum class Axis : uint8_t { kBatch, kRow, kKey, kFeature, kValueFeature };

// A part of a coordinate along an axis: (coordinate / weight) % size.
struct Digit {
  Axis axis = Axis::kBatch;
  int64_t weight = 1;
  int64_t size = 1;
  friend bool operator==(const Digit&, const Digit&) = default;
};

// The digits of an array's row-major position, major first. None has size 1, and neighbours that
// could be one digit are joined. A reshape therefore keeps the frame. An array repeats along the
// digits that its frame lacks.
using Frame = std::vector<Digit>;

Frame WholeAxis(Axis axis, int64_t size);
Frame Join(absl::Span<const Frame> parts);
int64_t SizeOf(const Frame& frame);
Frame Only(const Frame& frame, Axis axis);
bool Varies(const Frame& frame, Axis axis);

// The functions below give nothing where a boundary falls within a digit that it does not divide.

// A frame for each dimension.
std::optional<std::vector<Frame>> ByDimension(const Frame& frame, DimSpan dims);
Frame Pick(const std::vector<Frame>& dimensions, DimSpan numbers);

// The digits of `frame` that `other` has, or lacks, in the order of `frame`.
std::optional<Frame> Intersect(const Frame& frame, const Frame& other);
std::optional<Frame> Without(const Frame& frame, const Frame& other);
bool Covers(const Frame& frame, const Frame& other);

// The frames of a dot's operands, given that of its result and the axis that it sums over.
struct FactorFrames {
  Frame lhs;
  Frame rhs;
};
std::optional<FactorFrames> FramesOfFactors(const Instruction& dot, const Frame& result,
                                            Axis summed);

// `value`, whose frame is `from`, as an array of `dims` whose frame is `to`. It is repeated along
// the digits that it lacks, and summed along those that `to` lacks.
Instruction* Rearrange(Builder& b, Instruction* value, const Frame& from, const Frame& to,
                       DimSpan dims);

}  // namespace ferry::attention
