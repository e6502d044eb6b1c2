#include "ferry/passes/collectives/library_form.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "ferry/ir/devices.h"
#include "ferry/ir/diagnostics.h"
#include "ferry/passes/analysis/splits.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

using enum Opcode;

Dims Inserted(Dims dims, int64_t at, int64_t size) {
  dims.insert(dims.begin() + at, size);
  return dims;
}

// What reduces alike in the libraries, once converted back.
std::pair<Opcode, ElementType> Widened(Opcode reduction, ElementType type) {
  if (type == ElementType::kPred) {
    if (reduction == kOr || reduction == kAdd) reduction = kMaximum;
    if (reduction == kAnd || reduction == kMultiply) reduction = kMinimum;
    return {reduction, ElementType::kU8};
  }
  if (type == ElementType::kS16) return {reduction, ElementType::kS32};
  return {reduction, type == ElementType::kU16 ? ElementType::kU32 : type};
}

class Rewriter {
 public:
  Rewriter(Builder& builder, const Instruction& exchange)
      : b_(builder),
        op_(exchange),
        groups_(exchange.attrs<CollectiveAttrs>().groups),
        size_(groups_.empty() ? 0 : std::ssize(groups_[0])) {}

  Instruction* Run() {
    if (op_.Is(kAllToAll) && op_.shape().is_tuple()) return ExchangeOperands();
    Instructions results;
    for (Instruction* operand : op_.operands()) results.push_back(Rewrite(operand));
    return b_.Nest(op_.shape(), results);
  }

 private:
  int64_t dimension() const { return op_.attrs<CollectiveAttrs>().dimensions[0]; }

  Instruction* Rewrite(Instruction* x) {
    if (groups_.empty()) return b_.Zeros(x->shape());
    if (op_.Is(kCollectivePermute) || op_.Is(kCollectiveBroadcast)) {
      return x->shape().element_count() == 0 ? x : Emit(op_.opcode(), x, x->shape().dims());
    }
    if (std::ranges::all_of(groups_, [](const Dims& it) { return it.size() == 1; })) return x;
    if (op_.Is(kAllGather)) return Join(Gather(x), dimension());
    if (op_.Is(kAllReduce)) return Reduce(x, x->shape().dims());
    Instruction* parts = Split(x, dimension());
    if (op_.Is(kAllToAll)) return Join(Emit(kAllToAll, parts, parts->shape().dims()), dimension());
    Dims part = parts->shape().dims();
    part[0] = 1;
    return b_.Reshape(Reduce(parts, part), DimSpan(part).subspan(1));
  }

  Instruction* Emit(Opcode opcode, Instruction* x, DimSpan dims,
                    std::vector<Computation*> callees = {}) {
    const Shape shape(x->shape().type(), dims);
    if (shape.element_count() == 0) return b_.Zeros(shape);
    const bool cuts = opcode == kAllGather || opcode == kReduceScatter || opcode == kAllToAll;
    Instruction* result =
        b_.Op(opcode, shape, {x}, CollectiveAttrs{cuts ? Dims{0} : Dims{}}, std::move(callees));
    SetRankGroups(*result, groups_);
    return result;
  }

  // The arrays of all members, along a new first dimension.
  Instruction* Gather(Instruction* x) {
    const Dims dims = x->shape().dims();
    return Emit(kAllGather, b_.Reshape(x, Inserted(dims, 0, 1)), Inserted(dims, 0, size_));
  }

  // A part for each member, along a new first dimension.
  Instruction* Split(Instruction* x, int64_t along) {
    Dims part = x->shape().dims();
    part[along] /= size_;
    Dims order = Sequence(std::ssize(part) + 1);
    std::rotate(order.begin(), order.begin() + along, order.begin() + along + 1);
    return b_.Transpose(b_.Reshape(x, Inserted(part, along, size_)), order);
  }

  Instruction* Join(Instruction* parts, int64_t along) {
    Dims whole(parts->shape().dims().begin() + 1, parts->shape().dims().end());
    whole[along] *= size_;
    Dims order = Sequence(std::ssize(whole) + 1);
    std::rotate(order.begin(), order.begin() + 1, order.begin() + along + 1);
    return b_.Reshape(b_.Transpose(parts, order), whole);
  }

  Instruction* Member(Instruction* parts, int64_t i, DimSpan dims) {
    return b_.Reshape(b_.SliceInDim(parts, 0, i, i + 1), dims);
  }

  Instruction* ExchangeOperands() {
    const Dims dims = op_.operand(0)->shape().dims();
    Instructions parts;
    for (Instruction* x : op_.operands()) parts.push_back(b_.Reshape(x, Inserted(dims, 0, 1)));
    Instruction* all = Emit(kAllToAll, b_.Concatenate(parts, 0), Inserted(dims, 0, size_));
    for (int64_t i = 0; i < size_; ++i) parts[i] = Member(all, i, dims);
    return b_.Tuple(parts);
  }

  Instruction* Reduce(Instruction* x, DimSpan dims) {
    const ElementType type = x->shape().type();
    const std::optional<Opcode> simple = SimpleCombiner(*op_.callee());
    if (simple == kAdd && IsComplex(type)) {
      return b_.Binary(kComplex, Reduce(b_.Unary(kReal, x), dims),
                       Reduce(b_.Unary(kImag, x), dims));
    }
    // kMap stands for any other reducer, which no library has.
    const auto [reduction, wide] = Widened(simple.value_or(kMap), type);
    if (!IsLibraryReduction(reduction, wide)) return ReduceHere(x, dims);
    Builder reducer(op_.module().AddComputation(Spelling(reduction)), &op_);
    Instruction* first = reducer.Parameter(Shape::Scalar(wide));
    reducer.computation()->set_root(
        reducer.Binary(reduction, first, reducer.Parameter(first->shape())));
    return b_.Convert(Emit(op_.opcode(), b_.Convert(x, wide), dims, {reducer.computation()}), type);
  }

  // Each device fetches what it needs from the others, and applies the reducer itself.
  Instruction* ReduceHere(Instruction* x, DimSpan dims) {
    Instruction* parts = op_.Is(kAllReduce) ? Gather(x) : Emit(kAllToAll, x, x->shape().dims());
    Instruction* total = Member(parts, 0, dims);
    for (int64_t i = 1; i < size_; ++i) {
      total = b_.Op(kMap, total->shape(), {total, Member(parts, i, dims)},
                    DimensionsAttrs{Sequence(std::ssize(dims))}, op_.callees());
    }
    return total;
  }

  Builder& b_;
  const Instruction& op_;
  const std::vector<Dims>& groups_;
  const int64_t size_;  // Of each group, but for a broadcast's.
};

std::optional<CollectiveDescriptor::Kind> KindOf(Opcode opcode) {
  using Kind = CollectiveDescriptor::Kind;
  switch (opcode) {
    case kAllReduce:
      return Kind::kAllReduce;
    case kReduceScatter:
      return Kind::kReduceScatter;
    case kAllGather:
      return Kind::kAllGather;
    case kAllToAll:
      return Kind::kAllToAll;
    case kCollectiveBroadcast:
      return Kind::kBroadcast;
    case kCollectivePermute:
      return Kind::kPermute;
    case kPartitionId:
      return Kind::kRank;
    default:
      return std::nullopt;
  }
}

}  // namespace

Instruction* InLibraryForm(Builder& builder, const Instruction& exchange) {
  return Rewriter(builder, exchange).Run();
}

absl::StatusOr<CollectiveDescriptor> DescribeCollective(const Instruction& collective) {
  const auto unprepared = [&] {
    return ErrorAt(collective, Cat("'", collective.name(), "' needs expand-collectives first"),
                   absl::StatusCode::kFailedPrecondition);
  };
  const std::optional<CollectiveDescriptor::Kind> kind = KindOf(collective.opcode());
  const DeviceGrid grid = ReadDeviceGrid(collective.module().header()).value_or(DeviceGrid());
  if (!kind || !collective.shape().is_array() || grid.replicas > 1) return unprepared();
  CollectiveDescriptor descriptor = {.kind = *kind, .rank_count = grid.count()};
  if (!IsExchange(collective)) return descriptor;
  descriptor.groups = RankGroups(collective, grid);
  const Dims& dimensions = collective.attrs<CollectiveAttrs>().dimensions;
  if (!dimensions.empty() && dimensions[0] != 0) return unprepared();
  if (!descriptor.reduces()) return descriptor;
  descriptor.type = collective.shape().type();
  descriptor.reduction = SimpleCombiner(*collective.callee()).value_or(kMap);
  if (!IsLibraryReduction(descriptor.reduction, descriptor.type)) return unprepared();
  return descriptor;
}

}  // namespace ferry
