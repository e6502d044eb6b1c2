#include "ferry/codegen/emitters/scatter_geometry.h"

#include "ferry/codegen/scalar/element.h"

namespace ferry {

ScatterGeometry::ScatterGeometry(const Instruction& scatter)
    : attrs_(scatter.attrs<ScatterAttrs>()),
      operand_(scatter.operand(0)->shape()),
      indices_(scatter.operand(scatter.operand_count() / 2)->shape()),
      updates_(scatter.operands().back()->shape()),
      site_dims_(OtherDims(updates_.rank(), attrs_.update_window_dims)),
      window_(operand_.rank(), 1) {
  Dims without_window = attrs_.inserted_window_dims;
  for (const int64_t dim : attrs_.input_batching_dims) without_window.push_back(dim);
  operand_window_dims_ = OtherDims(operand_.rank(), without_window);
  for (size_t i = 0; i < operand_window_dims_.size(); ++i) {
    window_[operand_window_dims_[i]] = updates_.dim(attrs_.update_window_dims[i]);
  }
}

int64_t ScatterGeometry::RunLength() const {
  const Dims update_strides = RowMajorStrides(updates_.dims());
  const Dims operand_strides = RowMajorStrides(operand_.dims());
  int64_t run = 1;
  for (int64_t i = std::ssize(operand_window_dims_) - 1; i >= 0; --i) {
    const int64_t dim = operand_window_dims_[i];
    if (window_[dim] == 1) continue;
    if (operand_strides[dim] != run || update_strides[attrs_.update_window_dims[i]] != run) break;
    run *= window_[dim];
  }
  return run;
}

ScatterGeometry::Route ScatterGeometry::RouteOf(Value position, Value indices) const {
  IndexSpace space(position.builder());
  const Index flat = space.Variable(position, update_count());
  return RouteAt(space, Delinearize(flat, updates_.dims()), indices, position.scalar());
}

ScatterGeometry::Route ScatterGeometry::RouteOfRun(Value number, Value indices) const {
  IndexSpace space(number.builder());
  const Index flat = space.Variable(number, update_count() / RunLength()) * RunLength();
  Dims order = site_dims_;
  for (const int64_t dim : attrs_.update_window_dims) order.push_back(dim);
  const Coordinates ordered = Delinearize(flat, Permute(updates_.dims(), order));
  Coordinates update(order.size());
  for (size_t i = 0; i < order.size(); ++i) update[order[i]] = ordered[i];
  return RouteAt(space, update, indices, number.scalar());
}

ScatterGeometry::Route ScatterGeometry::RouteAt(IndexSpace& space, const Coordinates& update,
                                                Value indices, Scalar type) const {
  Coordinates target(operand_.rank());
  for (size_t i = 0; i < operand_window_dims_.size(); ++i) {
    target[operand_window_dims_[i]] = update[attrs_.update_window_dims[i]];
  }
  Coordinates site;
  for (const int64_t dim : site_dims_) site.push_back(update[dim]);
  const bool has_vector_dim = attrs_.index_vector_dim < indices_.rank();
  if (has_vector_dim) site.insert(site.begin() + attrs_.index_vector_dim, 0);
  for (size_t i = 0; i < attrs_.input_batching_dims.size(); ++i) {
    target[attrs_.input_batching_dims[i]] = site[attrs_.scatter_indices_batching_dims[i]];
  }

  Value in_bounds = space.builder().Bool(true);
  for (int64_t i = 0; i < std::ssize(attrs_.scatter_dims_to_operand_dims); ++i) {
    if (has_vector_dim) site[attrs_.index_vector_dim] = i;
    const Value position = space.Emit(Linearize(site, indices_.dims()));
    const Value start = ElementToIndex(LoadElement(indices_.type(), 1, indices, position), type);
    const int64_t dim = attrs_.scatter_dims_to_operand_dims[i];
    const int64_t starts = operand_.dim(dim) - window_[dim] + 1;
    in_bounds = in_bounds & UnsignedLess(start, starts);
    target[dim] = target[dim] + space.Variable(start, starts);
  }
  return {space.Emit(Linearize(update, updates_.dims()), type),
          space.Emit(Linearize(target, operand_.dims()), type), in_bounds};
}

}  // namespace ferry
