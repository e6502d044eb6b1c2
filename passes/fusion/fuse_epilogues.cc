#include "ferry/passes/fusion/fuse_epilogues.h"

#include <ranges>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "ferry/ir/transfers.h"
#include "ferry/passes/analysis/kernels/gemm_epilogue.h"
#include "ferry/passes/analysis/kernels/gemm_mapping.h"
#include "ferry/passes/analysis/slices.h"
#include "ferry/passes/fusion/materialization.h"

namespace ferry {
namespace {

struct Candidate {
  Instruction* gemm = nullptr;
  Epilogue epilogue;
};

// By the value that they end in.
template <typename T>
using ByResult = absl::flat_hash_map<const Instruction*, T>;

bool LibraryTakes(const GemmDescriptor& gemm, const Epilogue& epilogue, bool allow_tf32) {
  const ElementType type = gemm.output_type;
  // cuBLASLt's call on tables of pointers, which an epilogue would rule out, may save more.
  if (gemm.outer > 1) return false;
  if (epilogue.bias == nullptr && epilogue.activation == GemmActivation::kNone) return true;
  if (!IsFloat(type) || ByteWidth(type) > 4) return false;
  // cuBLASLt does not say how exact its tanh is.
  return epilogue.activation == GemmActivation::kNone || ByteWidth(type) == 2 || allow_tf32;
}

ByResult<std::vector<Candidate>> FindCandidates(InstructionSpan post_order,
                                                const CompileOptions& options) {
  ByResult<std::vector<Candidate>> candidates;
  for (Instruction* step : post_order) {
    if (!IsGemm(*step) || step->FrontendAttribute(kGeneratedGemm)) continue;
    const absl::StatusOr<GemmCall> call = GemmCallOf(*step);
    if (!call.ok() || call->descriptor.has_epilogue()) continue;
    const GemmDescriptor& gemm = call->descriptor;
    for (Epilogue& epilogue : EpiloguesOf(*step, gemm.m)) {
      if (!LibraryTakes(gemm, epilogue, gemm.allow_tf32 && !options.exact_f32)) {
        break;
      }
      const Instruction* result = epilogue.result();
      candidates[result].push_back({step, std::move(epilogue)});
    }
  }
  return candidates;
}

void Absorb(const Candidate& candidate) {
  const auto& [gemm, epilogue] = candidate;
  Computation& body = *gemm->callee();
  Instructions operands = gemm->operands();
  absl::flat_hash_map<const Instruction*, Instruction*> inside = {{gemm, body.root()}};
  const auto pass_in = [&](Instruction* value) {
    operands.push_back(value);
    return body.AddParameter(value->shape());
  };
  // What is not a member is the addend, or the broadcast of the bias or of a constant.
  const auto import = [&](Instruction* value) {
    if (value == epilogue.addend) return pass_in(value);
    Instruction* source = value->operand(0);
    return body.AddClone(*value,
                         {value == epilogue.bias ? pass_in(source) : body.AddClone(*source, {})});
  };
  for (const Instruction* member : epilogue.members) {
    Instructions arguments;
    for (Instruction* operand : member->operands()) {
      if (!inside.contains(operand)) inside[operand] = import(operand);
      arguments.push_back(inside[operand]);
    }
    body.set_root(body.AddClone(*member, arguments));
    inside[member] = body.root();
  }
  gemm->SetOperands(operands);
  gemm->mutable_shape() = epilogue.result()->shape();
  epilogue.result()->ReplaceAllUsesWith(gemm);
  gemm->parent()->RemoveIfDead(epilogue.result());
}

bool FuseIn(Computation& computation, const FusionBoundaries& boundaries,
            const CompileOptions& options) {
  const Instructions post_order = computation.PostOrder();
  const ByResult<std::vector<Candidate>> candidates = FindCandidates(post_order, options);
  if (candidates.empty()) return false;
  const MaterializationPlan plan =
      PlanMaterialization(post_order, boundaries, options.target.hardware);

  // An addend must cost no kernel: it is in memory anyway, or another product's call can make it.
  // One that is loaded from the host is left to a kernel, which can take it in pieces.
  ByResult<const Candidate*> makers;
  const auto is_at_hand = [&](Instruction* addend) {
    addend = SkipReshapes(addend);
    return makers.contains(addend) || (!plan.at(addend).inlined && !TransferDirection(*addend));
  };
  for (const Instruction* value : post_order) {
    const auto found = candidates.find(value);
    if (found == candidates.end()) continue;
    // Of two products in a sum, the later one does the adding.
    for (const Candidate& candidate : found->second) {
      Instruction* addend = candidate.epilogue.addend;
      if (addend == nullptr || is_at_hand(addend)) makers[value] = &candidate;
    }
  }

  bool changed = false;
  absl::flat_hash_set<const Instruction*> addends;
  for (const Instruction* value : std::views::reverse(post_order)) {
    const auto maker = makers.find(value);
    if (value->removed() || maker == makers.end()) continue;
    if (plan.at(value).inlined && !addends.contains(value)) continue;
    Instruction* addend = maker->second->epilogue.addend;
    if (addend != nullptr) addends.insert(SkipReshapes(addend));
    Absorb(*maker->second);
    changed = true;
  }
  return changed;
}

}  // namespace

absl::StatusOr<bool> FuseEpilogues(Module& module, const CompileOptions& options) {
  // hipBLAS has no epilogues. On the CPU they save little, and without them every plan gives the
  // same bits.
  const Target::Kind kind = options.target.kind;
  if (kind != Target::Kind::kNvidia && kind != Target::Kind::kSimt) return false;
  const FusionBoundaries boundaries(module);
  bool changed = false;
  for (Computation* computation : module.ControlFlowComputations()) {
    changed |= FuseIn(*computation, boundaries, options);
  }
  return changed;
}

}  // namespace ferry
