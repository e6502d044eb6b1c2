// Where each element of a scatter's updates goes.
#pragma once

#include <cstdint>

#include "ferry/codegen/emitters/index.h"
#include "ferry/ir/instruction.h"

namespace ferry {

class ScatterGeometry {
 public:
  // Row-major positions, in the type of the value that they were asked for with.
  struct Route {
    Value source;
    Value target;
    Value in_bounds;  // Of the whole window. If not, `target` means nothing.
  };

  explicit ScatterGeometry(const Instruction& scatter);

  int64_t update_count() const { return updates_.element_count(); }
  int64_t target_count() const { return operand_.element_count(); }
  bool is_empty() const { return update_count() == 0 || target_count() == 0; }
  bool is_unique() const { return attrs_.unique_indices || update_count() == Product(window_); }
  Scalar index_type() const { return IndexTypeFor(2 * std::max(update_count(), target_count())); }

  // How many elements at a time are neighbours both in the updates and in the operand.
  int64_t RunLength() const;

  // Of the update at a row-major position. `indices` points to the scatter's indices.
  Route RouteOf(Value position, Value indices) const;
  // Of the first element of a run. Runs are numbered window by window.
  Route RouteOfRun(Value number, Value indices) const;

 private:
  Route RouteAt(IndexSpace& space, const Coordinates& update, Value indices, Scalar type) const;

  const ScatterAttrs& attrs_;
  const Shape& operand_;
  const Shape& indices_;
  const Shape& updates_;
  Dims site_dims_;  // Of the updates: those that select an index vector.
  Dims operand_window_dims_;
  Dims window_;  // Its size in each dimension of the operand.
};

}  // namespace ferry
