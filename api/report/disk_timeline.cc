#include "ferry/api/report/disk_timeline.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

// From the times without the disk to those with it: exact where a step on the compute lane begins
// or ends, and even in between.
class Stretch {
 public:
  Stretch(const Prediction& without, const DiskPrediction& with) {
    absl::flat_hash_map<std::string_view, const DiskPrediction::Span*> spans;
    for (const DiskPrediction::Span& span : with.spans) {
      if (span.engine == Engine::kCompute) spans[span.step->name()] = &span;
    }
    for (const Prediction::StepTime& step : without.steps) {
      const auto found = spans.find(step.instruction->name());
      if (found == spans.end()) continue;
      starts_.try_emplace(step.begin, found->second->begin);
      ends_.try_emplace(step.end, found->second->end);
    }
    starts_.try_emplace(0, 0);
    ends_.try_emplace(without.seconds, with.seconds);
  }

  double operator()(double time, bool is_end) const {
    const auto& exact = is_end ? ends_ : starts_;
    if (const auto found = exact.find(time); found != exact.end()) return found->second;
    const auto [from, new_from] = *std::prev(starts_.upper_bound(time));
    const auto next = ends_.lower_bound(time);
    const auto [to, new_to] = next != ends_.end() ? *next : *ends_.rbegin();
    return to > from ? new_from + (new_to - new_from) * (time - from) / (to - from) : new_from;
  }

 private:
  std::map<double, double> starts_;
  std::map<double, double> ends_;
};

std::optional<int32_t> ArgumentUsedBy(const Thunk& step, const Program& program) {
  for (const BufferUse& use : step.Uses()) {
    if (const auto argument = program.allocations[use.slice.allocation].argument) return *argument;
  }
  return std::nullopt;
}

}  // namespace

void RetimeForDisk(const Prediction& without, const DiskPrediction& with, const Program& program,
                   Report& report) {
  const Stretch stretch(without, with);
  // The prediction with the disk has its own transfers, except for those inside a loop.
  std::erase_if(report.spans, [](const Report::Span& it) { return it.engine && !it.is_nested; });
  const auto retime = [&](auto& it) {
    it.begin = stretch(it.begin, /*is_end=*/false);
    it.end = std::max(it.begin, stretch(it.end, /*is_end=*/true));
  };
  for (Report::Span& span : report.spans) {
    const double work = span.end - span.begin;
    retime(span);
    if (span.end - span.begin > work) span.busy = work / (span.end - span.begin);
  }
  std::ranges::for_each(report.loops, retime);
  double latest = 0;
  for (Report::Sample& sample : report.samples) {
    sample.time = latest = std::max(latest, stretch(sample.time, /*is_end=*/true));
  }
  for (const auto& [step, engine, begin, end] : with.spans) {
    if (engine == Engine::kCompute || begin == end) continue;
    report.spans.push_back({.engine = engine,
                            .begin = begin,
                            .end = end,
                            .description = Cat(step->name(), " = ", step->Describe()),
                            .argument = ArgumentUsedBy(*step, program)});
  }
}

}  // namespace ferry
