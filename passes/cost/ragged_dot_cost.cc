#include "ferry/passes/cost/ragged_dot_cost.h"

#include <algorithm>

#include "ferry/ir/ragged_dot.h"
#include "ferry/passes/analysis/kernels/blas_types.h"
#include "ferry/passes/cost/cost_model.h"

namespace ferry {
namespace {

double DenseRate(const Instruction& op, const CompileOptions& options) {
  const auto& attrs = op.attrs<RaggedDotAttrs>();
  const Precision precision = op.shape().type() == ElementType::kF32
                                  ? std::max(attrs.lhs_precision, attrs.rhs_precision)
                                  : Precision::kHighest;
  return MatrixRate(BlasFactorType(op), precision, options);
}

}  // namespace

double RaggedDotSeconds(const Instruction& op, const CompileOptions& options) {
  const Hardware& hardware = options.target.hardware;
  const RaggedDims dims = RaggedDims::Of(op);
  const Shape& lhs = op.operand(0)->shape();
  const Shape& rhs = op.operand(1)->shape();
  const auto groups = static_cast<double>(op.operand(2)->shape().dims().back());
  const double calls = static_cast<double>(Product(Permute(lhs.dims(), dims.prefix))) *
                       std::min(groups, static_cast<double>(lhs.dim(dims.ragged)));
  // Fewer rows than groups leave some matrices unread.
  const double matrices =
      groups *
      static_cast<double>(Product(Permute(lhs.dims(), op.attrs<RaggedDotAttrs>().lhs_batch)));
  const double share = dims.kind == RaggedKind::kRows && calls < matrices ? calls / matrices : 1;
  const double streaming = (static_cast<double>(lhs.byte_size() + op.shape().byte_size()) +
                            share * static_cast<double>(rhs.byte_size())) /
                           hardware.memory_rate;
  const double dense = 2.0 * static_cast<double>(lhs.element_count()) *
                       static_cast<double>(Product(Permute(rhs.dims(), dims.rhs_free))) /
                       DenseRate(op, options);
  if (dims.kind == RaggedKind::kBatch) return hardware.launch_seconds + std::max(streaming, dense);

  // Other types lose the same share of their rate. The CPU runs all groups as one task.
  const double slowdown =
      hardware.matrix_flops_16bit / hardware.OrMatrixRate(hardware.grouped_flops);
  const double launching = options.target.uses_gpu_kernels() ? calls * hardware.launch_seconds : 0;
  // The launching thread waits for the step that makes the sizes, and then for their transfer.
  const double waiting = 2 * hardware.transfer_seconds;
  return waiting + hardware.launch_seconds + std::max({streaming, dense * slowdown, launching});
}

}  // namespace ferry
