#include "ferry/passes/cost/attention_cost.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ferry/ir/attention.h"
#include "ferry/passes/cost/block_grid.h"
#include "ferry/passes/cost/cost_model.h"
#include "ferry/passes/library_probe.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

// With fewer, the scores are smaller than the keys, and two plain products run at memory speed.
constexpr int64_t kFewestQueriesForCudnn = 16;

absl::Status Declines(std::string_view why) { return absl::UnimplementedError(ToAbsl(why)); }

bool IsDifferentiated(const Instruction& op) {
  return op.Is(Opcode::kAttentionGradient) || op.is_root() ||
         std::ranges::any_of(op.users(), [](const Instruction* user) {
           return !user->Is(Opcode::kGetTupleElement) || user->tuple_index() == 1;
         });
}

// The limits are those of cuDNN's manual.
absl::Status CheckCudnnTakes(const Instruction& op, const AttentionDescriptor& a,
                             const CompileOptions& options) {
  const std::string& target = options.target.name;
  if (!options.use_dnn) return Declines("cuDNN is missing or turned off");
  if (target == "sm_75") return Declines("cuDNN needs sm_80 or later");
  if (ByteWidth(a.type) != 2) return Declines("cuDNN takes only f16 and bf16");
  const int64_t largest_head = target.starts_with("sm_90") || !IsDifferentiated(op) ? 256 : 128;
  if (a.head_size % 8 != 0 || a.value_size % 8 != 0 ||
      std::max(a.head_size, a.value_size) > largest_head) {
    return Declines(Cat("cuDNN takes head sizes that are multiples of 8, up to ", largest_head));
  }
  if (a.queries < kFewestQueriesForCudnn)
    return Declines("it has too few queries to gain from cuDNN");
  // A huge bias can leave a row's weight with the hidden keys, or absorb its sum's logarithm.
  const bool may_be_inexact =
      a.mask || (a.band != Band() && std::isfinite(a.hidden_score)) || IsDifferentiated(op);
  if (a.bias &&
      (a.bias_type != a.type || (may_be_inexact && !op.attrs<AttentionAttrs>().bias_is_mild))) {
    return Declines("cuDNN is not exact where a bias hides a whole row");
  }
  const AttentionDescriptor call = a.mask ? WithMaskAsBias(op) : a;
  if (call.MayHideWholeRows()) {
    return Declines("its band may hide a whole row, which cuDNN would make zero");
  }
  return options.library_probe != nullptr ? options.library_probe->Accepts(call) : absl::OkStatus();
}

}  // namespace

Dims BiasDims(const Instruction& masked) {
  const AttentionOperands<Instruction*> in = OperandsOf(masked);
  Dims dims = in.mask->shape().dims();
  for (size_t i = 0; in.bias != nullptr && i < dims.size(); ++i) {
    dims[i] = std::max(dims[i], in.bias->shape().dim(i));
  }
  return dims;
}

AttentionDescriptor WithMaskAsBias(const Instruction& masked) {
  AttentionDescriptor call = DescribeAttention(masked);
  call.mask.reset();
  call.bias = StridesOfScores(BiasDims(masked));
  call.bias_type = call.type;
  call.hidden_score = -std::numeric_limits<double>::infinity();
  return call;
}

absl::Status CheckLibraryTakes(const Instruction& op, const CompileOptions& options) {
  const AttentionDescriptor a = DescribeAttention(op);
  if (a.has_bias_gradient) return Declines("its bias has a gradient");
  switch (options.target.kind) {
    case Target::Kind::kNvidia:
      return CheckCudnnTakes(op, a, options);
    case Target::Kind::kCpu:
      if (!options.use_dnn || !options.use_blas) return Declines("the libraries are turned off");
      if (a.type == ElementType::kF64 || a.bias_type == ElementType::kF64)
        return Declines("it is in f64");
      if (std::max({a.key.position, a.value.position, a.head_size, a.value_size}) >
          std::numeric_limits<int32_t>::max() / 1024) {
        return Declines("its keys have too many features");
      }
      return absl::OkStatus();
    default:
      return Declines("the platform has no library for it");
  }
}

double AttentionSeconds(const Instruction& op, const CompileOptions& options) {
  const AttentionDescriptor a = DescribeAttention(op);
  const Hardware& hardware = options.target.hardware;
  const double heads = static_cast<double>(a.batch) * a.heads;
  const double flops_per_score =
      2.0 * (a.is_gradient ? 3 * a.head_size + 2 * a.value_size : a.head_size + a.value_size);
  if (CheckLibraryTakes(op, options).ok()) {
    const double rate =
        a.is_gradient ? hardware.attention_gradient_flops : hardware.attention_flops;
    // The rate is for no bias, so each head's read of one that spans the queries is counted on top.
    const std::optional<ScoreStrides> bias = a.mask ? WithMaskAsBias(op).bias : a.bias;
    const double bias_bytes = bias && bias->query != 0 ? ByteWidth(a.type) : 0;
    return heads * VisibleScores(a) *
           (flops_per_score / hardware.OrMatrixRate(rate) + bias_bytes / hardware.memory_rate);
  }
  // A wide block is written and read, and so is its narrow form. The gradient has two of each, and
  // reads one narrow block twice.
  const int narrow = ByteWidth(a.type);
  const int wide = ByteWidth(ScoreType(a.type));
  const double bytes_per_score = a.is_gradient ? 4 * wide + 5 * narrow : 2 * wide + 2 * narrow;
  const double rate = MatrixRate(a.type, op.attrs<AttentionAttrs>().precision, options);
  const BlockGrid grid(a, options.target);
  return heads * grid.visited_blocks() * grid.height * grid.width *
         (bytes_per_score / hardware.memory_rate + flops_per_score / rate);
}

}  // namespace ferry
