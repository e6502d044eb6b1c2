#include "ferry/api/report/columns.h"

#include <algorithm>
#include <utility>

#include "absl/functional/function_ref.h"

namespace ferry {
namespace {

// Seconds of work.
struct Work {
  std::array<double, kEngineCount> lanes = {};
  double recomputing = 0;

  void Add(const Work& other, double times) {
    for (int lane = 0; lane < kEngineCount; ++lane) lanes[lane] += times * other.lanes[lane];
    recomputing += times * other.recomputing;
  }
};

std::vector<Work> WorkOf(const std::vector<Report::Span>& spans) {
  std::vector<Work> work(spans.size());
  for (size_t i = 0; i < spans.size(); ++i) {
    const Report::Span& span = spans[i];
    const double seconds = span.end - span.begin;
    double loop_begin = span.begin;
    const size_t first = i - std::min<size_t>(span.continued_spans, i);
    for (size_t j = first; j < i; ++j) loop_begin = std::min(loop_begin, spans[j].begin);
    if (loop_begin < span.begin) {
      for (size_t j = first; j < i; ++j) work[i].Add(work[j], seconds / (span.begin - loop_begin));
    } else {
      work[i].lanes[static_cast<int>(span.engine.value_or(Engine::kCompute))] = span.busy * seconds;
      work[i].recomputing = span.is_recomputed ? span.busy * seconds : 0;
    }
  }
  return work;
}

}  // namespace

std::vector<Column> MakeColumns(const Report& report) {
  std::vector<Column> columns(kColumnCount);
  if (report.summary.predicted_ms <= 0) return columns;
  const double per_second = kColumnCount * 1e3 / report.summary.predicted_ms;
  // Also gives the share of each column that the time covers.
  const auto visit_columns = [&](double begin, double end,
                                 absl::FunctionRef<void(Column&, double)> visit) {
    begin = std::clamp<double>(begin * per_second, 0, kColumnCount);
    end = std::min<double>(end * per_second, kColumnCount);
    for (int i = static_cast<int>(begin); i < end; ++i) {
      visit(columns[i], std::min<double>(end, i + 1) - std::max<double>(begin, i));
    }
  };

  const std::vector<Work> work = WorkOf(report.spans);
  for (size_t i = 0; i < work.size(); ++i) {
    const Report::Span& span = report.spans[i];
    if (span.end <= span.begin) continue;
    visit_columns(span.begin, span.end, [&](Column& column, double covered) {
      const double scale = covered / (span.end - span.begin);
      column.recomputing += scale * work[i].recomputing;
      for (int engine = 0; engine < kEngineCount; ++engine) {
        Column::Lane& lane = column.lanes[engine];
        const double share = scale * work[i].lanes[engine];
        lane.busy += share;
        if (share > lane.longest_share) lane = {lane.busy, &span, share};
      }
    });
  }
  double since = 0;
  for (const Report::Sample& sample : report.samples) {
    visit_columns(std::exchange(since, sample.time), sample.time, [&](Column& column, double) {
      column.device_bytes = std::max(column.device_bytes, sample.device_bytes);
      column.host_bytes = std::max(column.host_bytes, sample.host_bytes);
    });
  }
  return columns;
}

}  // namespace ferry
