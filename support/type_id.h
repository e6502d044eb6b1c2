#pragma once

namespace ferry {

// Tells types apart at run time, for maps that are keyed by type.
using TypeId = const void*;

template <typename T>
TypeId TypeIdOf() {
  static char tag;  // Not const, or a linker could merge the tags of different types.
  return &tag;
}

}  // namespace ferry
