#include "ferry/codegen/emitters/step_kernel.h"

#include <algorithm>

#include "ferry/codegen/emitters/data_movement.h"
#include "ferry/ir/diagnostics.h"
#include "ferry/passes/analysis/buffers/in_place.h"
#include "ferry/passes/analysis/kernels/work.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

constexpr int64_t kMaxCpuLanes = 16;

// An operand is taken to be overwritten if it is as large as an output that shares a buffer: the
// same array may come in twice, and the kernel must serve every step that looks like this one.
std::vector<KernelArgument> DescribeArguments(const Instruction& step,
                                              absl::Span<const SharedBuffer> shared) {
  const std::vector<Shape> results = step.shape().Leaves();
  std::vector<KernelArgument> outputs(results.size(), {.no_alias = true});
  Dims shared_sizes;
  for (int64_t i = 0; i < results.size(); ++i) {
    if (UpdatedOperand(step, i) || std::ranges::count(shared, i, &SharedBuffer::output) > 0) {
      outputs[i].no_alias = false;
      shared_sizes.push_back(results[i].byte_size());
    }
  }
  std::vector<KernelArgument> arguments;
  for (const Instruction* operand : step.operands()) {
    const bool untouched = !Contains(shared_sizes, operand->shape().byte_size());
    arguments.push_back({.read_only = untouched, .no_alias = untouched});
  }
  arguments.insert(arguments.end(), outputs.begin(), outputs.end());
  return arguments;
}

}  // namespace

absl::StatusOr<AnalyzedStep> AnalyzedStep::Of(const Instruction& step) {
  KernelBody body = KernelBody::Of(step);
  if (const Instruction* member = MemberWithoutKernel(body)) {
    return ErrorAt(*member, Cat("no kernel can compute this '", Spelling(member->opcode()), "'"),
                   absl::StatusCode::kUnimplemented);
  }
  std::optional<KernelAnalysis> analysis = AnalyzeKernel(body);
  if (!analysis) {
    return ErrorAt(step, "the instructions of this fusion cannot run as one kernel",
                   absl::StatusCode::kUnimplemented);
  }
  return AnalyzedStep{&step, std::move(body), *std::move(analysis)};
}

int64_t AnalyzedStep::FullLanes(const Target& target, int64_t vector_bytes) const {
  int narrowest = 16;
  int widest = 1;
  for (const auto* values : {&body.inputs, &body.outputs, &analysis.heroes}) {
    for (const Instruction* value : *values) {
      const int width = ByteWidth(ArrayShape(*value).type());
      // Scalars, biases and the like are not worth fitting the accesses to.
      if (values == &body.inputs && ElementCount(*value) < analysis.element_count / 4) continue;
      narrowest = std::min(narrowest, width);
      widest = std::max(widest, width);
    }
  }
  // Two registers at a time hide a CPU's latencies. It does narrow arithmetic in 32 bits.
  if (!target.uses_gpu_kernels()) {
    return std::min(kMaxCpuLanes, 2 * vector_bytes / std::max(widest, 4));
  }
  return std::min(vector_bytes / narrowest, 2 * vector_bytes / widest);
}

int64_t AnalyzedStep::WorkPerElement() const {
  auto work = static_cast<double>(body.inputs.size() + body.outputs.size());
  for (const Instruction* member : body.members) {
    const double share = std::min(1.0, static_cast<double>(ElementCount(*member)) /
                                           static_cast<double>(analysis.element_count));
    work += share * ferry::WorkPerElement(*member);
  }
  return static_cast<int64_t>(work);
}

KernelLaunch StepKernel::Build(KernelBuilder& b, const AnalyzedStep& step,
                               absl::Span<const SharedBuffer> shared, bool takes_scratch,
                               std::string_view name, LaunchDimensions dimensions,
                               absl::FunctionRef<void(StepKernel&)> body) {
  std::vector<KernelArgument> arguments = DescribeArguments(*step.instruction, shared);
  if (takes_scratch) arguments.push_back({.no_alias = true});
  return b.Kernel(name, arguments, dimensions, [&](ValueSpan pointers) {
    StepKernel kernel(b, step, pointers, dimensions);
    body(kernel);
  });
}

StepKernel::StepKernel(KernelBuilder& b, const AnalyzedStep& step, ValueSpan arguments,
                       LaunchDimensions dimensions)
    : step_(step),
      arguments_(arguments),
      evaluator_(b, *step.instruction, arguments.first(step.body.inputs.size())),
      block_(space().Variable(b.BlockId(IndexTypeFor(dimensions.blocks)), dimensions.blocks)),
      thread_(dimensions.threads == 1 ? 0 : space().Variable(b.ThreadId(), dimensions.threads)) {}

bool StepKernel::IsWritten(const Instruction& output, Access where) const {
  const bool is_per_row = ElementCount(output) < step_.analysis.element_count;
  return is_per_row == (where == kAtRow);
}

bool StepKernel::HasOutputs(Access where) const {
  return std::ranges::any_of(step_.body.outputs,
                             [&](const Instruction* output) { return IsWritten(*output, where); });
}

Elements StepKernel::EvaluateOutputs(Access where, const Index& position) {
  if (const Instruction* update = step_.analysis.update) {
    return {evaluator_.OperandAt(*update, 1, position)};
  }
  Elements values;
  for (const Instruction* output : step_.body.outputs) {
    if (!IsWritten(*output, where)) continue;
    const Elements leaves = evaluator_.LeavesAt(*output, position);
    values.insert(values.end(), leaves.begin(), leaves.end());
  }
  return values;
}

void StepKernel::StoreOutputs(Access where, const Index& position, ElementSpan values) {
  const Instruction* update = step_.analysis.update;
  const Index place = update ? PositionInSlicedArray(evaluator_, *update, position) : position;
  size_t argument = step_.body.inputs.size();
  for (const Instruction* output : step_.body.outputs) {
    for (int64_t leaf = 0; leaf < output->shape().leaf_count(); ++leaf, ++argument) {
      if (!IsWritten(*output, where)) continue;
      ArrayView(space(), values.front().type, arguments_[argument]).Store(values.front(), place);
      values.remove_prefix(1);
    }
  }
}

}  // namespace ferry
