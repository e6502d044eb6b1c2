#include "ferry/passes/placement/spaces.h"

namespace ferry {

void SetSpaces(Shape& shape, absl::FunctionRef<bool(int64_t)> on_host) {
  int64_t number = 0;
  for (const ShapeIndex& index : shape.LeafIndices()) {
    Shape& leaf = shape.at(index);
    const bool wanted = on_host(number++);
    if (leaf.on_host() != wanted)
      leaf.set_space(wanted ? MemorySpace::kHost : MemorySpace::kDevice);
  }
}

void CopySpaces(const Shape& from, Shape& to) {
  const std::vector<ShapeIndex> indices = from.LeafIndices();
  SetSpaces(to, [&](int64_t i) { return from.at(indices[i]).on_host(); });
}

}  // namespace ferry
