#include "ferry/passes/fusion/fuse.h"

#include <algorithm>

#include "ferry/ir/builder.h"
#include "ferry/passes/fusion/early_reads.h"
#include "ferry/passes/fusion/kernel_merging.h"
#include "ferry/support/math.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

// Makes a tree of any concatenation that has more operands than a kernel may take.
bool SplitWideConcatenations(Computation& computation, const FusionBoundaries& boundaries) {
  constexpr int64_t kMaxParts = kMaxKernelBuffers - 2;
  bool changed = false;
  for (Instruction* wide : computation.instructions()) {
    if (!wide->Is(Opcode::kConcatenate) || !boundaries.IsFusible(*wide)) continue;
    while (wide->operand_count() > kMaxParts) {
      Instructions groups;
      for (int64_t i = 0; i < wide->operand_count(); i += kMaxParts) {
        const InstructionSpan parts = InstructionSpan(wide->operands()).subspan(i, kMaxParts);
        groups.push_back(Builder(wide).Concatenate(parts, wide->dimensions()[0]));
      }
      wide->SetOperands(groups);
      changed = true;
    }
  }
  return changed;
}

// Moves reshapes of a kernel's inputs out of it, where they are free.
void LeaveViewsOutside(KernelBody& body) {
  absl::flat_hash_set<const Instruction*> outside(body.inputs.begin(), body.inputs.end());
  absl::flat_hash_set<const Instruction*> read;
  std::vector<const Instruction*> members;
  for (const Instruction* member : body.members) {
    if (member->Is(Opcode::kReshape) && outside.contains(member->operand(0))) {
      outside.insert(member);
      body.inputs.push_back(member);
    } else {
      members.push_back(member);
      read.insert(member->operands().begin(), member->operands().end());
    }
  }
  body.members = std::move(members);
  std::erase_if(body.inputs, [&](const Instruction* input) { return !read.contains(input); });
}

// The instruction that a fusion is named after and takes its origin from.
const Instruction& Namesake(const KernelBody& body, const KernelAnalysis& kernel) {
  return kernel.heroes.empty() ? *body.outputs.back() : *kernel.heroes.front();
}

// Turns kernels into fusions. The originals stay intact until the end, since kernels share them.
class Outliner {
 public:
  explicit Outliner(Computation& computation) : computation_(computation) {
    for (Instruction* instruction : computation.instructions()) mutable_[instruction] = instruction;
  }

  void Outline(const KernelBody& body) {
    const std::optional<KernelAnalysis> kernel = AnalyzeKernel(body);
    FERRY_CHECK(kernel.has_value());
    const Instruction& namesake = Namesake(body, *kernel);
    Computation* fused = CloneBody(body, Cat("fused_", namesake.name()));
    Instructions operands;
    for (const Instruction* input : body.inputs) operands.push_back(mutable_.at(input));
    Instruction* fusion =
        computation_.Add(Opcode::kFusion, fused->root()->shape(), operands,
                         FusionAttrs{kernel->kind}, Cat(namesake.name(), "_fusion"));
    fusion->SetCallees({fused});
    fusion->InheritOrigin(namesake);
    for (int64_t i = 0; i < body.outputs.size(); ++i) {
      Instruction* result =
          body.outputs.size() == 1 ? fusion : Builder(body.outputs[i]).GetTupleElement(fusion, i);
      replacements_.emplace_back(mutable_.at(body.outputs[i]), result);
    }
  }

  // Returns whether there was any fusion.
  bool Finish() && {
    for (const auto& [original, result] : replacements_) original->ReplaceAllUsesWith(result);
    for (const auto& [original, result] : replacements_) computation_.RemoveIfDead(original);
    return !replacements_.empty();
  }

 private:
  Computation* CloneBody(const KernelBody& body, std::string_view name) {
    Computation* fused = computation_.module().AddComputation(name);
    absl::flat_hash_map<const Instruction*, Instruction*> clones;
    const auto clones_of = [&](const auto& originals) {
      Instructions result;
      for (const Instruction* original : originals) result.push_back(clones.at(original));
      return result;
    };
    for (const Instruction* input : body.inputs) {
      clones[input] = fused->AddParameter(input->shape(), input->name());
    }
    for (const Instruction* member : body.members) {
      Instruction* clone = fused->AddClone(*member, clones_of(member->operands()));
      clones[member] = clone;
    }
    const Instructions results = clones_of(body.outputs);
    fused->set_root(results.size() == 1 ? results[0] : Builder(fused).Tuple(results));
    return fused;
  }

  Computation& computation_;
  absl::flat_hash_map<const Instruction*, Instruction*> mutable_;
  std::vector<std::pair<Instruction*, Instruction*>> replacements_;
};

// Derived from the chunk size, about a 32nd of the spare memory, and not from the limit: the search
// may lower a plan's limit without fusing again.
std::optional<int64_t> RoomForKernel(const CompileOptions& options) {
  constexpr int64_t kChunksInKernel = 8;
  if (!options.device_memory_limit) return std::nullopt;
  return kChunksInKernel * std::min(options.chunk_bytes, kGiB);
}

bool FuseComputation(Computation& computation, const FusionBoundaries& boundaries,
                     const CompileOptions& options) {
  const Target& target = options.target;
  const Instructions post_order = computation.PostOrder();
  const MaterializationPlan plan = PlanMaterialization(post_order, boundaries, target.hardware);
  Outliner outliner(computation);
  for (KernelBody& body : MergeKernels(post_order, plan, target, RoomForKernel(options))) {
    LeaveViewsOutside(body);
    if (body.members.size() > 1) outliner.Outline(body);
  }
  return std::move(outliner).Finish();
}

// A dead user would keep a value in memory for nothing.
bool RemoveDeadInstructions(Computation& computation) {
  const int64_t count = computation.instruction_count();
  for (Instruction* instruction : computation.instructions()) computation.RemoveIfDead(instruction);
  return computation.instruction_count() != count;
}

}  // namespace

absl::StatusOr<bool> Fuse(Module& module, const CompileOptions& options) {
  const FusionBoundaries boundaries(module);
  bool changed = false;
  for (Computation* computation : module.ControlFlowComputations()) {
    changed |= RemoveDeadInstructions(*computation);
    changed |= SplitWideConcatenations(*computation, boundaries);
    changed |= IsolateEarlyReads(*computation, boundaries);
    changed |= FuseComputation(*computation, boundaries, options);
  }
  return changed;
}

}  // namespace ferry
