#include "ferry/passes/placement/mover.h"

#include "ferry/ir/builder.h"
#include "ferry/ir/diagnostics.h"
#include "ferry/passes/placement/annotations.h"
#include "ferry/support/byte_size.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

bool IsAt(const Shape& leaf, Destination destination) {
  return !leaf.is_array() || destination == Destination::kAsItIs ||
         leaf.on_host() != (destination == Destination::kDevice);
}

Instruction* SkipAnnotations(Instruction* value) {
  while (IsMoveAnnotation(*value) && value->operand(0)->shape() == value->shape()) {
    value = value->operand(0);
  }
  return value;
}

// The instruction that made the buffer of `value`, as far as its own computation shows.
Instruction* Origin(Instruction* value) {
  while (value->Is(Opcode::kGetTupleElement) && value->operand(0)->Is(Opcode::kTuple)) {
    Instruction* element = value->operand(0)->operand(value->tuple_index());
    if (element->shape() != value->shape()) break;
    value = SkipAnnotations(element);
  }
  return value;
}

bool IsCopyFromHost(const Instruction& value) {
  return value.Is(Opcode::kCopy) &&
         value.operand(0)->shape() == value.shape().WithSpace(MemorySpace::kHost);
}

void WarnOfWholeCopy(const Instruction& target) {
  WarnAt(target, Cat("all of '", target.name(), "' (", FormatByteSize(target.shape().byte_size()),
                     ") is copied to the host, because slices are stored into it there"));
}

}  // namespace

Instruction* Mover::Move(Instruction* value, absl::FunctionRef<Destination(int64_t)> destination) {
  bool arrived = true;
  int64_t number = 0;
  for (const Shape& leaf : value->shape().Leaves()) arrived &= IsAt(leaf, destination(number++));
  if (arrived) return value;

  leftovers_.push_back(value);
  Builder builder(value);
  Instructions leaves = builder.Leaves(value);
  for (int64_t i = 0; i < leaves.size(); ++i) leaves[i] = MoveLeaf(leaves[i], destination(i));
  return builder.Nest(value->shape(), leaves);
}

Instruction* Mover::MoveLeaf(Instruction* value, Destination destination) {
  if (IsAt(value->shape(), destination)) return value;
  Instruction* source = SkipAnnotations(value);
  leftovers_.push_back(source);
  const bool to_host = destination != Destination::kDevice;
  if (to_host) {
    Instruction* origin = Origin(source);
    if (IsCopyFromHost(*origin)) return origin->operand(0);
    const bool is_fill = destination != Destination::kHost && origin->Is(Opcode::kBroadcast);
    if (is_fill || origin->IsCustomCall(kAllocateBuffer)) return RemakeOnHost(origin);
  }
  Instruction*& copy = copies_[source];
  if (copy == nullptr) {
    if (destination == Destination::kUnannotatedHostTarget) WarnOfWholeCopy(*source);
    copy = Builder(value).Copy(source, to_host ? MemorySpace::kHost : MemorySpace::kDevice);
    leftovers_.push_back(copy);
  }
  return copy;
}

// Anew for each use, since each target needs a buffer of its own.
Instruction* Mover::RemakeOnHost(Instruction* source) {
  Instruction* remade = source->parent()->AddClone(*source, source->operands());
  remade->mutable_shape().set_space(MemorySpace::kHost);
  if (remade->Is(Opcode::kBroadcast)) {
    remade->set_host_compute(true);
    fills_.push_back(remade);
  }
  return remade;
}

void Mover::RemoveLeftovers() {
  for (Instruction* leftover : leftovers_) leftover->parent()->RemoveIfDead(leftover);
  std::erase_if(fills_, [](const Instruction* fill) { return fill->removed(); });
}

}  // namespace ferry
