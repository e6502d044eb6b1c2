// What the scatter and sort emitters share: both work on several arrays of one shape at once.
#pragma once

#include <vector>

#include "ferry/codegen/scalar/element.h"
#include "ferry/ir/instruction.h"

namespace ferry {

// Arrays that are read and written at the same index.
struct ArrayGroup {
  ArrayGroup With(ValueSpan other_pointers) const {
    return {types, Values(other_pointers.begin(), other_pointers.end())};
  }

  Elements Load(Value index, int64_t lanes = 1) const;
  void Store(ElementSpan elements, Value index) const;

  std::vector<ElementType> types;
  Values pointers;
};

// The element types of a step's results.
std::vector<ElementType> ResultTypes(const Instruction& step);

// For a step that reaches its first operands only through its results, and only reads the others.
std::vector<KernelArgument> InPlaceArguments(const Instruction& step, bool takes_scratch);

// A thread for each of `count` items, and a guarded call of `body` with the thread's item.
LaunchDimensions ThreadPerItem(int64_t count);
void WithOwnItem(KernelBuilder& b, int64_t count, Scalar index,
                 absl::FunctionRef<void(Value)> body);

}  // namespace ferry
