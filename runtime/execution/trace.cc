#include "ferry/runtime/execution/trace.h"

#include <array>
#include <nlohmann/json.hpp>

namespace ferry {

std::string ToChromeTrace(const Trace& trace) {
  using Json = nlohmann::json;
  static constexpr std::array<const char*, kLaneCount> kTracks = {
      "compute", "host to device", "device to host", "host compute", "launching thread"};
  Json events = Json::array();
  for (int lane = 0; lane < kLaneCount; ++lane) {
    events.push_back({{"ph", "M"},
                      {"name", "thread_name"},
                      {"pid", 1},
                      {"tid", lane + 1},
                      {"args", {{"name", kTracks[lane]}}}});
  }
  for (const TraceSpan& span : trace) {
    events.push_back({{"ph", "X"},
                      {"name", span.name},
                      {"cat", Spelling(span.lane)},
                      {"pid", 1},
                      {"tid", static_cast<int>(span.lane) + 1},
                      {"ts", span.start_ms * 1e3},
                      {"dur", (span.end_ms - span.start_ms) * 1e3},
                      {"args", {{"step", span.description}}}});
  }
  const Json document = {{"displayTimeUnit", "ms"}, {"traceEvents", std::move(events)}};
  // A name need not be valid UTF-8.
  return document.dump(/*indent=*/-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

}  // namespace ferry
