#include "ferry/ir/interpreter/evaluator.h"

#include <array>
#include <utility>

#include "ferry/ir/collectives.h"
#include "ferry/ir/interpreter/operations.h"
#include "ferry/support/status.h"

namespace ferry::interpreter {
namespace {

using enum Opcode;

Literals Copy(LiteralSpan leaves) { return {leaves.begin(), leaves.end()}; }

Literals Zeros(const Shape& shape) {
  Literals zeros;
  for (const Shape& leaf : shape.Leaves()) zeros.emplace_back(leaf);
  return zeros;
}

Literals ElementOf(const Shape& tuple, LiteralSpan leaves, int64_t index) {
  return Copy(leaves.subspan(tuple.LeafNumber({index}), tuple.element(index).leaf_count()));
}

// The value of an asynchronous start: two parts, then a context that holds nothing.
Literals StartValue(LiteralSpan first, LiteralSpan second) {
  Literals leaves = Copy(first);
  leaves.insert(leaves.end(), second.begin(), second.end());
  leaves.emplace_back(Shape::Scalar(ElementType::kU32));
  return leaves;
}

Literal BitcastConvert(const Instruction& op, LiteralSpan operands) {
  const bool same_rank = op.shape().rank() == op.operand(0)->shape().rank();
  return operands[0].Reinterpret(same_rank ? operands[0].shape().WithType(op.shape().type())
                                           : op.shape());
}

using ArrayOperation = Literal (*)(const Instruction&, LiteralSpan);

constexpr auto kArrayOperations = std::to_array<std::pair<Opcode, ArrayOperation>>({
    {kConstant, [](const Instruction& op, LiteralSpan) { return op.literal(); }},
    {kReshape,
     [](const Instruction& op, LiteralSpan x) { return Reshape(x[0], op.shape().dims()); }},
    {kTranspose,
     [](const Instruction& op, LiteralSpan x) { return Transpose(x[0], op.dimensions()); }},
    {kBitcast, Bitcast},
    {kBitcastConvert, BitcastConvert},
    {kBroadcast, Broadcast},
    {kCholesky, Cholesky},
    {kConcatenate, Concatenate},
    {kConvolution, Convolution},
    {kDot, Dot},
    {kDynamicSlice, DynamicSlice},
    {kDynamicUpdateSlice, DynamicUpdateSlice},
    {kFft, Fft},
    {kGather, Gather},
    {kIota, Iota},
    {kPad, Pad},
    {kRaggedDot, RaggedDot},
    {kReverse, Reverse},
    {kSlice, Slice},
    {kTriangularSolve, TriangularSolve},
});

using CombiningOperation = Literals (*)(const Instruction&, LiteralSpan, MapFunction);

Literals MapOperation(const Instruction& op, LiteralSpan operands, MapFunction map) {
  Literals vectors;
  for (const Literal& x : operands) vectors.push_back(Reshape(x, {x.shape().element_count()}));
  return {Reshape(map(*op.callee(), vectors)[0], op.shape().dims())};
}

constexpr auto kCombiningOperations = std::to_array<std::pair<Opcode, CombiningOperation>>({
    {kMap, MapOperation},
    {kReduce, Reduce},
    {kReduceWindow, ReduceWindow},
    {kScatter, Scatter},
    {kSelectAndScatter, SelectAndScatter},
    {kSort, Sort},
});

bool WorksOnVectors(const Instruction& op) {
  if (op.Is(kTuple) || op.Is(kGetTupleElement) || op.Is(kParameter)) return true;
  return op.shape().is_array() && op.shape().rank() == 0 &&
         (op.Has(kElementwise) || op.Is(kConstant) || op.Is(kBitcastConvert));
}

}  // namespace

const Evaluator::Plan& Evaluator::PlanOf(const Computation& computation) {
  std::unique_ptr<Plan>& plan = plans_[&computation];
  if (plan != nullptr) return *plan;
  plan = std::make_unique<Plan>();
  std::vector<size_t> first_leaves = {0};
  for (const Instruction* parameter : computation.parameters()) {
    first_leaves.push_back(first_leaves.back() + parameter->shape().leaf_count());
  }
  absl::flat_hash_map<const Instruction*, size_t> numbers;
  for (const Instruction* op : computation.PostOrder()) {
    const size_t number = numbers[op] = plan->steps.size();
    Step step = {.op = op, .leaf_count = static_cast<size_t>(op->shape().leaf_count())};
    for (const Instruction* operand : op->operands()) {
      step.inputs.push_back(numbers.at(operand));
      plan->steps[step.inputs.back()].last_reader = number;
    }
    if (op->Is(kParameter)) step.first_leaf = first_leaves[op->parameter_number()];
    if (op->Is(kGetTupleElement)) {
      step.first_leaf = op->operand(0)->shape().LeafNumber({op->tuple_index()});
    }
    plan->elementwise = plan->elementwise && WorksOnVectors(*op);
    plan->steps.push_back(std::move(step));
  }
  plan->root = numbers.at(computation.root());
  plan->steps[plan->root].last_reader = plan->steps.size();
  return *plan;
}

Literals Evaluator::Run(const Computation& computation, LiteralSpan arguments) {
  const Plan& plan = PlanOf(computation);
  std::vector<Literals> values(plan.steps.size());
  for (size_t number = 0; number < plan.steps.size(); ++number) {
    const Step& step = plan.steps[number];
    if (step.op->Is(kParameter) || step.op->Is(kGetTupleElement)) {
      const LiteralSpan whole = step.inputs.empty() ? arguments : values[step.inputs[0]];
      values[number] = Copy(whole.subspan(step.first_leaf, step.leaf_count));
    } else {
      Literals operands;
      for (const size_t input : step.inputs) {
        operands.insert(operands.end(), values[input].begin(), values[input].end());
      }
      values[number] = Evaluate(*step.op, operands);
    }
    for (const size_t input : step.inputs) {
      if (plan.steps[input].last_reader == number) values[input].clear();
    }
  }
  return std::move(values[plan.root]);
}

Literals Evaluator::Map(const Computation& computation, LiteralSpan vectors) {
  const int64_t length = vectors[0].shape().dim(0);
  Literals results;
  if (PlanOf(computation).elementwise) {
    for (const Literal& result : Run(computation, vectors)) {
      results.push_back(result.shape().rank() == 0 ? Fill(result, {length}) : result);
    }
    return results;
  }
  for (const Shape& leaf : computation.root()->shape().Leaves()) {
    results.emplace_back(leaf.WithDims({length}));
  }
  for (int64_t i = 0; i < length; ++i) {
    Literals scalars;
    for (const Literal& vector : vectors) scalars.push_back(Take(vector, {i}, {}));
    scalars = Run(computation, scalars);
    for (size_t leaf = 0; leaf < results.size(); ++leaf) Put(results[leaf], {i}, scalars[leaf]);
  }
  return results;
}

Literals Evaluator::While(const Instruction& op, LiteralSpan operands) {
  Literals state = Copy(operands);
  while (Run(*op.while_condition(), state)[0].GetBits(0) != 0) state = Run(*op.while_body(), state);
  return state;
}

Literals Evaluator::Conditional(const Instruction& op, LiteralSpan operands) {
  int64_t branch = operands[0].GetInteger(0);
  if (operands[0].shape().type() == ElementType::kPred) branch = branch != 0 ? 0 : 1;
  if (branch < 0 || branch >= op.callees().size()) branch = std::ssize(op.callees()) - 1;
  for (int64_t i = 0; i <= branch; ++i) operands.remove_prefix(op.operand(i)->shape().leaf_count());
  return Run(*op.callee(branch), operands);
}

Literals Evaluator::CustomCall(const Instruction& op, LiteralSpan operands) {
  if (op.IsCustomCall(kHostExecute)) return Run(*op.callee(), operands);
  return op.IsCustomCall(kAllocateBuffer) ? Zeros(op.shape()) : Copy(operands);
}

Literals Evaluator::Evaluate(const Instruction& op, LiteralSpan operands) {
  // Tokens, and empty arrays, whose other dimensions may be far too long to list positions in.
  if (op.shape().byte_size() == 0) return Zeros(op.shape());
  if (op.Has(kElementwise)) return {Elementwise(op, operands)};
  if (op.Has(kCollective)) return PassesOperandsOn(op) ? Copy(operands) : Zeros(op.shape());
  for (const auto& [opcode, operation] : kArrayOperations) {
    if (op.Is(opcode)) return {operation(op, operands)};
  }
  for (const auto& [opcode, operation] : kCombiningOperations) {
    if (!op.Is(opcode)) continue;
    return operation(op, operands, [this](const Computation& callee, LiteralSpan vectors) {
      return Map(callee, vectors);
    });
  }
  switch (op.opcode()) {
    case kAttention:
    case kAttentionGradient:
      return Attention(op, operands);
    case kTopK:
      return TopK(op, operands);
    case kRngBitGenerator:
      return RngBitGenerator(op, operands);
    case kRng:
      return {Rng(op, operands, random_counter_)};
    case kRngGetAndUpdateState: {
      const uint64_t next = random_counter_ + op.attrs<RngStateAttrs>().delta;
      return {Narrow(std::vector<uint64_t>{std::exchange(random_counter_, next), 0}, op.shape())};
    }
    case kBatchNormInference:
    case kBatchNormTraining:
    case kBatchNormGrad:
      return BatchNorm(op, operands);
    case kGetTupleElement:
      return ElementOf(op.operand(0)->shape(), operands, op.tuple_index());
    case kAddDependency:
      return Copy(operands.first(op.shape().leaf_count()));
    case kCall:
    case kFusion:
      return Run(*op.callee(), operands);
    case kWhile:
      return While(op, operands);
    case kConditional:
      return Conditional(op, operands);
    case kCustomCall:
      return CustomCall(op, operands);
    case kCopyStart:
      return StartValue(operands, operands);
    case kCopyDone:
      return ElementOf(op.operand(0)->shape(), operands, 0);
    case kAsyncStart:
      return StartValue(operands, Run(*op.callee(), operands));
    case kAsyncDone:
      return ElementOf(op.operand(0)->shape(), operands, 1);
    default:
      FERRY_CHECK(op.Is(kTuple) || op.Is(kCopy) || op.Is(kOptBarrier) || op.Is(kAsyncUpdate) ||
                  op.Is(kDomain));
      return Copy(operands);
  }
}

}  // namespace ferry::interpreter
