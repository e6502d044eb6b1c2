#include "ferry/passes/rewriting/overwrite.h"

#include "ferry/ir/builder.h"

namespace ferry {

Computation* AddOverwriter(const Instruction& origin, ElementType type) {
  Builder b(origin.module().AddComputation("overwrite"), &origin);
  b.Parameter(Shape::Scalar(type), "old");
  b.computation()->set_root(b.Parameter(Shape::Scalar(type), "new"));
  return b.computation();
}

bool Overwrites(const Computation& combiner) { return combiner.root() == combiner.parameter(1); }

}  // namespace ferry
