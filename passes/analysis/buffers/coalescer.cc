#include "ferry/passes/analysis/buffers/coalescer.h"

#include <algorithm>
#include <utility>

#include "ferry/passes/analysis/buffers/in_place.h"

namespace ferry {

bool CanWriteWhereItReads(const Instruction& operation, MemorySpace space) {
  if (operation.IsCustomCall(kHostExecute)) return space == MemorySpace::kHost;
  return !operation.Is(Opcode::kWhile) && !operation.Is(Opcode::kConditional) &&
         !operation.Is(Opcode::kCustomCall) && !operation.Is(Opcode::kCopy) &&
         !operation.Is(Opcode::kCopyStart) && !operation.Is(Opcode::kSlice) &&
         !operation.Is(Opcode::kDynamicSlice) && !operation.Is(Opcode::kDynamicUpdateSlice) &&
         !operation.Is(Opcode::kConcatenate);
}

void Life::AddRead(int32_t step, int32_t until) {
  if (step == last_reader && step >= 0) return;
  end_of_others = std::max(end_of_others, std::min(end, until));
  if (until < end) return;
  end = until;
  last_reader = step;
}

int32_t Coalescer::AddGroup(const AliasedBuffer& buffer) {
  groups_.push_back({buffer});
  return static_cast<int32_t>(groups_.size() - 1);
}

BufferPlace Coalescer::PlaceOf(const ByteView& view) const {
  BufferPlace place{groups_of_[view.value], view.offset};
  while (groups_[place.buffer].parent.buffer >= 0) {
    const BufferPlace& parent = groups_[place.buffer].parent;
    place = {parent.buffer, parent.offset + place.offset};
  }
  return place;
}

bool Coalescer::MayOverwrite(const Instruction& operation, int32_t output, int32_t operand) const {
  if (!operation.Is(Opcode::kFusion) ||
      std::ranges::count(operation.operands(), operation.operand(operand)) > 1) {
    return MayOverwriteOperand(operation, output, operand);
  }
  const auto [known, is_new] = overwrites_.try_emplace({operation.callee(), output, operand});
  if (is_new) known->second = MayOverwriteOperand(operation, output, operand);
  return known->second;
}

// Whether every operand that shares bytes with the piece that begins `next` can bear its writing.
bool Coalescer::MayWriteOverOperands(const Life& next) const {
  const ArrayValue& value = flow_.values()[next.value];
  const FlowStep& step = flow_.steps()[value.step];
  const StepOutput& output = step.outputs[value.output];
  const OutputPiece& piece = output.pieces[next.piece];
  const BufferPlace place = PlaceOf({output.value, piece.offset});
  // A copy may land only on its own source, and then writes nothing.
  if (piece.source) return PlaceOf(step.operands[*piece.source]) == place;
  int overwritten = 0;
  for (const StepRead& read : step.reads) {
    const BufferPlace from = PlaceOf(read.bytes);
    if (from.buffer != place.buffer || read.operand == output.target ||
        from.offset >= place.offset + piece.size || place.offset >= from.offset + read.bytes.size) {
      continue;
    }
    if (from != place || read.bytes.size != piece.size ||
        !CanWriteWhereItReads(*step.operation, value.space)) {
      return false;
    }
    // A host program is compiled for the aliasing that it gets, which is one operand to a result.
    const bool allowed = step.operation->IsCustomCall(kHostExecute)
                             ? ++overwritten == 1
                             : MayOverwrite(*step.operation, output.leaf, read.operand);
    if (!allowed) return false;
  }
  return true;
}

bool Coalescer::MayFollow(const Life& previous, const Life& next) const {
  if (previous.end < next.start) return true;
  const ArrayValue& value = flow_.values()[next.value];
  return value.step >= 0 && previous.last_reader == value.step &&
         previous.end_of_others < next.start && MayWriteOverOperands(next);
}

bool Coalescer::Interfere(const Group& inner, const Group& outer, int64_t offset) const {
  // Long chains of steps that each reuse the last one's buffer must not cost a scan each.
  const bool inner_is_later = outer.last_write < inner.buffer.first;
  const bool outer_is_later = inner.last_write < outer.buffer.first;
  const Group& earlier = inner_is_later ? outer : inner;
  const Group& later = inner_is_later ? inner : outer;
  if ((inner_is_later || outer_is_later) && earlier.buffer.last <= later.buffer.first) {
    const int64_t begin = inner_is_later ? 0 : offset;  // Of the shared bytes, in `later`.
    const bool may_collide = std::ranges::any_of(later.rectangles, [&](const Rectangle& next) {
      return next.life.start == earlier.buffer.last && next.end > begin &&
             next.begin < begin + inner.buffer.size && !MayWriteOverOperands(next.life);
    });
    if (!may_collide) return false;
  }
  for (const Rectangle& a : inner.rectangles) {
    for (const Rectangle& b : outer.rectangles) {
      if (a.begin + offset >= b.end || b.begin >= a.end + offset) continue;
      const bool same_content = a.life.content == b.life.content &&
                                a.life.content_offset + offset == b.life.content_offset;
      if (!same_content && !MayFollow(a.life, b.life) && !MayFollow(b.life, a.life)) return true;
    }
  }
  return false;
}

bool Coalescer::TryMerge(int32_t inner, BufferPlace place) {
  if (inner == place.buffer) return place.offset == 0;
  const AliasedBuffer& small = groups_[inner].buffer;
  const AliasedBuffer& large = groups_[place.buffer].buffer;
  const bool writable = large.is_temporary() || large.result;
  if (!small.is_temporary() || !writable || small.space != large.space ||
      place.offset % kViewAlignment != 0 || place.offset + small.size > large.size) {
    return false;
  }
  // Between equals the shorter list moves, which keeps the trees shallow.
  if (small.size == large.size && large.is_temporary() &&
      groups_[inner].rectangles.size() > groups_[place.buffer].rectangles.size()) {
    std::swap(inner, place.buffer);
  }
  Group& from = groups_[inner];
  Group& into = groups_[place.buffer];
  from.parent = place;
  if (Interfere(from, into, place.offset)) {
    from.parent = {};
    return false;
  }
  for (Rectangle rectangle : std::exchange(from.rectangles, {})) {
    rectangle.begin += place.offset;
    rectangle.end += place.offset;
    rectangle.life.content_offset += place.offset;
    into.rectangles.push_back(rectangle);
  }
  into.buffer.first = std::min(into.buffer.first, from.buffer.first);
  into.buffer.last = std::max(into.buffer.last, from.buffer.last);
  into.buffer.is_transferred |= from.buffer.is_transferred;
  into.last_write = std::max(into.last_write, from.last_write);
  return true;
}

Aliasing Coalescer::Finish() {
  Aliasing aliasing;
  std::vector<int32_t> buffer_of(groups_.size(), -1);
  const auto last_position = static_cast<int32_t>(flow_.order().size() - 1);
  for (size_t id = 0; id < groups_.size(); ++id) {
    if (groups_[id].parent.buffer >= 0) continue;
    buffer_of[id] = static_cast<int32_t>(aliasing.buffers.size());
    AliasedBuffer& buffer = aliasing.buffers.emplace_back(groups_[id].buffer);
    buffer.last = std::min(buffer.last / 2, last_position);
    buffer.first = std::min(buffer.first / 2, buffer.last);
  }
  for (int32_t value = 0; value < groups_of_.size(); ++value) {
    const BufferPlace place = PlaceOf({value});
    aliasing.places.push_back({buffer_of[place.buffer], place.offset});
  }
  return aliasing;
}

}  // namespace ferry
