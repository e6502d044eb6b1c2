#pragma once

#include <cstdint>

#include "ferry/ir/collective_descriptor.h"

namespace ferry {

// out = a `reduction` b on the CPU, for what IsLibraryReduction accepts. `out` may be either.
void ReduceElements(Opcode reduction, ElementType type, void* out, const void* a, const void* b,
                    int64_t count);

}  // namespace ferry
