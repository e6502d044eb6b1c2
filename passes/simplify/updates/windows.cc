#include "ferry/passes/simplify/updates/windows.h"

#include <algorithm>
#include <limits>

#include "ferry/ir/integer_ops.h"
#include "ferry/passes/analysis/loop_analysis.h"
#include "ferry/passes/analysis/queries.h"
#include "ferry/passes/analysis/slices.h"
#include "ferry/passes/simplify/algebra/rules.h"

namespace ferry {
namespace {

// The most instructions that one Restrict computes anew. It reads a box of any others.
constexpr int kMaxRestricted = 96;
// Constants beyond this are no positions, and sums of them could overflow.
constexpr int64_t kFar = std::numeric_limits<int32_t>::max();

std::optional<int64_t> NearConstant(const Instruction& scalar) {
  const std::optional<int64_t> value = ConstantInteger(scalar);
  const bool is_near =
      value && *value < kFar && *value > (IsSigned(scalar.shape().type()) ? -kFar : -1);
  return is_near ? value : std::nullopt;
}

// The positions along `dim` that stand in `direction` to `scalar`.
struct Bound {
  int64_t dim;
  Comparison direction;
  Instruction* scalar;
};

std::optional<Bound> AsBound(const Instruction& compare) {
  if (!IsOnDevice(compare, Opcode::kCompare)) return std::nullopt;
  for (const int side : {0, 1}) {
    const Instruction& iota = *compare.operand(side);
    const Instruction& other = *compare.operand(1 - side);
    if (!IsExactIota(iota) || !IsOnDevice(other, Opcode::kBroadcast) ||
        !other.dimensions().empty()) {
      continue;
    }
    using enum Comparison;
    Comparison direction = compare.attrs<CompareAttrs>().direction;
    for (const auto& [one, mirror] : {std::pair(kLt, kGt), std::pair(kLe, kGe)}) {
      if (side == 1 && (direction == one || direction == mirror)) {
        direction = direction == one ? mirror : one;
      }
    }
    return Bound{iota.attrs<IotaAttrs>().dimension, direction, other.operand(0)};
  }
  return std::nullopt;
}

// The constant by which `x` is built to exceed `base`.
std::optional<int64_t> Excess(const Instruction& x, const Instruction& base) {
  if (!x.Is(Opcode::kAdd) && !x.Is(Opcode::kSubtract)) return std::nullopt;
  if (x.Is(Opcode::kAdd) && x.operand(1) == &base) return NearConstant(*x.operand(0));
  const std::optional<int64_t> amount = NearConstant(*x.operand(1));
  if (x.operand(0) != &base || !amount) return std::nullopt;
  return x.Is(Opcode::kAdd) ? *amount : -*amount;
}

// `high - low`, if that is a constant. Overflow does no harm: if one of the two has wrapped around,
// no position lies between them, and the mask is false everywhere.
std::optional<int64_t> Distance(const Instruction& low, const Instruction& high) {
  if (const std::optional<int64_t> excess = Excess(high, low)) return excess;
  if (const std::optional<int64_t> excess = Excess(low, high)) return -*excess;
  const std::optional<int64_t> from = NearConstant(low);
  const std::optional<int64_t> to = NearConstant(high);
  return from && to ? std::optional(*to - *from) : std::nullopt;
}

std::optional<Box> Between(const Bound& low, const Bound& high, const Dims& dims) {
  using enum Comparison;
  const std::optional<int64_t> distance = Distance(*low.scalar, *high.scalar);
  if (low.dim != high.dim || (low.direction != kGe && low.direction != kGt) ||
      (high.direction != kLt && high.direction != kLe) || !distance || *distance <= 0 ||
      ByteWidth(low.scalar->shape().type()) < 4) {
    return std::nullopt;
  }
  const int64_t skipped = low.direction == kGt ? 1 : 0;
  const int64_t size = *distance - skipped + (high.direction == kLe ? 1 : 0);
  if (size < 1 || size >= dims[low.dim]) return std::nullopt;
  Box box = Box::Whole(dims);
  box.Narrow(low.dim, low.scalar, skipped, size);
  return box;
}

}  // namespace

std::optional<Box> Box::Of(const Instruction& access) {
  const bool is_static = access.Is(Opcode::kSlice);
  if (!is_static && !access.Is(Opcode::kDynamicSlice) && !access.Is(Opcode::kDynamicUpdateSlice)) {
    return std::nullopt;
  }
  if (!IsOnDevice(access) || HasEmptyArray(access)) return std::nullopt;
  Box box = Whole(access.operand(0)->shape().dims());
  for (int64_t dim = 0; dim < box.dims.size(); ++dim) {
    const int64_t size = BoxSizes(access)[dim];
    if (!is_static) {
      box.Narrow(dim, StartOperands(access)[dim], 0, size);
    } else if (size == 1 || access.attrs<SliceAttrs>().strides[dim] == 1) {
      box.Narrow(dim, nullptr, access.attrs<SliceAttrs>().starts[dim], size);
    } else {
      return std::nullopt;
    }
  }
  return box;
}

void Box::Narrow(int64_t dim, Instruction* index, int64_t offset, int64_t size) {
  sizes[dim] = size;
  const std::optional<int64_t> known = index != nullptr ? NearConstant(*index) : std::nullopt;
  starts[dim] = known ? BoxStart{nullptr, *known + offset} : BoxStart{index, offset};
  if (!IsPartial(dim)) starts[dim] = {};
}

Dims Box::PartialDims() const {
  Dims partial;
  for (int64_t dim = 0; dim < dims.size(); ++dim) {
    if (IsPartial(dim)) partial.push_back(dim);
  }
  return partial;
}

bool Box::Misses(const Box& other) const {
  return std::ranges::any_of(Sequence(std::ssize(dims)), [&](int64_t dim) {
    if (starts[dim].index != nullptr || other.starts[dim].index != nullptr) return false;
    const int64_t a = std::clamp<int64_t>(starts[dim].offset, 0, Highest(dim));
    const int64_t b = std::clamp<int64_t>(other.starts[dim].offset, 0, other.Highest(dim));
    return a + sizes[dim] <= b || b + other.sizes[dim] <= a;
  });
}

Box Box::OnDims(DimSpan kept) const {
  Box box{Permute(dims, kept), Permute(sizes, kept)};
  for (const int64_t dim : kept) box.starts.push_back(starts[dim]);
  return box;
}

Box Box::Reshaped(const Dims& new_dims) const {
  const Dims from = NonUnitDims(dims);
  const Dims to = NonUnitDims(new_dims);
  Box box = Whole(new_dims);
  for (size_t i = 0; i < from.size(); ++i) {
    box.sizes[to[i]] = sizes[from[i]];
    box.starts[to[i]] = starts[from[i]];
  }
  return box;
}

bool IsUnitReshape(const Instruction& x) {
  const auto squeezed = [](const Dims& dims) { return Permute(dims, NonUnitDims(dims)); };
  return IsOnDevice(x, Opcode::kReshape) &&
         squeezed(x.shape().dims()) == squeezed(x.operand(0)->shape().dims());
}

bool IsExactIota(const Instruction& x) {
  if (!IsOnDevice(x, Opcode::kIota) || !IsInteger(x.shape().type())) return false;
  const int64_t last = x.shape().dim(x.attrs<IotaAttrs>().dimension) - 1;
  return last < kFar && WrapTo(x.shape().type(), last) == last;
}

std::optional<BoxMask> AsBoxMask(const Instruction& value) {
  const Dims& dims = value.shape().dims();
  if (const std::optional<Bound> bound = AsBound(value)) {
    if (bound->direction != Comparison::kEq && bound->direction != Comparison::kNe) return {};
    BoxMask mask{Box::Whole(dims), /*outside=*/bound->direction == Comparison::kNe};
    mask.box.Narrow(bound->dim, bound->scalar, 0, 1);
    return dims[bound->dim] > 1 ? std::optional(mask) : std::nullopt;
  }
  if (!IsOnDevice(value, Opcode::kAnd)) return std::nullopt;
  const std::optional<Bound> a = AsBound(*value.operand(0));
  const std::optional<Bound> b = AsBound(*value.operand(1));
  if (!a || !b) return std::nullopt;
  std::optional<Box> box = Between(*a, *b, dims);
  if (!box) box = Between(*b, *a, dims);
  return box ? std::optional(BoxMask{*box}) : std::nullopt;
}

std::optional<Box> PaddedBox(const Instruction& pad) {
  if (!IsOnDevice(pad, Opcode::kPad) || HasEmptyArray(pad)) return std::nullopt;
  const auto& padding = pad.attrs<PadAttrs>();
  Box box = Box::Whole(pad.shape().dims());
  for (int64_t dim = 0; dim < box.dims.size(); ++dim) {
    if (padding.low[dim] < 0 || padding.high[dim] < 0 || padding.interior[dim] != 0) return {};
    box.Narrow(dim, nullptr, padding.low[dim], pad.operand(0)->shape().dim(dim));
  }
  return box;
}

bool BoxBuilder::IsInRange(const Box& box, int64_t dim) const {
  const auto& [index, offset] = box.starts[dim];
  const std::optional<Progression> values = index ? scope_.ValuesOf(*index) : Progression{};
  return values && std::min(values->first, values->last) >= -offset &&
         std::max(values->first, values->last) <= box.Highest(dim) - offset &&
         (index == nullptr || IsSigned(index->shape().type()) || values->first >= 0);
}

Instruction* BoxBuilder::ClampedStart(const Box& box, int64_t dim) {
  auto [index, offset] = box.starts[dim];
  const int64_t highest = box.Highest(dim);
  if (index == nullptr) return Integer(std::clamp<int64_t>(offset, 0, highest));
  const ElementType type = index->shape().type();
  if (offset != 0) index = Binary(Opcode::kAdd, index, Integer(offset, type));
  if (IsInRange(box, dim)) return Convert(index, ElementType::kS32);
  const ElementType wide = ByteWidth(type) < 4 ? ElementType::kS32 : type;
  return Convert(Op(Opcode::kClamp, Shape::Scalar(wide),
                    {Integer(0, wide), Convert(index, wide), Integer(highest, wide)}),
                 ElementType::kS32);
}

Box BoxBuilder::Compose(const Box& outer, Box inner) {
  inner = inner.Reshaped(outer.sizes);
  Box box = outer;
  for (const int64_t dim : inner.PartialDims()) {
    box.sizes[dim] = inner.sizes[dim];
    box.starts[dim] = inner.starts[dim];
    if (!outer.IsPartial(dim)) continue;
    Instruction* base = ClampedStart(outer, dim);
    box.Narrow(dim, Binary(Opcode::kAdd, base, ClampedStart(inner, dim)), 0, inner.sizes[dim]);
  }
  return box;
}

Instructions BoxBuilder::Starts(const Box& box) {
  Instructions starts;
  for (int64_t dim = 0; dim < box.dims.size(); ++dim) {
    const auto& [index, offset] = box.starts[dim];
    const bool serves = index && offset == 0 && index->shape().type() == ElementType::kS32;
    starts.push_back(serves ? index : ClampedStart(box, dim));
  }
  return starts;
}

Instruction* BoxBuilder::Read(Instruction* array, const Box& box) {
  return box.sizes == box.dims ? array : DynamicSlice(array, Starts(box), box.sizes);
}

Instruction* BoxBuilder::Write(Instruction* array, Instruction* update, const Box& box) {
  return DynamicUpdateSlice(array, Reshape(update, box.sizes), Starts(box));
}

Instruction* BoxBuilder::Restrict(Instruction* value, const Box& box) {
  int budget = kMaxRestricted;
  return Restrict(value, box, budget);
}

Instruction* BoxBuilder::Restrict(Instruction* value, const Box& box, int& budget) {
  if (box.sizes == box.dims || --budget < 0 || !IsOnDevice(*value)) return Read(value, box);
  const Shape shape(value->shape().type(), box.sizes);
  if (const std::optional<BoxMask> mask = AsBoxMask(*value);
      mask && mask->box == box && IsInRange(box, box.PartialDims()[0])) {
    return Splat(shape, mask->outside ? 0 : 1);
  }
  if (value->Is(Opcode::kDynamicUpdateSlice) && Box::Of(*value) == box) return value->operand(1);
  if (PaddedBox(*value) == box) return value->operand(0);
  if (value->Is(Opcode::kBroadcast)) {
    const Dims& kept = value->dimensions();
    if (value->operand(0)->shape().dims() != Permute(box.dims, kept)) return Read(value, box);
    return Broadcast(Restrict(value->operand(0), box.OnDims(kept), budget), box.sizes, kept);
  }
  if (IsUnitReshape(*value)) {
    Instruction* x = value->operand(0);
    const bool is_computed = x->Has(kElementwise) || Box::Of(*x) == box.Reshaped(x->shape().dims());
    if (!is_computed || x->Is(Opcode::kDynamicSlice)) return Read(value, box);
    return Reshape(Restrict(x, box.Reshaped(x->shape().dims()), budget), box.sizes);
  }
  if (IsExactIota(*value)) {
    const int64_t dim = value->attrs<IotaAttrs>().dimension;
    Instruction* first = Broadcast(Convert(ClampedStart(box, dim), shape.type()), box.sizes);
    return Binary(Opcode::kAdd, first, Iota(shape, dim));
  }
  const auto is_alike = [&](const Instruction* x) { return x->shape().dims() == box.dims; };
  if (!value->Has(kElementwise) || !std::ranges::all_of(value->operands(), is_alike)) {
    return Read(value, box);
  }
  Instructions operands;
  for (Instruction* operand : value->operands()) operands.push_back(Restrict(operand, box, budget));
  return Op(value->opcode(), shape, operands, value->attributes(), value->callees());
}

}  // namespace ferry
