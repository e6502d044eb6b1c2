#include "ferry/passes/analysis/buffers/aliasing.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "ferry/ir/transfers.h"
#include "ferry/passes/analysis/buffers/coalescer.h"
#include "ferry/support/range_map.h"

namespace ferry {
namespace {

constexpr int32_t kNever = std::numeric_limits<int32_t>::max();

class AliasAnalysis {
 public:
  explicit AliasAnalysis(const Dataflow& flow)
      : flow_(flow), coalescer_(flow), uses_(flow.values().size()) {}

  Aliasing Run(OperandReuse reuse) && {
    CollectUses();
    AddGroupsForResults();
    for (int32_t value = 0; value < flow_.values().size(); ++value) TraceLife(value);
    PlaceResults();
    PlacePieces();
    if (reuse == OperandReuse::kOn) ReuseOperands();
    Aliasing aliasing = coalescer_.Finish();
    aliasing.needed_copies = std::move(needed_copies_);
    return aliasing;
  }

 private:
  struct TimedRead {
    int32_t step;
    int32_t until;
    ByteView bytes;
  };
  struct Uses {
    std::vector<TimedRead> reads;
    int32_t heir = -1;  // The value that may take over the buffer: the last update in place.
    std::optional<int32_t> parameter;
    RangeMap<Life> contents;  // Between this value's TraceLife and its heir's.
  };

  void CollectUses() {
    for (const FlowStep& step : flow_.steps()) {
      for (const StepOutput& output : step.outputs) {
        if (output.target && flow_.IsWhole(step.operands[*output.target])) {
          uses_[step.operands[*output.target].value].heir = output.value;
        }
      }
    }
    for (int32_t id = 0; id < flow_.steps().size(); ++id) CollectUses(id);
    const int32_t end = TimeOf(static_cast<int32_t>(flow_.order().size()));
    for (const ByteView& result : flow_.results())
      uses_[result.value].reads.push_back({-1, end, result});
    for (int32_t leaf = 0; leaf < flow_.parameter_values().size(); ++leaf) {
      uses_[flow_.parameter_values()[leaf]].parameter = leaf;
    }
  }

  // A target is needed until just before its step. Then it becomes the output, or is copied.
  void CollectUses(int32_t id) {
    const FlowStep& step = flow_.steps()[id];
    const int32_t just_before = TimeOf(step.position) - 1;
    std::vector<bool> is_target(step.operands.size());
    for (const StepOutput& output : step.outputs) {
      if (!output.target) continue;
      is_target[*output.target] = true;
      const ByteView& target = step.operands[*output.target];
      if (uses_[target.value].heir != output.value) {
        uses_[target.value].reads.push_back({-1, just_before, target});
      }
    }
    for (const StepRead& read : step.reads) {
      uses_[read.bytes.value].reads.push_back(is_target[read.operand]
                                                  ? TimedRead{-1, just_before, read.bytes}
                                                  : TimedRead{id, TimeOf(step.until), read.bytes});
    }
  }

  void AddGroupsForResults() {
    donated_groups_.resize(flow_.parameter_values().size(), -1);
    for (int32_t leaf = 0; leaf < flow_.results().size(); ++leaf) {
      const Handover::Result& result = flow_.handover().results[leaf];
      const ByteView& view = flow_.results()[leaf];
      result_groups_.push_back(result.has_buffer
                                   ? coalescer_.AddGroup({flow_.values()[view.value].space,
                                                          view.size, kNever, 0, result.donor, leaf})
                                   : -1);
      if (result.donor) donated_groups_[*result.donor] = result_groups_.back();
    }
  }

  int32_t NewGroup(int32_t id) {
    const ArrayValue& value = flow_.values()[id];
    const std::optional<int32_t> parameter = uses_[id].parameter;
    if (parameter && donated_groups_[*parameter] >= 0) return donated_groups_[*parameter];
    const bool is_constant = value.step < 0 && !parameter;
    return coalescer_.AddGroup({.space = value.space,
                                .size = value.size,
                                .first = kNever,
                                .parameter = parameter,
                                .constant = is_constant ? value.definer : nullptr});
  }

  Life LifeOf(int32_t id, absl::Span<const OutputPiece> pieces, int32_t index) const {
    const ArrayValue& value = flow_.values()[id];
    if (value.step < 0) return {.value = id, .content = id};
    const FlowStep& step = flow_.steps()[value.step];
    Life life{TimeOf(step.position), TimeOf(step.until), -1, TimeOf(step.until), id, id};
    life.piece = index;
    if (const OutputPiece& piece = pieces[index]; piece.source) {
      life.content = step.operands[*piece.source].value;
      life.content_offset = piece.offset - step.operands[*piece.source].offset;
    }
    return life;
  }

  // Puts an update in its target's group, if nothing still needs the bytes that it replaces.
  bool TryInherit(const FlowStep& step, const StepOutput& output) {
    const ByteView& target = step.operands[*output.target];
    const int32_t group = coalescer_.PlaceOf(target).buffer;
    const AliasedBuffer& buffer = coalescer_.group(group).buffer;
    if (!buffer.is_temporary() && !buffer.result) return false;
    coalescer_.AddToGroup(output.value, group);
    bool free = true;
    for (int32_t i = 0; i < output.pieces.size(); ++i) {
      const OutputPiece& piece = output.pieces[i];
      const Life next = LifeOf(output.value, output.pieces, i);
      uses_[target.value].contents.Visit(piece.offset, piece.offset + piece.size,
                                         [&](int64_t, int64_t, const Life& previous) {
                                           free = free && coalescer_.MayFollow(previous, next);
                                         });
    }
    return free;
  }

  void Retire(RangeMap<Life>& contents, int64_t begin, int64_t end, int32_t group) {
    contents.Visit(begin, end, [&](int64_t from, int64_t to, const Life& life) {
      coalescer_.group(group).rectangles.push_back({from, to, life});
    });
  }

  // Gives the value a group and what it starts out with, and returns the pieces written to it.
  std::vector<OutputPiece> BeginLife(int32_t id) {
    const ArrayValue& value = flow_.values()[id];
    const FlowStep* step = value.step < 0 ? nullptr : &flow_.steps()[value.step];
    const StepOutput* output = step == nullptr ? nullptr : &step->outputs[value.output];
    if (output != nullptr && output->target) {
      const ByteView& target = step->operands[*output->target];
      Uses& old = uses_[target.value];
      if (old.heir == id && TryInherit(*step, *output)) {
        uses_[id].contents = std::move(old.contents);
        return output->pieces;
      }
      if (old.heir == id) Retire(old.contents, 0, target.size, coalescer_.PlaceOf(target).buffer);
      if (value.size > 0) needed_copies_.push_back({step, *output->target});
    }
    coalescer_.AddToGroup(id, NewGroup(id));
    if (output == nullptr || output->target) return {{0, value.size}};
    return output->pieces;
  }

  void TraceLife(int32_t id) {
    const ArrayValue& value = flow_.values()[id];
    const std::vector<OutputPiece> pieces = BeginLife(id);
    const int32_t group_id = coalescer_.PlaceOf({id}).buffer;
    Coalescer::Group& group = coalescer_.group(group_id);
    RangeMap<Life>& contents = uses_[id].contents;
    const auto touch = [&](int32_t step, int32_t until) {
      const int32_t start = step < 0 ? until : TimeOf(flow_.steps()[step].position);
      group.buffer.first = std::min(group.buffer.first, start);
      group.buffer.last = std::max(group.buffer.last, until);
      group.buffer.is_transferred |=
          step >= 0 && TransferDirection(*flow_.steps()[step].instruction).has_value();
    };
    for (int32_t i = 0; i < pieces.size(); ++i) {
      const OutputPiece& piece = pieces[i];
      const Life life = LifeOf(id, pieces, i);
      Retire(contents, piece.offset, piece.offset + piece.size, group_id);
      contents.Assign(piece.offset, piece.offset + piece.size, life);
      touch(value.step, life.end);
      group.last_write = std::max(group.last_write, life.start);
    }
    for (const TimedRead& read : uses_[id].reads) {
      contents.Visit(read.bytes.offset, read.bytes.offset + read.bytes.size,
                     [&](int64_t, int64_t, Life& life) { life.AddRead(read.step, read.until); });
      touch(read.step, read.until);
    }
    if (uses_[id].heir < 0) Retire(contents, 0, value.size, group_id);
  }

  // Puts the whole buffer of `view` where `view` comes to lie at `place`.
  bool TryMove(const ByteView& view, BufferPlace place) {
    const BufferPlace now = coalescer_.PlaceOf(view);
    return now == place || (coalescer_.group(now.buffer).buffer.size == view.size &&
                            coalescer_.TryMerge(now.buffer, place));
  }

  void PlaceResults() {
    for (int32_t leaf = 0; leaf < flow_.results().size(); ++leaf) {
      const ByteView& view = flow_.results()[leaf];
      if (result_groups_[leaf] >= 0 && view.size > 0 && !TryMove(view, {result_groups_[leaf], 0})) {
        needed_copies_.push_back({nullptr, leaf});
      }
    }
  }

  void PlacePieces() {
    for (const FlowStep& step : flow_.steps()) {
      for (const StepOutput& output : step.outputs) {
        for (const OutputPiece& piece : output.pieces) {
          if (!piece.source || piece.size == 0) continue;
          TryMove(step.operands[*piece.source], coalescer_.PlaceOf({output.value, piece.offset}));
        }
      }
    }
  }

  bool TryReuse(const FlowStep& step, const StepOutput& output, const ByteView& operand) {
    const ByteView result{output.value, 0, flow_.values()[output.value].size};
    if (operand.size != result.size || result.size == 0) return false;
    const BufferPlace from = coalescer_.PlaceOf(operand);
    const BufferPlace to = coalescer_.PlaceOf(result);
    const AliasedBuffer& old = coalescer_.group(from.buffer).buffer;
    const AliasedBuffer& fresh = coalescer_.group(to.buffer).buffer;
    // A part must not keep a large temporary alive, and a ring must turn once an iteration.
    if (old.is_temporary() && (old.size != operand.size || old.last > TimeOf(step.until))) {
      return false;
    }
    if (flow_.handover().ring_size > 1 && (old.is_transferred || fresh.is_transferred) &&
        old.space == MemorySpace::kDevice) {
      return false;
    }
    return TryMove(result, from) || TryMove(operand, to);
  }

  void ReuseOperands() {
    for (const FlowStep& step : flow_.steps()) {
      for (const StepOutput& output : step.outputs) {
        if (output.target || output.pieces.size() != 1 || output.pieces[0].source ||
            !CanWriteWhereItReads(*step.operation, flow_.values()[output.value].space)) {
          continue;
        }
        if (output.preferred && TryReuse(step, output, step.operands[*output.preferred])) continue;
        for (const StepRead& read : step.reads) {
          if (TryReuse(step, output, read.bytes)) break;
        }
      }
    }
  }

  const Dataflow& flow_;
  Coalescer coalescer_;
  std::vector<Uses> uses_;               // By value.
  std::vector<int32_t> result_groups_;   // By result leaf.
  std::vector<int32_t> donated_groups_;  // By parameter leaf.
  std::vector<NeededCopy> needed_copies_;
};

}  // namespace

bool Aliasing::IsFree(const FlowStep& step) const {
  return !step.operation->HasSideEffect() &&
         std::ranges::all_of(step.outputs, [&](const StepOutput& output) {
           return std::ranges::all_of(output.pieces, [&](const OutputPiece& piece) {
             return piece.size == 0 || IsInPlace(step, output, piece);
           });
         });
}

Aliasing AnalyzeAliasing(const Dataflow& flow, OperandReuse reuse) {
  return AliasAnalysis(flow).Run(reuse);
}

}  // namespace ferry
