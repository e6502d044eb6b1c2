#include "ferry/api/report/html_chart.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "ferry/api/report/columns.h"
#include "ferry/api/report/html_escape.h"
#include "ferry/api/report/names.h"
#include "ferry/api/report/overview.h"
#include "ferry/api/report/phases.h"
#include "ferry/support/byte_size.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

// The plots stretch to the window. Their labels are HTML, so that those do not.
constexpr std::string_view kStyle = R"(
#chart { display: grid; grid-template-columns: 9.6em minmax(0, 1fr); gap: 4px 0; position: relative;
  font-size: 12px; color: #52606d; }
#chart > label { align-self: center; line-height: 1.2; }
#chart svg { display: block; width: 100%; height: 26px; background: #f5f7fa; }
#chart svg.device { height: 90px; } #chart svg.host { height: 44px; }
#chart svg.compute { height: 40px; background: #fbe3df; }
.device { fill: #8fb8de; } .host { fill: #b8c2cc; } .compute { fill: #2f6690; }
.recomputed { fill: #e9a03b; } .load { fill: #3a9d7c; } .store { fill: #9b6bb3; }
.disk { fill: #a5673f; } .network { fill: #c2508a; } .host-compute { fill: #7b8794; }
.limit, .marks { fill: none; vector-effect: non-scaling-stroke; }
.limit { stroke: #c0392b; stroke-dasharray: 6 4; } .marks { stroke: #7b8794; }
.phases, #axis { position: relative; height: 18px; white-space: nowrap; }
.phases { height: 26px; }
#chart .phases svg { position: absolute; bottom: 0; height: 6px; background: none; }
.phases span { position: absolute; height: 100%; padding-left: 3px; box-sizing: border-box;
  overflow: hidden; text-overflow: ellipsis; background: #e4e7eb; border-right: 1px solid white; }
#axis span { position: absolute; border-left: 1px solid #9aa5b1; padding-left: 3px; }
#cursor { position: absolute; top: 0; bottom: 22px; border-left: 1px solid black;
  pointer-events: none; }
#readout { position: absolute; top: 100%; left: 0; right: 0; z-index: 1; padding: 8px;
  background: white; border: 1px solid #cbd2d9; box-shadow: 0 2px 8px #0002;
  white-space: pre-wrap; overflow-wrap: anywhere;
  font: 12px/1.5 ui-monospace, monospace; color: #1f2933; pointer-events: none; }
.key { font-size: 12px; color: #52606d; }
.key i { display: inline-block; width: 10px; height: 10px; }
@media (max-width: 700px) {
  #chart { grid-template-columns: 9em minmax(0, 1fr); font-size: 10px; }
  #axis span:nth-child(even) { display: none; }
}
)";

// A plot has a value, and a lane also a line of #steps, for each column. The user's names are read
// from the page as text, and are never part of the script.
constexpr std::string_view kScript = R"(
const [chart, axis, cursor, readout, steps] =
    ["chart", "axis", "cursor", "readout", "steps"].map((id) => document.getElementById(id));
const lines = steps.textContent.split("\n");
const plots = [...chart.querySelectorAll("[data-values]")].map(({dataset}) =>
    ({...dataset, values: dataset.values.split(","), steps: dataset.steps?.split(",")}));
function point(event) {
  const box = axis.getBoundingClientRect();
  const share = (event.clientX - box.left) / box.width;
  cursor.hidden = readout.hidden = !(share >= 0 && share < 1);
  if (cursor.hidden) return;
  cursor.style.left = `${event.clientX - chart.getBoundingClientRect().left}px`;
  const i = Math.floor(share * plots[0].values.length);
  readout.textContent = [`At ${+(share * chart.dataset.ms).toPrecision(4)} ms, predicted`,
    ...plots.filter((it) => +it.values[i] > 0).map((it) =>
        `${it.label}: ${it.values[i]}` +
        (it.steps ? `% busy, ${lines[it.steps[i]]}` : ` ${it.unit}`)),
  ].join("\n");
}
chart.onpointermove = chart.onpointerdown = point;
chart.onpointerleave = (event) => {
  if (event.pointerType != "touch") cursor.hidden = readout.hidden = true;
};
)";

constexpr std::string_view kKey =
    R"(<p class="key">A lane is as tall as it is busy. The device is
<i style="background:#2f6690"></i> computing,
<i style="background:#e9a03b"></i> computing again or <i style="background:#fbe3df"></i> waiting.
Point at the chart to see what runs.)";

constexpr int kPlotHeight = 100;

struct LaneStyle {
  Engine engine;
  std::string_view label;
  std::string_view css_class;
};
constexpr std::array<LaneStyle, kEngineCount> kLanes = {{
    {Engine::kCompute, "Compute", "compute"},
    {Engine::kHostToDevice, "Host to device", "load"},
    {Engine::kDeviceToHost, "Device to host", "store"},
    {Engine::kHostCompute, "Host compute", "host-compute"},
    {Engine::kNetwork, "Collectives", "network"},
    {Engine::kDiskRead, "Disk reads", "disk"},
    {Engine::kDiskWrite, "Disk writes", "disk"},
}};

// Rounded up, so that a short step still shows.
int Height(double share) {
  return static_cast<int>(std::ceil(kPlotHeight * std::clamp(share, 0.0, 1.0) - 1e-6));
}

std::string Plot(std::string_view attributes, std::string_view paths) {
  return Cat("<svg viewBox=\"0 0 ", kColumnCount, " ", kPlotHeight,
             R"(" preserveAspectRatio="none" )", attributes, ">", paths, "</svg>");
}

class Chart {
 public:
  explicit Chart(const Report& report)
      : report_(report),
        columns_(MakeColumns(report)),
        seconds_(std::max(report.summary.predicted_ms / 1e3, 1e-9)) {}

  void AddPhases(std::string_view title, const std::vector<Phase>& phases) {
    if (phases.empty()) return;
    std::string labels;
    std::string marks;
    for (const Phase& phase : phases) {
      const std::string label = EscapeHtml(phase.label);
      absl::StrAppendFormat(
          &labels, R"(<span style="left:%.2f%%;width:%.2f%%" title="%s">%s</span>)",
          100 * phase.begin / seconds_, 100 * (phase.end - phase.begin) / seconds_, label, label);
      for (const double mark : phase.marks) {
        absl::StrAppendFormat(&marks, "M%.1f 0v%d", kColumnCount * mark / seconds_, kPlotHeight);
      }
    }
    AddRow(title, Cat("<div class=\"phases\">", labels,
                      Plot("", Cat(R"(<path class="marks" d=")", marks, "\"/>")), "</div>"));
  }

  void AddMemory(std::string_view label, std::string_view css_class, int64_t Column::* bytes,
                 std::optional<int64_t> limit) {
    const int64_t peak = std::ranges::max(columns_, {}, bytes).*bytes;
    // A limit far above the peak would flatten the curve.
    if (limit && *limit / 2 > peak) limit.reset();
    const double top = 1.04 * std::max<int64_t>({peak, limit.value_or(0), 1});
    std::string paths = Area(css_class, [&](const Column& it) { return it.*bytes / top; });
    if (limit) {
      Append(paths, R"(<path class="limit" d="M0 )", kPlotHeight - Height(*limit / top), "H",
             kColumnCount, "\"/>");
    }
    const auto [unit, unit_bytes] = peak >= 1 << 30   ? std::pair("GiB", 0x1p30)
                                    : peak >= 1 << 20 ? std::pair("MiB", 0x1p20)
                                                      : std::pair("KiB", 0x1p10);
    const std::string values =
        Each([&](const Column& it) { return absl::StrFormat("%.4g", it.*bytes / unit_bytes); });
    AddRow(Cat(label, "<br>", FormatByteSize(peak), " live",
               limit ? Cat("<br>limit ", FormatByteSize(*limit)) : ""),
           Plot(Cat("class=\"", css_class, "\" data-label=\"", label, "\" data-unit=\"", unit,
                    "\" data-values=\"", values, "\""),
                paths));
  }

  void AddLane(const LaneStyle& style) {
    const auto lane = [&](const Column& it) { return it.lanes[static_cast<int>(style.engine)]; };
    if (std::ranges::none_of(columns_, [&](const Column& it) { return lane(it).busy > 0; })) return;
    std::string paths = Area(style.css_class, [&](const Column& it) { return lane(it).busy; });
    if (style.engine == Engine::kCompute) {
      paths += Area("recomputed", [](const Column& it) { return it.recomputing; });
    }
    const std::string values = Each([&](const Column& it) { return Cat(Height(lane(it).busy)); });
    const std::string steps = Each([&](const Column& it) { return LineOf(lane(it).longest); });
    AddRow(style.label, Plot(Cat("class=\"", style.css_class, "\" data-label=\"", style.label,
                                 "\" data-values=\"", values, "\" data-steps=\"", steps, "\""),
                             paths));
  }

  std::string Finish() && {
    std::string ticks;
    const double step = TickSeconds();
    // The last label needs room to its right.
    for (int tick = 0; tick * step <= 0.88 * seconds_; ++tick) {
      absl::StrAppendFormat(&ticks, R"(<span style="left:%.2f%%">%g %s</span>)",
                            100 * tick * step / seconds_, (seconds_ < 1 ? 1e3 : 1) * tick * step,
                            seconds_ < 1 ? "ms" : "s");
    }
    const bool hides_disk = report_.summary.disk_peak_bytes > 0 && !report_.loops.empty();
    AddRow("", Cat("<div id=\"axis\">", ticks, "</div>"));
    return Cat("<style>", kStyle, "</style>\n<div id=\"chart\" data-ms=\"", 1e3 * seconds_, "\">\n",
               rows_, "<div id=\"cursor\" hidden></div><div id=\"readout\" hidden></div></div>\n",
               kKey, hides_disk ? " The disk's work inside loops is not drawn." : "",
               "</p>\n<div id=\"steps\" hidden>", steps_, "</div>\n<script>", kScript,
               "</script>\n");
  }

 private:
  void AddRow(std::string_view label, std::string_view plot) {
    Append(rows_, "<label>", label, "</label>\n", plot, "\n");
  }

  std::string Each(absl::FunctionRef<std::string(const Column&)> format) const {
    return absl::StrJoin(columns_, ",",
                         [&](std::string* out, const Column& it) { *out += format(it); });
  }

  std::string Area(std::string_view css_class,
                   absl::FunctionRef<double(const Column&)> share) const {
    std::string outline = Cat("M0 ", kPlotHeight);
    int height = 0;
    for (int i = 0; i <= kColumnCount; ++i) {
      const int next = i < kColumnCount ? Height(share(columns_[i])) : 0;
      if (next != std::exchange(height, next)) Append(outline, "H", i, "V", kPlotHeight - next);
    }
    return Cat("<path class=\"", css_class, "\" d=\"", outline, "Z\"/>");
  }

  // The number of the line in `steps_` that describes the span.
  std::string LineOf(const Report::Span* span) {
    if (span == nullptr) return "";
    const auto [line, is_new] = lines_.try_emplace(span, lines_.size());
    if (is_new) Append(steps_, EscapeHtml(Describe(*span)), "\n");
    return Cat(line->second);
  }

  std::string Describe(const Report::Span& span) const {
    if (span.continued_spans > 0) {
      return Cat("on average, in the later iterations of ",
                 Readable(span.description.substr(span.description.find('\n') + 1)));
    }
    std::string text = Readable(absl::StrReplaceAll(span.description, {{"\n", ", from "}}));

    const std::string argument =
        span.argument ? Readable(report_.arguments[*span.argument].name) : "";
    if (text.find(argument) == std::string::npos)
      Append(text, span.engine ? " for " : " with ", argument);
    return Cat(text, " (", span.is_recomputed ? "again, " : "",
               FormatSeconds(span.busy * (span.end - span.begin)), ")");
  }

  // A round number that gives about ten ticks.
  double TickSeconds() const {
    const double power = std::pow(10, std::floor(std::log10(seconds_)));
    const double leading = seconds_ / power;
    if (leading < 2) return power / 5;
    return leading < 5 ? power / 2 : power;
  }

  const Report& report_;
  const std::vector<Column> columns_;
  double seconds_;
  std::string rows_;
  std::string steps_;
  absl::flat_hash_map<const Report::Span*, size_t> lines_;
};

}  // namespace

std::string ChartHtml(const Report& report, const Numbering& numbering) {
  Chart chart(report);
  chart.AddMemory("Device memory", "device", &Column::device_bytes, report.device.limit);
  if (const bool has_disk = report.summary.disk_peak_bytes > 0;
      has_disk || report.summary.host_peak_bytes > 0) {
    chart.AddMemory(has_disk ? "Host and disk" : "Host memory", "host", &Column::host_bytes,
                    report.host.limit);
  }
  chart.AddPhases("Layers", LayerPhases(report, numbering));
  chart.AddPhases("Loops", LoopPhases(report));
  for (const LaneStyle& lane : kLanes) chart.AddLane(lane);
  return std::move(chart).Finish();
}

}  // namespace ferry
