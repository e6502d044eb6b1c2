#pragma once

#include <cstdint>
#include <string_view>

#include "ferry/ir/module.h"

namespace ferry {

// Adds instructions to a computation and works out their shapes, which are row-major. A view of a
// value (Reshape, Slice, tuples) is in that value's memory space; all else is on the device.
// It checks nothing: the verifier does.
class Builder {
 public:
  explicit Builder(Computation* computation) : computation_(computation) {}
  // Builds beside `origin`, and gives every instruction its location and metadata.
  explicit Builder(const Instruction* origin) : computation_(origin->parent()), origin_(origin) {}
  Builder(Computation* computation, const Instruction* origin)
      : computation_(computation), origin_(origin) {}

  Computation* computation() const { return computation_; }

  Instruction* Op(Opcode opcode, Shape shape, InstructionSpan operands,
                  Attributes attributes = NoAttrs{}, std::vector<Computation*> callees = {});

  Instruction* Parameter(Shape shape, std::string_view name = {});
  Instruction* Constant(Literal value);
  Instruction* Integer(int64_t value, ElementType type = ElementType::kS32);
  Instruction* Splat(const Shape& shape, double value);
  Instruction* Zeros(const Shape& shape);  // Of an array, a token or a tuple.
  Instruction* Iota(const Shape& shape, int64_t dimension);

  Instruction* Unary(Opcode opcode, Instruction* x);
  Instruction* Binary(Opcode opcode, Instruction* x, Instruction* y);
  Instruction* WithInteger(Opcode opcode, Instruction* x, int64_t y);  // For each element of `x`.
  Instruction* Compare(Comparison direction, Instruction* x, Instruction* y);
  Instruction* Select(Instruction* predicate, Instruction* on_true, Instruction* on_false);

  // These three return `x` itself where they would change nothing.
  Instruction* Convert(Instruction* x, ElementType type);
  Instruction* Reshape(Instruction* x, DimSpan dims);
  Instruction* Transpose(Instruction* x, DimSpan permutation);

  Instruction* Broadcast(Instruction* x, DimSpan dims, DimSpan dimensions = {});
  Instruction* Slice(Instruction* x, DimSpan starts, DimSpan limits, DimSpan strides = {});
  Instruction* SliceInDim(Instruction* x, int64_t dimension, int64_t start, int64_t limit);
  Instruction* DynamicSlice(Instruction* x, InstructionSpan starts, DimSpan sizes);
  Instruction* DynamicUpdateSlice(Instruction* target, Instruction* update, InstructionSpan starts);
  Instruction* Concatenate(InstructionSpan parts, int64_t dimension);
  Instruction* Copy(Instruction* x, MemorySpace to);
  // With `combiner` as the body of a new reducer.
  Instruction* Reduce(Opcode combiner, Instruction* x, Instruction* init, DimSpan dimensions);

  Instruction* Tuple(InstructionSpan elements);
  Instruction* GetTupleElement(Instruction* tuple, int64_t index);
  // The part of `x` at `index`, taken straight from tuple instructions where `x` is made of them.
  Instruction* Part(Instruction* x, const ShapeIndex& index);
  Instructions Leaves(Instruction* x);
  // The inverse of Leaves: nests `leaves` as `structure` is nested.
  Instruction* Nest(const Shape& structure, InstructionSpan leaves);

 private:
  Computation* computation_;
  const Instruction* origin_ = nullptr;
};

}  // namespace ferry
