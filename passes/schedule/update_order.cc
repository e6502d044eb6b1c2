#include "ferry/passes/schedule/update_order.h"

#include "ferry/support/range_map.h"

namespace ferry {
namespace {

using Readers = std::vector<const FlowStep*>;

class UpdateOrder {
 public:
  explicit UpdateOrder(const Dataflow& flow) : flow_(flow), reads_(flow.values().size()) {
    for (const FlowStep& step : flow.steps()) {
      for (const StepRead& read : step.reads)
        reads_[read.bytes.value].emplace_back(&step, read.bytes);
    }
  }

  std::vector<std::pair<const FlowStep*, const FlowStep*>> Run() && {
    for (const FlowStep& step : flow_.steps()) {
      for (const StepOutput& output : step.outputs) {
        if (output.target) OrderUpdate(step, output);
      }
    }
    for (size_t leaf = 0; leaf < flow_.results().size(); ++leaf) {
      if (const std::optional<int32_t> donor = flow_.handover().results[leaf].donor) {
        OrderReplacement(flow_.parameter_values()[*donor], flow_.results()[leaf].value);
      }
    }
    return std::move(pairs_);
  }

 private:
  const FlowStep* DefinerOf(int32_t value) const {
    const int32_t step = flow_.values()[value].step;
    return step < 0 ? nullptr : &flow_.steps()[step];
  }

  void Add(const FlowStep* reader, const FlowStep* writer) {
    if (writer != nullptr && reader != writer) pairs_.emplace_back(reader, writer);
  }

  // The readers of every version of an array since each of its bytes was last updated.
  RangeMap<Readers> TakeReaders(int32_t value) {
    RangeMap<Readers> readers;
    if (auto inherited = pending_.extract(value)) {
      readers = std::move(inherited.mapped());
    } else {
      readers.Assign(0, flow_.values()[value].size, {});
    }
    for (const auto& [step, bytes] : reads_[value]) {
      readers.Visit(bytes.offset, bytes.offset + bytes.size,
                    [&](int64_t, int64_t, Readers& list) { list.push_back(step); });
    }
    reads_[value].clear();
    return readers;
  }

  void OrderUpdate(const FlowStep& step, const StepOutput& output) {
    const ByteView& target = step.operands[*output.target];
    if (!flow_.IsWhole(target)) return;
    RangeMap<Readers> readers = TakeReaders(target.value);
    for (const OutputPiece& piece : output.pieces) {
      const FlowStep* producer =
          piece.source ? DefinerOf(step.operands[*piece.source].value) : nullptr;
      readers.Visit(piece.offset, piece.offset + piece.size, [&](int64_t, int64_t, Readers& list) {
        for (const FlowStep* reader : std::exchange(list, {})) {
          Add(reader, &step);
          if (reader != &step) Add(reader, producer);
        }
      });
    }
    pending_[output.value] = std::move(readers);
  }

  // A result that is computed afresh goes into the buffer of its donor.
  void OrderReplacement(int32_t donor, int32_t result) {
    const FlowStep* writer = DefinerOf(result);
    while (writer != nullptr) {
      const StepOutput& output = writer->outputs[flow_.values()[result].output];
      if (!output.target) break;
      result = writer->operands[*output.target].value;
      writer = DefinerOf(result);
    }
    for (const auto& [reader, bytes] : reads_[donor]) Add(reader, writer);
  }

  const Dataflow& flow_;
  std::vector<std::vector<std::pair<const FlowStep*, ByteView>>> reads_;  // By value.
  absl::flat_hash_map<int32_t, RangeMap<Readers>> pending_;
  std::vector<std::pair<const FlowStep*, const FlowStep*>> pairs_;
};

}  // namespace

std::vector<std::pair<const FlowStep*, const FlowStep*>> ReadersBeforeWriters(
    const Dataflow& flow) {
  return UpdateOrder(flow).Run();
}

}  // namespace ferry
