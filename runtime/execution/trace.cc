#include "ferry/runtime/execution/trace.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

namespace ferry {

std::string ToChromeTrace(const Trace& trace) {
  using Json = nlohmann::json;
  struct Track {
    const char* name;
    int id;
  };
  // In the order of Lane.
  static constexpr std::array<Track, kLaneCount> kTracks = {{{"compute", 1},
                                                             {"host to device", 2},
                                                             {"device to host", 3},
                                                             {"host compute", 4},
                                                             {"disk reads", 6},
                                                             {"disk writes", 7},
                                                             {"collectives", 8},
                                                             {"launching thread", 5}}};
  Json events = Json::array();
  for (int lane = 0; lane < kLaneCount; ++lane) {
    const auto it = static_cast<Lane>(lane);
    const bool is_rare = it == Lane::kDiskRead || it == Lane::kDiskWrite || it == Lane::kNetwork;
    if (is_rare && std::ranges::count(trace, it, &TraceSpan::lane) == 0) continue;
    events.push_back({{"ph", "M"},
                      {"name", "thread_name"},
                      {"pid", 1},
                      {"tid", kTracks[lane].id},
                      {"args", {{"name", kTracks[lane].name}}}});
  }
  for (const TraceSpan& span : trace) {
    events.push_back({{"ph", "X"},
                      {"name", span.name},
                      {"cat", Spelling(span.lane)},
                      {"pid", 1},
                      {"tid", kTracks[static_cast<int>(span.lane)].id},
                      {"ts", span.start_ms * 1e3},
                      {"dur", (span.end_ms - span.start_ms) * 1e3},
                      {"args", {{"step", span.description}}}});
  }
  const Json document = {{"displayTimeUnit", "ms"}, {"traceEvents", std::move(events)}};
  // A name need not be valid UTF-8.
  return document.dump(/*indent=*/-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

}  // namespace ferry
