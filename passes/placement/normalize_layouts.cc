#include "ferry/passes/placement/normalize_layouts.h"

#include <algorithm>

#include "ferry/ir/builder.h"
#include "ferry/ir/diagnostics.h"
#include "ferry/passes/placement/annotations.h"
#include "ferry/passes/placement/outline_host_compute.h"
#include "ferry/passes/placement/roles.h"
#include "ferry/support/byte_size.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

Dims MajorToMinor(const Shape& shape) {
  Dims order = shape.MinorToMajor();
  std::ranges::reverse(order);
  return order;
}

// A transpose, or the reshape that it equals if it moves only dimensions of size 1.
Instruction* Reorder(Builder& builder, Instruction* x, DimSpan permutation) {
  return KeepsElementOrder(x->shape(), permutation)
             ? builder.Reshape(x, Permute(x->shape().dims(), permutation))
             : builder.Transpose(x, permutation);
}

// The same bytes as elements of another type, in an array of any shape.
Instruction* Retype(Builder& builder, Instruction* x, ElementType type) {
  if (x->shape().type() == type) return x;
  const int64_t from = ByteWidth(x->shape().type());
  const int64_t to = ByteWidth(type);
  // The narrower side has a last dimension for the parts of each wider element.
  const Dims wide = {x->shape().byte_size() / std::max(from, to)};
  const Dims narrow = from == to ? wide : Dims{wide[0], std::max(from, to) / std::min(from, to)};
  return builder.Op(Opcode::kBitcastConvert, Shape(type, from < to ? wide : narrow),
                    {builder.Reshape(x, from < to ? narrow : wide)});
}

// Returns whether that made host compute.
bool ExpandBitcast(Instruction* bitcast) {
  Builder builder(bitcast);
  Instruction* source = bitcast->operand(0);
  const Shape& shape = bitcast->shape();
  const Dims order = MajorToMinor(shape);
  Instruction* value = Reorder(builder, source, MajorToMinor(source->shape()));
  value = builder.Reshape(Retype(builder, value, shape.type()), Permute(shape.dims(), order));
  value = Reorder(builder, value, InversePermutation(order));

  bool on_host = false;
  for (Instruction* step = value; shape.on_host() && step != source; step = step->operand(0)) {
    step->mutable_shape().set_space(MemorySpace::kHost);
    step->set_host_compute(!step->Is(Opcode::kReshape));
    on_host |= step->is_host_compute();
  }
  if (on_host) {
    WarnAt(*bitcast,
           Cat("bitcast '", bitcast->name(), "' rewrites ", FormatByteSize(shape.byte_size()),
               " of host memory, so it runs as host compute on the CPU"));
  }
  // A later bitcast still needs this one's layout.
  bitcast->parent()->Replace(bitcast, builder.Op(Opcode::kCopy, shape, {value}));
  return on_host;
}

bool Normalize(Shape& shape) {
  bool changed = false;
  for (const ShapeIndex& index : shape.LeafIndices()) {
    Shape& leaf = shape.at(index);
    Layout plain{.space = leaf.on_host() ? Layout::kHostSpace : 0};
    changed |= leaf.layout() != plain;
    leaf.set_layout(std::move(plain));
  }
  return changed;
}

bool IsIdentity(const Instruction& instruction) {
  return (instruction.Is(Opcode::kCopy) || IsDeviceHint(instruction)) &&
         instruction.shape() == instruction.operand(0)->shape();
}

}  // namespace

absl::StatusOr<bool> NormalizeLayouts(Module& module) {
  bool made_host_compute = false;
  for (Instruction* instruction : module.PostOrder()) {
    if (instruction->Is(Opcode::kBitcast)) made_host_compute |= ExpandBitcast(instruction);
  }
  bool changed = Normalize(module.header().result_shape);
  for (Shape& parameter : module.header().parameter_shapes) changed |= Normalize(parameter);
  for (Instruction* instruction : module.PostOrder()) {
    changed |= Normalize(instruction->mutable_shape());
    if (!IsIdentity(*instruction)) continue;
    Bypass(instruction);
    changed = true;
  }
  if (made_host_compute) FERRY_RETURN_IF_ERROR(OutlineHostCompute(module).status());
  return changed;
}

}  // namespace ferry
