#pragma once

#include <map>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "ferry/runtime/ordering/interval_map.h"
#include "ferry/runtime/program/program.h"
#include "ferry/runtime/program/scalar_expr.h"

namespace ferry {

// Where a program's bytes are once some have gone to the disk. An argument or a result goes whole.
// Temporaries are packed without gaps, on the host and in a new allocation on the disk.
class Relocation {
 public:
  // Changes the allocations and the signature of `program`, which must outlive this. `spills` are
  // in order, and do not overlap.
  Relocation(Program& program, const std::vector<Slice>& spills);

  // In order. There is always one.
  absl::InlinedVector<PlacedSlice, 1> PartsOf(const Slice& slice) const;
  // Of what is in one place.
  PlacedSlice operator()(const Slice& slice) const;
  ScalarExprPtr operator()(const ScalarExprPtr& expression);

 private:
  const Program& program_;
  std::map<Address, Slice> moved_;  // By the old end of each part of the temporaries.
  absl::flat_hash_map<ScalarExprPtr, ScalarExprPtr> expressions_;
};

}  // namespace ferry
