#include "ferry/passes/library/gemm_fusion.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "ferry/ir/builder.h"
#include "ferry/passes/analysis/kernels/gemm_mapping.h"
#include "ferry/passes/analysis/kernels/strided_view.h"

namespace ferry {
namespace {

// Simplified programs have no chain this long, and the search is cubic in it.
constexpr size_t kMaxChain = 6;

// One way to read an operand or to write the result.
struct Access {
  Instructions absorbed;  // Views that move into the fusion, nearest to the dot first.
  Dims repack;            // If not empty, the order that the operand is first transposed to.
  StridedView view;
  int64_t copied_bytes = 0;  // By the kernels that are left.
};

// Any other view costs nothing where it stands, and later passes should see it.
bool NeedsKernel(const Instruction& view) {
  const auto result = ViewOfResult(view, StridedView::Dense(view.operand(0)->shape().dims()));
  return result.has_value() && !IsContiguous(*result);
}

// Absorbing such a slice would make its producer compute elements that nothing reads.
bool TrimsItsProducer(const Instruction& view) {
  const Instruction& source = *view.operand(0);
  return view.Is(Opcode::kSlice) && source.Has(kElementwise) && source.users().size() == 1;
}

// The prefixes of `chain` that are worth absorbing, longest first, with the views that `view_of`
// gives them.
template <typename ViewOf>
std::vector<Access> AccessesThrough(const Instructions& chain, const Shape& shape, ViewOf view_of) {
  std::vector<Access> accesses;
  int64_t copied_bytes = 0;
  for (Instructions absorbed = chain; !absorbed.empty(); absorbed.pop_back()) {
    if (!NeedsKernel(*absorbed.back())) continue;
    if (const std::optional<StridedView> view = view_of(absorbed)) {
      accesses.push_back({absorbed, {}, *view, copied_bytes});
    }
    copied_bytes = shape.byte_size();
  }
  accesses.push_back({{}, {}, StridedView::Dense(shape.dims()), copied_bytes});
  return accesses;
}

// Batch, free, then contracting dimensions, the last in the order that operand `leader` has them.
Access Repacked(const Instruction& dot, int64_t operand, int64_t leader) {
  const auto& attrs = dot.attrs<DotAttrs>();
  const Dims& contracting = operand == 0 ? attrs.lhs_contracting : attrs.rhs_contracting;
  const Dims& leading = leader == 0 ? attrs.lhs_contracting : attrs.rhs_contracting;
  Dims pairs = Sequence(std::ssize(contracting));
  std::ranges::sort(pairs, {}, [&](int64_t i) { return leading[i]; });
  Dims order = operand == 0 ? attrs.lhs_batch : attrs.rhs_batch;
  for (const int64_t dim : FreeDims(dot, operand)) order.push_back(dim);
  for (const int64_t i : pairs) order.push_back(contracting[i]);
  const Shape& shape = dot.operand(operand)->shape();
  const StridedView stored = StridedView::Dense(Permute(shape.dims(), order));
  return {{}, order, Transposed(stored, InversePermutation(order)), shape.byte_size()};
}

std::vector<Access> OperandAccesses(const Instruction& dot, int64_t operand) {
  Instructions chain;
  for (Instruction* x = dot.operand(operand);
       IsView(*x) && !TrimsItsProducer(*x) && chain.size() < kMaxChain; x = x->operand(0)) {
    chain.push_back(x);
  }
  std::vector<Access> accesses =
      AccessesThrough(chain, dot.operand(operand)->shape(), [](const Instructions& absorbed) {
        std::optional view = StridedView::Dense(absorbed.back()->operand(0)->shape().dims());
        for (size_t i = absorbed.size(); view && i > 0; --i) {
          view = ViewOfResult(*absorbed[i - 1], *view);
        }
        return view;
      });
  accesses.push_back(Repacked(dot, operand, /*leader=*/0));
  accesses.push_back(Repacked(dot, operand, /*leader=*/1));
  return accesses;
}

std::vector<Access> ResultAccesses(const Instruction& dot) {
  Instructions chain;
  for (const Instruction* x = &dot;
       x->users().size() == 1 && !x->is_root() && chain.size() < kMaxChain; x = chain.back()) {
    Instruction* user = x->users()[0];
    if (!IsView(*user) || user->Is(Opcode::kSlice) || user->Is(Opcode::kBroadcast)) break;
    chain.push_back(user);
  }
  return AccessesThrough(chain, dot.shape(), [](const Instructions& absorbed) {
    std::optional view = StridedView::Dense(absorbed.back()->shape().dims());
    for (size_t i = absorbed.size(); view && i > 0; --i) {
      view = ViewOfOperand(*absorbed[i - 1], *view);
    }
    return view;
  });
}

struct GemmAccesses {
  Access lhs;
  Access rhs;
  Access result;

  int64_t copied_bytes() const { return lhs.copied_bytes + rhs.copied_bytes + result.copied_bytes; }
};

std::optional<GemmAccesses> CheapestAccesses(const Instruction& dot) {
  const std::vector<Access> lhs_accesses = OperandAccesses(dot, 0);
  const std::vector<Access> rhs_accesses = OperandAccesses(dot, 1);
  std::optional<GemmAccesses> best;
  for (const Access& result : ResultAccesses(dot)) {
    for (const Access& lhs : lhs_accesses) {
      for (const Access& rhs : rhs_accesses) {
        const int64_t copied_bytes = lhs.copied_bytes + rhs.copied_bytes + result.copied_bytes;
        if (best && best->copied_bytes() <= copied_bytes) continue;
        if (MapsToGemm(dot, lhs.view, rhs.view, result.view)) best = GemmAccesses{lhs, rhs, result};
      }
    }
  }
  return best;
}

// Adds what the fusion is given to `inputs`, and returns the dot's operand inside `body`.
Instruction* ReadOperand(Instruction* operand, const Access& access, Builder& body,
                         Instructions& inputs) {
  Instruction* input = access.absorbed.empty() ? operand : access.absorbed.back()->operand(0);
  input = Builder(operand).Transpose(input, access.repack);
  const int64_t number = std::ranges::find(inputs, input) - inputs.begin();
  if (number == inputs.size()) {
    inputs.push_back(input);
    body.Parameter(input->shape());
  }
  Instruction* inside =
      body.Transpose(body.computation()->parameter(number), InversePermutation(access.repack));
  for (size_t i = access.absorbed.size(); i > 0; --i) {
    inside = body.computation()->AddClone(*access.absorbed[i - 1], {inside});
  }
  return inside;
}

}  // namespace

Instruction* FuseGemm(Instruction& dot) {
  const std::optional<GemmAccesses> chosen = CheapestAccesses(dot);
  if (!chosen) return nullptr;
  Computation* callee = dot.module().AddComputation("gemm");
  Builder body(callee, &dot);
  Instructions inputs;
  Instruction* lhs = ReadOperand(dot.operand(0), chosen->lhs, body, inputs);
  Instruction* rhs = ReadOperand(dot.operand(1), chosen->rhs, body, inputs);
  callee->set_root(callee->AddClone(dot, {lhs, rhs}));
  Instruction* last = &dot;
  for (Instruction* view : chosen->result.absorbed) {
    callee->set_root(callee->AddClone(*view, {callee->root()}));
    last = view;
  }
  Computation& parent = *dot.parent();
  Instruction* fusion =
      parent.Add(Opcode::kFusion, last->shape(), inputs, FusionAttrs{FusionKind::kGemm}, "gemm");
  fusion->SetCallees({callee});
  fusion->InheritOrigin(dot);
  last->ReplaceAllUsesWith(fusion);
  parent.RemoveIfDead(last);
  return fusion;
}

}  // namespace ferry
