#include "ferry/codegen/lowering/lowering.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "ferry/codegen/lowering/lower_steps.h"
#include "ferry/ir/diagnostics.h"
#include "ferry/passes/analysis/loop_analysis.h"
#include "ferry/passes/analysis/plain_steps.h"
#include "ferry/passes/analysis/slices.h"
#include "ferry/passes/cost/peak_buffers.h"
#include "ferry/runtime/program/footprint.h"
#include "ferry/runtime/program/steps/control_flow.h"
#include "ferry/support/status.h"

namespace ferry {
namespace {

// Whether the launching thread takes that operand leaf from a formula, and not from memory.
bool IsEvaluatedByLauncher(const FlowStep& step, size_t leaf, const Frame& frame) {
  if (frame.scalars().Find(step.operands[leaf]) == nullptr) return false;
  if (step.operation->Is(Opcode::kConditional)) return leaf == 0;
  return IsBoxCopy(step, frame) &&
         leaf >= step.operands.size() - StartOperands(*step.instruction).size();
}

// By step: whether it has work to do that something on the device, or the caller, depends on.
std::vector<bool> FindStepsToRun(const Frame& frame) {
  const Dataflow& flow = frame.flow();
  std::vector<bool> needed(flow.values().size());
  for (size_t leaf = 0; leaf < flow.results().size(); ++leaf) {
    const ByteView& result = flow.results()[leaf];
    if (flow.handover().results[leaf].has_buffer || frame.scalars().Find(result) == nullptr) {
      needed[result.value] = true;
    }
  }
  std::vector<bool> to_run(flow.steps().size());
  for (size_t id = to_run.size(); id-- > 0;) {
    const FlowStep& step = flow.steps()[id];
    const auto is_needed = [&](const StepOutput& output) -> bool { return needed[output.value]; };
    if (std::ranges::none_of(step.outputs, is_needed) && !step.operation->HasSideEffect()) continue;
    to_run[id] = !frame.aliasing().IsFree(step);
    for (size_t leaf = 0; leaf < step.operands.size(); ++leaf) {
      if (!IsEvaluatedByLauncher(step, leaf, frame)) needed[step.operands[leaf].value] = true;
    }
  }
  return to_run;
}

class SequenceLowering {
 public:
  explicit SequenceLowering(const Frame& frame) : frame_(frame), assembler_(frame.assembler()) {}

  absl::StatusOr<ThunkSequence> Run() && {
    const Dataflow& flow = frame_.flow();
    if (!frame_.aliasing().needed_copies.empty()) {
      return ErrorAt(*flow.computation().root(), "lowering needs the copies of insert-copies",
                     absl::StatusCode::kFailedPrecondition);
    }
    const std::vector<bool> to_run = FindStepsToRun(frame_);
    for (const Instruction* instruction : flow.order()) {
      const size_t first = thunks_.size();
      if (const FlowStep* step = flow.StepOf(instruction)) {
        if (to_run[step - flow.steps().data()]) FERRY_RETURN_IF_ERROR(Lower(*step));
      } else if (instruction->Is(Opcode::kAsyncDone)) {
        if (auto call = host_calls_.extract(instruction->operand(0))) {
          thunks_.push_back(std::make_unique<HostExecuteDoneThunk>(instruction->name(),
                                                                   std::move(call.mapped())));
        }
      }
      for (size_t i = first; i < thunks_.size(); ++i) AddOrdering(*instruction, *thunks_[i]);
    }
    return std::move(thunks_);
  }

 private:
  absl::Status Lower(const FlowStep& step) {
    if (step.operation->Is(Opcode::kWhile)) return LowerLoop(step);
    if (step.operation->Is(Opcode::kConditional)) return LowerConditional(step);
    if (!step.operation->IsCustomCall(kHostExecute)) return LowerPlainStep(step, frame_, thunks_);
    FERRY_ASSIGN_OR_RETURN(std::shared_ptr<const HostCall> call, LowerHostCall(step, frame_));
    thunks_.push_back(std::make_unique<HostExecuteStartThunk>(step.instruction->name(), call));
    host_calls_[step.instruction] = std::move(call);
    return absl::OkStatus();
  }

  std::shared_ptr<const Resource> TokenOf(const Instruction* instruction) {
    const bool is_done = instruction->Is(Opcode::kAsyncDone) || instruction->Is(Opcode::kCopyDone);
    std::shared_ptr<const Resource>& token =
        tokens_[is_done ? instruction->operand(0) : instruction];
    return token = token != nullptr ? token : std::make_shared<Resource>();
  }

  // Order that does not follow from buffer uses.
  void AddOrdering(const Instruction& instruction, Thunk& thunk) {
    if (thunk.lane() == Lane::kLauncher) return;
    if (assembler_.turn != nullptr) thunk.AddResourceUse({assembler_.turn, /*writes=*/true});
    for (const Instruction* before : instruction.control_predecessors()) {
      thunk.AddResourceUse({TokenOf(before)});
    }
    const FlowStep* step = frame_.flow().StepOf(&instruction);
    const Instruction* last = step != nullptr ? frame_.flow().order()[step->until] : &instruction;
    if (!last->control_successors().empty()) thunk.AddResourceUse({TokenOf(last), /*writes=*/true});
  }

  BySpace<Slice> BlockOf(const FlowStep& step) const {
    return {frame_.Scratch(step, MemorySpace::kDevice), frame_.Scratch(step, MemorySpace::kHost)};
  }

  void AddLoop(std::unique_ptr<WhileThunk> loop) {
    loop->set_kernel(assembler_.kernels.AddLoop(*loop));
    thunks_.push_back(std::move(loop));
  }

  absl::Status LowerLoop(const FlowStep& step) {
    const Instruction& loop = *step.operation;
    const int32_t number = assembler_.program.loop_count++;
    const std::vector<Slice> state = frame_.Results(step);
    FrameBinding binding{state, frame_.scalars().LoopState(step, number), state, BlockOf(step),
                         number};
    const Frame body_frame(assembler_, loop.while_body(), binding);
    FERRY_ASSIGN_OR_RETURN(ThunkSequence body, SequenceLowering(body_frame).Run());
    const std::optional<int64_t> trip_count = TripCount(loop);
    if (trip_count && !loop.HasSideEffect()) {
      AddLoop(std::make_unique<WhileThunk>(loop.name(), number, *trip_count, std::move(body)));
      return absl::OkStatus();
    }
    for (const MemorySpace space : {MemorySpace::kDevice, MemorySpace::kHost}) {
      binding.block[space].offset += assembler_.assignment.of(loop.while_body()).size[space];
    }
    const Frame test_frame(assembler_, loop.while_condition(), std::move(binding));
    FERRY_ASSIGN_OR_RETURN(ThunkSequence test, SequenceLowering(test_frame).Run());
    AddLoop(std::make_unique<WhileThunk>(
        loop.name(), number, std::move(test),
        test_frame.ScalarOf(test_frame.flow().results()[0], ElementType::kPred), std::move(body)));
    return absl::OkStatus();
  }

  absl::Status LowerConditional(const FlowStep& step) {
    const Instruction& conditional = *step.operation;
    std::vector<ThunkSequence> branches;
    size_t leaf = 1;
    for (const Computation* branch : conditional.callees()) {
      FrameBinding binding{.results = frame_.Results(step), .block = BlockOf(step)};
      for (int64_t i = 0; i < branch->parameter(0)->shape().leaf_count(); ++i, ++leaf) {
        binding.parameters.push_back(frame_.SliceOf(step.operands[leaf]));
        binding.known_parameters.push_back(frame_.scalars().Find(step.operands[leaf]));
      }
      const Frame branch_frame(assembler_, branch, std::move(binding));
      FERRY_ASSIGN_OR_RETURN(branches.emplace_back(), SequenceLowering(branch_frame).Run());
    }
    const ElementType type = conditional.operand(0)->shape().type();
    // HLO lists the branch for true first, but the thunk takes the predicate as an index.
    if (type == ElementType::kPred) std::swap(branches[0], branches[1]);
    thunks_.push_back(std::make_unique<ConditionalThunk>(
        conditional.name(), frame_.ScalarOf(step.operands[0], type), std::move(branches)));
    return absl::OkStatus();
  }

  const Frame& frame_;
  ProgramAssembler& assembler_;
  ThunkSequence thunks_;
  absl::flat_hash_map<const Instruction*, std::shared_ptr<const HostCall>> host_calls_;  // Started.
  absl::flat_hash_map<const Instruction*, std::shared_ptr<const Resource>> tokens_;
};

// Gives the program its signature, and allocations for its arguments, results and temporaries.
FrameBinding BindEntry(const Module& module, ProgramAssembler& assembler) {
  Program& program = assembler.program;
  FrameBinding binding;
  for (const Shape& parameter : module.header().parameter_shapes) {
    for (const Shape& leaf : parameter.Leaves()) {
      binding.parameters.push_back(assembler.AddAllocation(
          {leaf.space(), leaf.byte_size(), /*argument=*/std::ssize(program.argument_shapes)}));
      program.argument_shapes.push_back(leaf);
    }
  }
  program.result_shapes = module.header().result_shape.Leaves();
  const Handover& handover = assembler.memory.flows().of(module.entry()).handover();
  for (int64_t leaf = 0; leaf < program.result_shapes.size(); ++leaf) {
    const Shape& shape = program.result_shapes[leaf];
    const std::optional<int32_t> donor = handover.results[leaf].donor;
    binding.results.push_back(donor ? binding.parameters[*donor]
                                    : assembler.AddAllocation({shape.space(), shape.byte_size()}));
    program.allocations[binding.results.back().allocation].result = leaf;
  }
  for (const MemorySpace space : {MemorySpace::kDevice, MemorySpace::kHost}) {
    binding.block[space] =
        assembler.AddAllocation({space, assembler.assignment.of(module.entry()).size[space]});
  }
  return binding;
}

std::string PeakNote(const MemoryUsage& memory) {
  std::string note =
      "note: the largest buffers at the peak are\n" + ListBuffers(BuffersAtPeak(memory));
  note.pop_back();
  return note;
}

}  // namespace

absl::StatusOr<Program> LowerToThunks(const Module& module, const CompileOptions& options,
                                      KernelCompiler& kernels,
                                      const HostCompiler& compile_for_host) {
  FERRY_RETURN_IF_ERROR(ExpectPlainSteps(module));
  const MemoryUsage memory(module);
  const BufferAssignment assignment(
      memory, [&](const FlowStep& step) { return ScratchBytes(step, options); });
  ProgramAssembler assembler{options, memory, assignment, kernels, compile_for_host};
  assembler.program.name = module.header().name;
  assembler.program.target = options.target.name;
  if (!options.overlap) assembler.turn = std::make_shared<Resource>();
  const Frame entry(assembler, module.entry(), BindEntry(module, assembler));
  FERRY_ASSIGN_OR_RETURN(assembler.program.thunks, SequenceLowering(entry).Run());
  assembler.program.device_peak_note = PeakNote(memory);
  if (FootprintOf(assembler.program).host_bytes > 0) {
    assembler.program.host_peak_note = PeakNote(MemoryUsage(module, MemorySpace::kHost));
  }
  return std::move(assembler.program);
}

}  // namespace ferry
