// What the loop, reduction and transpose emitters start from: a step, its analysis, and kernels
// that take its buffers. For "domain" and "hero", see passes/analysis/kernels/kernel_analysis.h.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "ferry/codegen/emitters/evaluator.h"
#include "ferry/codegen/kernel_compiler.h"
#include "ferry/passes/analysis/kernels/kernel_analysis.h"

namespace ferry {

struct AnalyzedStep {
  // Fails if no emitter can run `step`.
  static absl::StatusOr<AnalyzedStep> Of(const Instruction& step);

  // The lanes that make each of its streamed accesses a whole vector of `target`, without
  // overfilling the registers.
  int64_t FullLanes(const Target& target, int64_t vector_bytes) const;
  // A rough count of the instructions that one element of the domain takes.
  int64_t WorkPerElement() const;

  const Instruction* instruction;
  KernelBody body;
  KernelAnalysis analysis;
};

// One thread's view of a kernel that is being built.
class StepKernel {
 public:
  // Adds a kernel that takes the step's operands and results, and then scratch memory if asked.
  static KernelLaunch Build(KernelBuilder& b, const AnalyzedStep& step,
                            absl::Span<const SharedBuffer> shared, bool takes_scratch,
                            std::string_view name, LaunchDimensions dimensions,
                            absl::FunctionRef<void(StepKernel&)> body);

  const AnalyzedStep& step() const { return step_; }
  Evaluator& evaluator() { return evaluator_; }
  IndexSpace& space() { return evaluator_.space(); }
  const Index& block() const { return block_; }
  const Index& thread() const { return thread_; }
  Value scratch() const { return arguments_.back(); }

  // These concern the outputs that are written `where`: kAtElement or kAtRow.
  bool HasOutputs(Access where) const;
  Elements EvaluateOutputs(Access where, const Index& position);
  void StoreOutputs(Access where, const Index& position, ElementSpan values);
  // All are evaluated before any is stored, since an output may take the place of an input.
  void WriteOutputs(Access where, const Index& position) {
    StoreOutputs(where, position, EvaluateOutputs(where, position));
  }

 private:
  StepKernel(KernelBuilder& b, const AnalyzedStep& step, ValueSpan arguments,
             LaunchDimensions dimensions);

  bool IsWritten(const Instruction& output, Access where) const;

  const AnalyzedStep& step_;
  ValueSpan arguments_;
  Evaluator evaluator_;
  Index block_;
  Index thread_;
};

}  // namespace ferry
