#pragma once

#include "ferry/ir/element_type.h"

namespace ferry {

// The type in which libraries and long sums compute on `type`: f32 for narrower floats.
inline ElementType WidenedType(ElementType type) {
  return IsFloat(type) && ByteWidth(type) < 4 ? ElementType::kF32 : type;
}

}  // namespace ferry
