#include "ferry/passes/analysis/kernels/strided_view.h"

#include <algorithm>

#include "ferry/passes/analysis/queries.h"

namespace ferry {
namespace {

// Works from the minor end, dealing out each run of adjacent old dimensions to the new ones.
std::optional<StridedView> Reshaped(const StridedView& view, const Dims& dims) {
  StridedView result = {dims, Dims(dims.size(), 0), view.offset};
  int64_t old = std::ssize(view.dims);
  int64_t run_size = 1;
  int64_t run_stride = 0;
  for (int64_t dim = std::ssize(dims) - 1; dim >= 0; --dim) {
    while (run_size % dims[dim] != 0) {
      if (view.dims[--old] == 1) continue;
      if (run_size == 1) run_stride = view.strides[old];
      if (view.strides[old] != run_stride * run_size) return std::nullopt;
      run_size *= view.dims[old];
    }
    result.strides[dim] = run_stride;
    run_stride *= dims[dim];
    run_size /= dims[dim];
  }
  return result;
}

StridedView Sliced(StridedView view, const Instruction& slice) {
  const auto& range = slice.attrs<SliceAttrs>();
  view.dims = slice.shape().dims();
  for (size_t dim = 0; dim < view.dims.size(); ++dim) {
    view.offset += range.starts[dim] * view.strides[dim];
    if (view.dims[dim] > 1) view.strides[dim] *= range.strides[dim];
  }
  return view;
}

StridedView Broadcasted(const StridedView& view, const Instruction& broadcast) {
  StridedView result = {broadcast.shape().dims(), Dims(broadcast.shape().rank(), 0), view.offset};
  for (size_t dim = 0; dim < view.dims.size(); ++dim) {
    if (view.dims[dim] > 1) result.strides[broadcast.dimensions()[dim]] = view.strides[dim];
  }
  return result;
}

}  // namespace

StridedView StridedView::Dense(DimSpan dims) {
  return {Dims(dims.begin(), dims.end()), RowMajorStrides(dims)};
}

bool IsView(const Instruction& instruction) {
  return (instruction.Is(Opcode::kSlice) || instruction.Is(Opcode::kReshape) ||
          instruction.Is(Opcode::kTranspose) || instruction.Is(Opcode::kBroadcast)) &&
         IsOnDevice(instruction);
}

std::optional<StridedView> ViewOfResult(const Instruction& view, const StridedView& operand) {
  if (view.Is(Opcode::kSlice)) return Sliced(operand, view);
  if (view.Is(Opcode::kBroadcast)) return Broadcasted(operand, view);
  if (view.Is(Opcode::kTranspose)) return Transposed(operand, view.dimensions());
  return Reshaped(operand, view.shape().dims());
}

std::optional<StridedView> ViewOfOperand(const Instruction& view, const StridedView& result) {
  if (view.Is(Opcode::kTranspose)) return Transposed(result, InversePermutation(view.dimensions()));
  return Reshaped(result, view.operand(0)->shape().dims());
}

StridedView Transposed(const StridedView& view, DimSpan permutation) {
  return {Permute(view.dims, permutation), Permute(view.strides, permutation), view.offset};
}

bool IsContiguous(const StridedView& view) {
  const Dims dense = RowMajorStrides(view.dims);
  return std::ranges::all_of(Sequence(std::ssize(dense)), [&](int64_t dim) {
    return view.dims[dim] == 1 || view.strides[dim] == dense[dim];
  });
}

}  // namespace ferry
