#include "ferry/passes/expand/expand_packed.h"

#include <algorithm>
#include <array>
#include <optional>
#include <ranges>

#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "ferry/ir/diagnostics.h"
#include "ferry/ir/packing.h"
#include "ferry/passes/analysis/slices.h"
#include "ferry/passes/analysis/splits.h"
#include "ferry/passes/expand/nibbles.h"
#include "ferry/passes/expand/packed_boxes.h"
#include "ferry/passes/rewriting/overwrite.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

using enum Opcode;

// Whether it hands arrays on, or to a callee, without looking at their elements.
bool IsPlumbing(const Instruction& op) {
  constexpr std::array kPlumbing = {kParameter,     kTuple,      kGetTupleElement, kOptBarrier,
                                    kAddDependency, kCopy,       kCopyStart,       kCopyDone,
                                    kCall,          kWhile,      kConditional,     kFusion,
                                    kCustomCall,    kAsyncStart, kAsyncUpdate,     kAsyncDone};
  return std::ranges::count(kPlumbing, op.opcode()) > 0;
}

// Whether it gives only values that its operands hold, or what four bits hold if those do.
bool StaysInRange(const Instruction& op) {
  constexpr std::array kInRange = {kSelect, kClamp, kMinimum,   kMaximum,        kAnd, kOr, kXor,
                                   kSign,   kSort,  kRemainder, kGetTupleElement};
  return std::ranges::count(kInRange, op.opcode()) > 0 || op.Has(kMovesData);
}

bool HasEvenRows(const Shape& shape) { return shape.rank() > 0 && shape.dims().back() % 2 == 0; }

// Whether the last axis of a gather's or scatter's array is taken whole, as the last of the window.
bool MovesWholeRows(const Shape& array, const Shape& window, DimSpan window_dims,
                    DimSpan not_in_window) {
  return HasEvenRows(array) && !Contains(not_in_window, array.rank() - 1) && !window_dims.empty() &&
         window_dims.back() == window.rank() - 1 && window.dims().back() == array.dims().back();
}

// Reducers, comparators and what those call.
absl::flat_hash_set<const Computation*> ScalarComputations(const Module& module) {
  absl::flat_hash_set<const Computation*> found;
  const std::vector<Computation*> computations = module.computations();
  for (const Computation* computation : std::views::reverse(computations)) {
    for (const Instruction* caller : computation->Callers()) {
      if (IsPlumbing(*caller) && !found.contains(computation)) continue;
      found.insert(caller->callees().begin(), caller->callees().end());
    }
  }
  return found;
}

// Rewrites one computation. Each 4-bit value starts in one form, and gets the other when a user
// asks for it, so arithmetic packs nothing between its steps and a view unpacks nothing.
class PackedRewriter {
 public:
  // A scalar computation takes and gives values. Any other takes and gives bytes.
  PackedRewriter(Computation& computation, bool is_scalar)
      : computation_(computation),
        is_scalar_(is_scalar),
        is_combiner_(is_scalar && SimpleCombiner(computation)) {}

  absl::StatusOr<bool> Run() && {
    for (Instruction* op : computation_.PostOrder()) {
      const auto is_packed = [&](const Instruction* operand) { return arrays_.contains(operand); };
      if (HasPackedLeaf(op->shape()) || std::ranges::any_of(op->operands(), is_packed)) {
        FERRY_RETURN_IF_ERROR(Expand(*op));
      }
    }
    Instruction* root = computation_.root();
    computation_.set_root(is_scalar_ ? Values(root) : Bytes(root));
    for (Instruction* op : std::views::reverse(replaced_)) computation_.Remove(op);
    return !arrays_.empty();
  }

 private:
  struct Array : PackedForms {
    Shape shape;
    bool starts_as_bytes = false;
  };

  const Shape& ShapeOf(const Instruction* x) const {
    const auto found = arrays_.find(x);
    return found == arrays_.end() ? x->shape() : found->second.shape;
  }

  bool StartsAsBytes(const Instruction* x) const {
    const auto found = arrays_.find(x);
    return found != arrays_.end() && found->second.starts_as_bytes;
  }

  Instruction* Values(Instruction* x) {
    if (!arrays_.contains(x)) return x;
    Array& array = arrays_.at(x);
    Builder b(x);
    if (array.values == nullptr) array.values = UnpackNibbles(b, array.bytes, array.shape);
    return array.values;
  }

  Instruction* Bytes(Instruction* x) {
    if (!arrays_.contains(x)) return x;
    Array& array = arrays_.at(x);
    if (array.bytes != nullptr) return array.bytes;
    Builder b(x);
    Instructions leaves = b.Leaves(array.values);
    const std::vector<Shape> shapes = array.shape.Leaves();
    for (size_t i = 0; i < leaves.size(); ++i) {
      if (IsPacked(shapes[i].type())) leaves[i] = PackNibbles(b, leaves[i], shapes[i]);
    }
    return array.bytes = b.Nest(array.shape, leaves);
  }

  Instructions ValuesOf(InstructionSpan operands) {
    Instructions values;
    for (Instruction* operand : operands) values.push_back(Values(operand));
    return values;
  }

  absl::Status Expand(Instruction& op) {
    const Shape shape = op.shape();
    Builder b(&op);
    std::optional<PackedForms> forms = Move(b, op);
    const auto is_on_host = [&](const Instruction* x) {
      return x->shape().on_host() && IsPacked(ShapeOf(x).type());
    };
    if (!forms && std::ranges::any_of(op.operands(), is_on_host)) {
      return ErrorAt(op, Cat("'", op.name(), "' needs the elements of a 4-bit array on the host"),
                     absl::StatusCode::kUnimplemented);
    }
    if (!forms) forms = PackedForms{.values = Compute(b, op)};
    if (HasPackedLeaf(shape)) arrays_[&op] = {*forms, shape, forms->bytes != nullptr};
    return absl::OkStatus();
  }

  // These two change `op` itself, which keeps its name and its control dependencies.
  PackedForms RunOnBytes(Instruction& op) {
    for (int64_t i = 0; i < op.operand_count(); ++i) op.SetOperand(i, Bytes(op.operand(i)));
    op.mutable_shape() = StorageShape(op.shape());
    return {.bytes = &op};
  }

  Instruction* RunOnValues(Instruction& op) {
    op.SetOperands(ValuesOf(op.operands()));
    op.mutable_shape() = ValueShape(op.shape());
    return &op;
  }

  PackedForms Replace(Instruction& op, PackedForms forms) {
    replaced_.push_back(&op);
    return forms;
  }

  // Unset if `op` needs all the values of its operands.
  std::optional<PackedForms> Move(Builder& b, Instruction& op) {
    if (op.Is(kConstant)) return MoveConstant(b, op);
    if (op.Is(kGetTupleElement) && !StartsAsBytes(op.operand(0))) return std::nullopt;
    if (op.Is(kConditional)) op.SetOperand(0, Values(op.operand(0)));
    if (IsPlumbing(op)) return is_scalar_ ? PackedForms{.values = RunOnValues(op)} : RunOnBytes(op);
    if (op.Is(kBitcastConvert)) return MoveBits(b, op);
    if (op.operand_count() == 0 || !StartsAsBytes(op.operand(0))) return std::nullopt;
    switch (op.opcode()) {
      case kReshape:
        return RunOnBytes(op);
      case kSlice:
      case kDynamicSlice:
        return MoveSlice(b, op);
      case kDynamicUpdateSlice:
        return MoveUpdate(b, op);
      case kGather:
        return MoveGather(op);
      case kScatter:
        return MoveScatter(op);
      case kConcatenate:
        for (const Instruction* part : op.operands()) {
          if (!HasEvenRows(ShapeOf(part))) return std::nullopt;
        }
        return RunOnBytes(op);
      default:
        return std::nullopt;
    }
  }

  PackedForms MoveConstant(Builder& b, Instruction& op) {
    const Literal& literal = op.literal();
    const Shape& shape = literal.shape();
    if (!literal.IsSplat()) {
      return Replace(op, {.bytes = b.Constant(literal.Reinterpret(StorageShape(shape)))});
    }
    return Replace(op, {.values = b.Splat(ValueShape(shape), literal.GetDouble(0))});
  }

  // The last axis of the 4-bit side holds the parts of one wider element.
  std::optional<PackedForms> MoveBits(Builder& b, Instruction& op) {
    const Shape shape = op.shape();
    if (IsPacked(shape.type()) == IsPacked(ShapeOf(op.operand(0)).type())) return std::nullopt;
    Instruction* x = Bytes(op.operand(0));
    if (!IsPacked(shape.type())) {
      op.SetOperand(0, ByteWidth(shape.type()) == 1 ? b.Reshape(x, shape.dims()) : x);
      return PackedForms{.values = &op};
    }
    const Shape storage = StorageShape(shape);
    if (ByteWidth(x->shape().type()) == 1) op.SetOperand(0, b.Reshape(x, storage.dims()));
    return RunOnBytes(op);
  }

  std::optional<PackedForms> MoveSlice(Builder& b, Instruction& op) {
    if (op.shape().on_host()) return std::nullopt;
    if (op.shape().element_count() == 0) {
      return Replace(op, {.values = b.Zeros(ValueShape(op.shape()))});
    }
    Instruction* bytes = Bytes(op.operand(0));
    const Shape& whole = ShapeOf(op.operand(0));
    if (op.Is(kSlice)) return Replace(op, SlicePacked(b, bytes, whole, op.attrs<SliceAttrs>()));
    return Replace(op,
                   DynamicSlicePacked(b, bytes, whole, ValuesOf(StartOperands(op)), BoxSizes(op)));
  }

  std::optional<PackedForms> MoveUpdate(Builder& b, Instruction& op) {
    Instruction* bytes = Bytes(op.operand(0));
    Instruction* update = op.operand(1);
    const Shape& box = ShapeOf(update);
    if (box.element_count() == 0) return Replace(op, {.bytes = bytes});
    const Instructions starts = ValuesOf(StartOperands(op));
    if (IsByteAligned(op.shape(), starts, box.dims())) {
      return Replace(op, {UpdateBytes(b, bytes, op.shape(), Bytes(update), starts, box.dims())});
    }
    if (box.on_host()) return std::nullopt;
    return Replace(op, {UpdateValues(b, bytes, op.shape(), Values(update), starts)});
  }

  std::optional<PackedForms> MoveGather(Instruction& op) {
    auto& gather = op.attrs<GatherAttrs>();
    if (!MovesWholeRows(ShapeOf(op.operand(0)), op.shape(), gather.offset_dims,
                        Joined(gather.collapsed_slice_dims, gather.operand_batching_dims))) {
      return std::nullopt;
    }
    gather.slice_sizes.back() /= 2;
    op.SetOperands({Bytes(op.operand(0)), Values(op.operand(1))});
    op.mutable_shape() = StorageShape(op.shape());
    return PackedForms{.bytes = &op};
  }

  // Only one that overwrites, as the write of a token to a quantised cache does.
  std::optional<PackedForms> MoveScatter(Instruction& op) {
    const auto& scatter = op.attrs<ScatterAttrs>();
    if (op.operand_count() != 3 || !Overwrites(*op.callee()) ||
        !MovesWholeRows(op.shape(), ShapeOf(op.operand(2)), scatter.update_window_dims,
                        Joined(scatter.inserted_window_dims, scatter.input_batching_dims))) {
      return std::nullopt;
    }
    op.SetCallees({AddOverwriter(op, ElementType::kU8)});
    op.SetOperands({Bytes(op.operand(0)), Values(op.operand(1)), Bytes(op.operand(2))});
    op.mutable_shape() = StorageShape(op.shape());
    return PackedForms{.bytes = &op};
  }

  // In eight bits, and then brought back to what four would have given.
  Instruction* Compute(Builder& b, Instruction& op) {
    const ElementType type = op.shape().type();
    RunOnValues(op);
    // A sum or a product stays recognisable, and its caller wraps the total.
    if (!IsPacked(type) || is_combiner_) return &op;
    if (op.Is(kShiftRightLogical) || op.Is(kShiftRightArithmetic) || op.Is(kPopcnt) ||
        op.Is(kCountLeadingZeros) || op.Is(kMultiplyHigh)) {
      return ComputeInHighHalf(b, op);
    }
    if (op.Is(kConvert) && IsFloat(RealTypeOf(op.operand(0)->shape().type()))) {
      return IsSigned(type) ? b.WithInteger(kMaximum, b.WithInteger(kMinimum, &op, 7), -8)
                            : b.WithInteger(kMinimum, &op, 15);
    }
    return StaysInRange(op) && !op.Is(kBitcastConvert) ? &op : LowNibble(b, &op);
  }

  // For operations that look at the top bit.
  static Instruction* ComputeInHighHalf(Builder& b, Instruction& op) {
    Instruction* high = b.WithInteger(kShiftLeft, op.operand(0), 4);
    op.SetOperand(0, op.Is(kCountLeadingZeros) ? b.WithInteger(kOr, high, 0xF) : high);
    return op.Is(kShiftRightLogical) || op.Is(kShiftRightArithmetic) ? HighNibble(b, &op) : &op;
  }

  Computation& computation_;
  bool is_scalar_;
  bool is_combiner_;
  absl::node_hash_map<const Instruction*, Array> arrays_;  // By the instruction as it was given.
  Instructions replaced_;
};

}  // namespace

absl::StatusOr<bool> ExpandPacked(Module& module) {
  const absl::flat_hash_set<const Computation*> scalar = ScalarComputations(module);
  bool changed = false;
  for (Computation* computation : module.computations()) {
    FERRY_ASSIGN_OR_RETURN(const bool changes,
                           PackedRewriter(*computation, scalar.contains(computation)).Run());
    changed |= changes;
  }
  if (!changed) return false;
  ModuleHeader& header = module.header();
  for (Shape& parameter : header.parameter_shapes) parameter = StorageShape(parameter);
  header.result_shape = StorageShape(header.result_shape);
  module.RemoveUnreachableComputations();
  return true;
}

}  // namespace ferry
