#include "ferry/api/report/phases.h"

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <string_view>
#include <tuple>
#include <utility>

#include "ferry/api/report/names.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

// As shares of the step.
constexpr double kShortestPhase = 0.01;
constexpr double kClosestMarks = 0.001;
// Work that is hoisted out of its layer, such as a cast of the weights, is short beside that layer.
constexpr double kStrayShare = 0.1;
constexpr size_t kFewestLayers = 3;

struct Visit {
  Numbering::Index layer;
  double begin = 0;
  double end = 0;
  double busy = 0;
};

std::optional<Numbering::Index> LayerOf(const Report::Span& span, const Report& report,
                                        const Numbering& numbering) {
  const std::string_view origin =
      std::string_view(span.description).substr(span.description.find('\n') + 1);
  std::vector<Numbering::Index> indices = numbering.PatternOf(Readable(origin)).indices;
  if (indices.empty() && span.argument) {
    indices = numbering.PatternOf(Readable(report.arguments[*span.argument].name)).indices;
  }
  if (!indices.empty()) return indices[0];
  if (span.slice) return Numbering::Index{"slices", *span.slice};
  return std::nullopt;
}

void Extend(std::vector<Visit>& visits, const Visit& next) {
  if (visits.empty() || visits.back().layer != next.layer) return visits.push_back(next);
  visits.back().end = next.end;
  visits.back().busy += next.busy;
}

std::vector<Visit> VisitsOf(const Report& report, const Numbering& numbering) {
  std::vector<Visit> all;
  for (const Report::Span& span : report.spans) {
    if (span.engine || span.is_nested) continue;
    if (const auto layer = LayerOf(span, report, numbering)) {
      Extend(all, {*layer, span.begin, span.end, span.end - span.begin});
    }
  }
  std::vector<Visit> visits;
  for (size_t i = 0; i < all.size(); ++i) {
    const double before = visits.empty() ? 0 : visits.back().busy;
    const double after = i + 1 < all.size() ? all[i + 1].busy : 0;
    if (all[i].busy >= kStrayShare * std::min(before, after)) Extend(visits, all[i]);
  }
  return visits;
}

// Runs of layers that count up or down by one.
std::vector<Phase> SweepsOf(const std::vector<Visit>& visits) {
  std::vector<Phase> phases;
  const auto stride = [&](size_t i) {
    const auto& [from, to] = std::tie(visits[i - 1].layer, visits[i].layer);
    return from.noun == to.noun && std::abs(to.value - from.value) == 1 ? to.value - from.value : 0;
  };
  for (size_t first = 0, end = 1; first < visits.size(); first = end++) {
    std::vector<double> marks;
    for (; end < visits.size() && stride(end) != 0 && stride(end) == stride(first + 1); ++end) {
      marks.push_back(visits[end].begin);
    }
    if (end - first < kFewestLayers) continue;
    const Visit& last = visits[end - 1];
    phases.push_back({Cat(last.layer.noun, " ", visits[first].layer.value, "→", last.layer.value),
                      visits[first].begin, last.end, std::move(marks)});
  }
  return phases;
}

std::vector<Phase> Visible(std::vector<Phase> phases, const Report& report) {
  const double shortest = kShortestPhase * report.summary.predicted_ms / 1e3;
  std::erase_if(phases, [&](const Phase& it) { return it.end - it.begin <= shortest; });
  return phases;
}

}  // namespace

std::vector<Phase> LayerPhases(const Report& report, const Numbering& numbering) {
  return Visible(SweepsOf(VisitsOf(report, numbering)), report);
}

std::vector<Phase> LoopPhases(const Report& report) {
  const double seconds = report.summary.predicted_ms / 1e3;
  std::vector<Phase> phases;

  for (const auto& [description, iterations, begin, end] : report.loops) {
    Phase& phase = phases.emplace_back(
        Cat(iterations ? Cat(*iterations, " × ") : "", Readable(description)), begin, end);
    const double each = (end - begin) / std::max<int64_t>(iterations.value_or(1), 1);
    for (int64_t i = 1; each > kClosestMarks * seconds && i < iterations.value_or(1); ++i) {
      phase.marks.push_back(begin + i * each);
    }
  }
  return Visible(std::move(phases), report);
}

}  // namespace ferry
