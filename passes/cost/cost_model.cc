#include "ferry/passes/cost/cost_model.h"

#include <algorithm>
#include <ranges>

#include "absl/container/flat_hash_map.h"
#include "ferry/ir/attention.h"
#include "ferry/ir/computation.h"
#include "ferry/ir/convolution.h"
#include "ferry/ir/transfers.h"
#include "ferry/passes/analysis/geometry.h"
#include "ferry/passes/analysis/kernels/kernel_analysis.h"
#include "ferry/passes/analysis/kernels/work.h"
#include "ferry/passes/cost/attention_cost.h"
#include "ferry/passes/cost/collective_cost.h"
#include "ferry/passes/cost/ragged_dot_cost.h"

namespace ferry {
namespace {

// Waking the worker and handing its result back to the launching thread.
constexpr double kHostCallSeconds = 30e-6;

bool ReadsPartOfOperand(const Instruction& user) {
  return user.Is(Opcode::kSlice) || user.Is(Opcode::kDynamicSlice) || user.Is(Opcode::kGather);
}

// The part of an update's result that it writes.
int64_t BytesWritten(const Instruction& result) {
  if (result.Is(Opcode::kDynamicUpdateSlice)) return result.operand(1)->shape().byte_size();
  if (result.Is(Opcode::kScatter)) return result.operands().back()->shape().byte_size();
  if (!result.Is(Opcode::kTuple)) return result.shape().byte_size();
  int64_t bytes = 0;
  for (const Instruction* element : result.operands()) bytes += BytesWritten(*element);
  return bytes;
}

int64_t BytesRead(const Instruction& user, const Instruction& operand) {
  const bool is_first = user.operand(0) == &operand;
  const bool is_update = user.Is(Opcode::kDynamicUpdateSlice) || user.Is(Opcode::kScatter);
  if (is_first && is_update) return 0;
  return (is_first && ReadsPartOfOperand(user) ? user : operand).shape().byte_size();
}

int64_t BytesMoved(const Instruction& operation) {
  if (!operation.Is(Opcode::kFusion) && !operation.IsCustomCall(kHostExecute)) {
    int64_t bytes = BytesWritten(operation);
    for (const Instruction* operand : operation.operands()) bytes += BytesRead(operation, *operand);
    return bytes;
  }
  int64_t bytes = BytesWritten(*operation.callee()->root());
  for (const Instruction* parameter : operation.callee()->parameters()) {
    int64_t read = 0;
    for (const Instruction* user : parameter->users()) read += BytesRead(*user, *parameter);
    bytes += std::min(read, parameter->shape().byte_size());
  }
  return bytes;
}

double MemorySeconds(double bytes, const Hardware& hardware) {
  if (hardware.cache_bytes == 0 || hardware.cache_rate == 0) return bytes / hardware.memory_rate;
  const double hits = std::clamp(2 - bytes / hardware.cache_bytes, 0.0, 1.0);
  return bytes * (hits / hardware.cache_rate + (1 - hits) / hardware.memory_rate);
}

double MultiplyAdds(const Instruction& operation) {
  if (!operation.shape().is_array()) return 0;
  const auto results = static_cast<double>(operation.shape().element_count());
  if (operation.Is(Opcode::kDot)) {
    const Dims& contracting = operation.attrs<DotAttrs>().lhs_contracting;
    return results * Product(Permute(operation.operand(0)->shape().dims(), contracting));
  }
  if (operation.Is(Opcode::kConvolution)) return ConvolutionMultiplyAdds(operation);
  if (operation.Is(Opcode::kTriangularSolve) || operation.Is(Opcode::kCholesky)) {
    return results * operation.operand(0)->shape().dims().back() / 2;
  }
  return 0;
}

// Wider types are as much slower as in a matrix product.
double ConvolutionRate(const Instruction& convolution, const CompileOptions& options) {
  const Hardware& hardware = options.target.hardware;
  const ElementType type = convolution.operand(0)->shape().type();
  const double rate = hardware.OrMatrixRate(hardware.convolution_flops);
  if (ByteWidth(type) <= 2) return rate;
  return MatrixRate(type, convolution.attrs<ConvolutionAttrs>().lhs_precision, options) *
         (rate / hardware.matrix_flops_16bit);
}

double MatrixSeconds(const Instruction& operation, const CompileOptions& options) {
  if (operation.Is(Opcode::kFusion)) {
    double seconds = 0;
    for (const Instruction* inner : operation.callee()->instructions()) {
      seconds += MatrixSeconds(*inner, options);
    }
    return seconds;
  }
  if (IsAttention(operation)) return AttentionSeconds(operation, options);
  const double multiply_adds = MultiplyAdds(operation);
  if (multiply_adds == 0) return 0;
  if (operation.Is(Opcode::kConvolution))
    return 2 * multiply_adds / ConvolutionRate(operation, options);
  const Hardware& hardware = options.target.hardware;
  if (!operation.Is(Opcode::kDot) && hardware.solver_flops > 0) {
    // Only the blocks on the diagonal are slow. The rest is matrix products.
    constexpr double kBlock = 16;
    const double diagonal = kBlock * static_cast<double>(operation.shape().element_count());
    return diagonal / hardware.solver_flops + 2 * multiply_adds / hardware.matrix_flops_f32;
  }
  const ElementType type = operation.operand(0)->shape().type();
  const Precision precision =
      operation.Is(Opcode::kDot) ? operation.attrs<DotAttrs>().lhs_precision : Precision::kHighest;
  return 2 * multiply_adds / MatrixRate(type, precision, options);
}

// How many elements of each member a kernel computes. One that is read at several positions, or
// through a broadcast, is computed for each; a scalar or a row's statistic only once.
double SimpleInstructions(const Instruction& operation) {
  if (operation.Is(Opcode::kFusion) && operation.attrs<FusionAttrs>().kind == FusionKind::kGemm) {
    return 0;
  }
  if (!operation.Is(Opcode::kFusion) && !HasIndexedForm(operation)) return 0;
  struct Demand {
    double in_place = 0;  // Users at one position share an evaluation.
    double elsewhere = 0;
  };
  const KernelBody body = KernelBody::Of(operation);
  const bool has_rows = std::ranges::any_of(
      body.members, [](const Instruction* member) { return member->Is(Opcode::kReduce); });
  absl::flat_hash_map<const Instruction*, Demand> demands;
  for (const Instruction* output : body.outputs) {
    const bool updates = output->Is(Opcode::kDynamicUpdateSlice);
    demands[output].in_place = ElementCount(updates ? *output->operand(1) : *output);
  }
  double instructions = 0;
  for (const Instruction* member : std::views::reverse(body.members)) {
    const double size = ElementCount(*member);
    const Demand demand = demands[member];
    double count = demand.in_place + demand.elsewhere;
    if (size <= 1 || member->Is(Opcode::kReduce)) count = std::min(count, size);
    if (count == 0) continue;
    if (MultiplyAdds(*member) == 0) instructions += count * WorkPerElement(*member);
    for (int64_t i = 0; i < member->operand_count(); ++i) {
      Demand& of_operand = demands[member->operand(i)];
      const double reads = count * ReadsPerElement(*member, i);
      if (member->Is(Opcode::kBroadcast) && has_rows) {
        of_operand.in_place = std::min<double>(reads, ElementCount(*member->operand(i)));
      } else if (PreservesPositions(*member, i) || member->Is(Opcode::kReduce)) {
        of_operand.in_place = std::max(of_operand.in_place, reads);
      } else {
        of_operand.elsewhere += reads;
      }
    }
  }
  return instructions;
}

}  // namespace

double MatrixRate(ElementType type, Precision precision, const CompileOptions& options) {
  const Hardware& hardware = options.target.hardware;
  if (ByteWidth(type) <= 2) return hardware.matrix_flops_16bit;
  const bool tf32 =
      type == ElementType::kF32 && !options.exact_f32 && precision != Precision::kHighest;
  return tf32 ? hardware.matrix_flops_tf32 : hardware.matrix_flops_f32;
}

double ArithmeticSeconds(double instructions, const Hardware& hardware) {
  if (hardware.arithmetic_rate > 0) return instructions / hardware.arithmetic_rate;
  // The f32 rate counts a fused multiply-add as two operations.
  return instructions / (hardware.matrix_flops_f32 / 2);
}

StagedBytes StagedBy(const Instruction& host_call) {
  StagedBytes staged;
  for (const Instruction* operand : host_call.operands()) {
    if (!operand->shape().on_host()) staged.to_host += operand->shape().byte_size();
  }
  for (const Shape& leaf : WrappedOperation(host_call).shape().Leaves()) {
    if (!leaf.on_host()) staged.to_device += leaf.byte_size();
  }
  return staged;
}

double EstimateSeconds(const Instruction& instruction, const CompileOptions& options) {
  const Hardware& hardware = options.target.hardware;
  const Instruction& operation = WrappedOperation(instruction);
  const std::optional<Engine> engine = EngineOf(instruction);
  if (engine == Engine::kHostCompute) {
    const StagedBytes staged = StagedBy(instruction);
    return (hardware.host_call_seconds > 0 ? hardware.host_call_seconds : kHostCallSeconds) +
           BytesMoved(operation) / hardware.host_memory_rate +
           staged.to_host / hardware.device_to_host_rate +
           staged.to_device / hardware.host_to_device_rate;
  }
  if (engine == Engine::kNetwork) return ExchangeSeconds(operation, hardware);
  if (engine) {
    const double rate = engine == Engine::kHostToDevice ? hardware.host_to_device_rate
                                                        : hardware.device_to_host_rate;
    return hardware.transfer_seconds + TransferBytes(instruction) / rate;
  }
  if (operation.IsCustomCall(kAllocateBuffer)) return 0;
  if (operation.Is(Opcode::kRaggedDot)) return RaggedDotSeconds(operation, options);
  const auto bytes = static_cast<double>(BytesMoved(operation));
  const double moving = operation.shape().on_host() ? bytes / hardware.host_memory_rate
                                                    : MemorySeconds(bytes, hardware);
  const double arithmetic = MatrixSeconds(operation, options) +
                            ArithmeticSeconds(SimpleInstructions(operation), hardware);
  return hardware.launch_seconds + std::max(moving, arithmetic);
}

}  // namespace ferry
