// Loads and stores at symbolic indices.
#pragma once

#include <optional>

#include "ferry/codegen/emitters/index.h"
#include "ferry/codegen/scalar/element.h"

namespace ferry {

// Elements in memory, reached by the widest access that the form of the index allows.
class ArrayView {
 public:
  // `pointer` is aligned to kKernelAlignment.
  ArrayView(IndexSpace& space, ElementType type, Value pointer)
      : space_(&space), type_(type), pointer_(pointer) {}

  // As wide as `position`.
  Element Load(const Index& position) const;
  // `element` is as wide as `position`, or a scalar.
  void Store(const Element& element, const Index& position) const;

 private:
  struct Address {
    Value pointer;
    Value offset;
    int64_t alignment;
  };

  Address AddressOf(const Index& position) const;
  // For lanes that share elements, as those of packed integers or of a group's scale do.
  std::optional<Element> LoadAndSpread(const Index& position) const;

  IndexSpace* space_;
  ElementType type_;
  Value pointer_;
};

}  // namespace ferry
