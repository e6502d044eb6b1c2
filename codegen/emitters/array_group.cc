#include "ferry/codegen/emitters/array_group.h"

#include <algorithm>

#include "ferry/support/math.h"

namespace ferry {

Elements ArrayGroup::Load(Value index, int64_t lanes) const {
  Elements elements;
  for (size_t i = 0; i < types.size(); ++i) {
    elements.push_back(LoadElement(types[i], lanes, pointers[i], index));
  }
  return elements;
}

void ArrayGroup::Store(ElementSpan elements, Value index) const {
  for (size_t i = 0; i < types.size(); ++i) StoreElement(elements[i], pointers[i], index);
}

std::vector<ElementType> ResultTypes(const Instruction& step) {
  std::vector<ElementType> types;
  for (const Shape& leaf : step.shape().Leaves()) types.push_back(leaf.type());
  return types;
}

std::vector<KernelArgument> InPlaceArguments(const Instruction& step, bool takes_scratch) {
  const int64_t results = step.shape().leaf_count();
  std::vector<KernelArgument> arguments(results);
  arguments.resize(step.operand_count(), {.read_only = true});
  arguments.resize(step.operand_count() + results + (takes_scratch ? 1 : 0), {.no_alias = true});
  return arguments;
}

LaunchDimensions ThreadPerItem(int64_t count) {
  const int64_t threads = std::min<int64_t>(count, 256);
  return {CeilDiv(count, threads), threads};
}

void WithOwnItem(KernelBuilder& b, int64_t count, Scalar index,
                 absl::FunctionRef<void(Value)> body) {
  const Value item = b.BlockId(index) * ThreadPerItem(count).threads + b.ThreadId(index);
  b.If(item < count, [&] { body(item); });
}

}  // namespace ferry
