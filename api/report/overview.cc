#include "ferry/api/report/overview.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "ferry/api/report/collections.h"
#include "ferry/api/report/names.h"
#include "ferry/api/report/tables.h"
#include "ferry/passes/cost/prediction.h"
#include "ferry/support/byte_size.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

constexpr size_t kNamedThings = 3;
// A smaller share of the step is not worth the reader's first seconds.
constexpr double kNotableShare = 0.01;

std::string Quote(std::string_view name) {
  std::string text(name);
  std::ranges::replace(text, '`', '\'');
  return Cat("`", text, "`");
}

std::string Percent(double share) {
  return share < kNotableShare ? "under 1%" : absl::StrFormat("%.0f%%", 100 * share);
}

std::string Count(int64_t count, std::string_view noun) {
  return Cat(count, " ", noun, count == 1 ? "" : "s");
}

// "a, b and c"
std::string List(std::vector<std::string> items) {
  if (items.size() < 2) return items.empty() ? "" : items[0];
  const std::string last = std::move(items.back());
  items.pop_back();
  return Cat(absl::StrJoin(items, ", "), " and ", last);
}

std::vector<std::pair<std::string, double>> LargestFirst(const std::map<std::string, double>& all) {
  std::vector<std::pair<std::string, double>> sorted(all.begin(), all.end());
  std::ranges::stable_sort(sorted, std::greater<>(), [](const auto& it) { return it.second; });
  return sorted;
}

class Narrator {
 public:
  Narrator(const Report& report, const Numbering& numbering)
      : report_(report),
        summary_(report.summary),
        numbering_(numbering),
        collections_(CollectArguments(report, numbering)) {}

  std::vector<Finding> Tell() const {
    std::vector<Finding> findings = {{"Memory", Memory()},
                                     {"Time", Time()},
                                     {"On the host", Host()},
                                     {"On the disk", Disk()},
                                     {"Scans", Scans()},
                                     {"Recomputed", Recomputation()},
                                     {"In pieces", Pieces()},
                                     {"Plan", NothingToDo()},
                                     {"Time lost", Cat(WaitingForDisk(), Waiting())}};
    std::erase_if(findings, [](const Finding& it) { return it.text.empty(); });
    for (Finding& finding : findings) {
      if (finding.text.ends_with(' ')) finding.text.pop_back();
    }
    return findings;
  }

 private:
  double ShareOfStep(double milliseconds) const {
    return summary_.predicted_ms > 0 ? milliseconds / summary_.predicted_ms : 0;
  }

  std::string Memory() const {
    const auto fits = [](int64_t peak, const Report::Space& it) {
      return peak <= it.limit.value_or(peak);
    };
    const auto use = [](int64_t peak, const Report::Space& it) {
      return Cat(FormatByteSize(peak), it.limit ? Cat(" of ", FormatByteSize(*it.limit)) : "");
    };
    std::vector<std::string> uses = {Cat(use(summary_.device_peak_bytes, report_.device),
                                         summary_.devices > 1
                                             ? Cat(" on each of ", summary_.devices, " devices")
                                             : " on the device")};
    if (summary_.host_peak_bytes > 0) {
      uses.push_back(Cat(use(summary_.host_peak_bytes, report_.host), " on the host"));
    }
    if (summary_.disk_peak_bytes > 0) {
      uses.push_back(Cat(FormatByteSize(summary_.disk_peak_bytes), " on the disk"));
    }
    if (!fits(summary_.device_peak_bytes, report_.device) ||
        !fits(summary_.host_peak_bytes, report_.host)) {
      return Cat("It does not fit: it needs ", List(uses), ".");
    }
    if (!report_.device.limit) return Cat("It needs ", List(uses), ".");
    return Cat("It fits, with ", List(uses), ".");
  }

  std::string Time() const {
    std::vector<std::string> shares;
    for (const auto& [milliseconds, activity] :
         {std::pair(summary_.predicted_compute_ms, "computing"),
          {summary_.predicted_exposed_transfer_ms, "waiting for transfers"},
          {summary_.predicted_exposed_disk_ms, "waiting for the disk"},
          {summary_.predicted_exposed_host_compute_ms, "waiting for host compute"},
          {summary_.predicted_exposed_collective_ms, "waiting for collectives"}}) {
      const double share = ShareOfStep(milliseconds);
      if (share >= kNotableShare) shares.push_back(Cat(Percent(share), " ", activity));
    }
    const bool assumes =
        std::ranges::any_of(report_.loops, [](const auto& it) { return !it.iterations; });
    return Cat("A step is predicted to take ", FormatSeconds(summary_.predicted_ms / 1e3),
               shares.empty() ? "" : ": ", List(shares), ".",
               assumes
                   ? Cat(" A loop of unknown length counts as ", kAssumedTripCount, " iterations.")
                   : "");
  }

  // What of the collection lives there, if anything, and its size.
  std::pair<std::string, double> PartAt(MemorySpace home, const Collection& collection) const {
    std::vector<Row> rows;
    std::map<std::string, std::set<int64_t>> layers;
    std::map<std::string, std::set<int64_t>> all_layers;
    for (const int32_t leaf : collection.arguments) {
      const Report::Argument& argument = report_.arguments[leaf];
      const auto indices = numbering_.PatternOf(Readable(argument.name)).indices;
      if (!indices.empty()) all_layers[indices[0].noun].insert(indices[0].value);
      if (argument.home != home) continue;
      if (!indices.empty()) layers[indices[0].noun].insert(indices[0].value);
      rows.push_back({.description = argument.name, .bytes = argument.bytes});
    }
    const int64_t bytes = Sum(rows).bytes;
    const std::string size = FormatByteSize(bytes);
    const std::string name = Quote(collection.name);
    if (bytes == 0) return {};
    const double share = 1.0 * bytes / collection.bytes;
    if (share > 1 - kNotableShare) {
      return {Cat(bytes == collection.bytes ? "" : "nearly all of ", name, " (", size, ")"), bytes};
    }
    rows = Fold(std::move(rows), numbering_);
    if (rows.size() <= kNamedThings) {
      std::vector<std::string> names;
      names.reserve(rows.size());
      for (const Row& row : rows) names.push_back(Quote(row.description));
      return {Cat(List(names), " (", size, rows.size() > 1 ? " together)" : ")"), bytes};
    }
    const std::string which =
        layers.size() == 1 && layers != all_layers
            ? Cat(layers.begin()->first, " ", FormatRanges(layers.begin()->second))
            : rows[0].description;
    return {Cat(Percent(share), " of ", name, " (", size, ", such as ", Quote(which), ")"), bytes};
  }

  std::vector<std::string> ArgumentsAt(MemorySpace home) const {
    std::map<std::string, double> parts;
    for (const Collection& collection : collections_) {
      if (auto part = PartAt(home, collection); part.second > 0) parts.insert(std::move(part));
    }
    std::vector<std::string> items;
    double rest = 0;
    for (const auto& [text, bytes] : LargestFirst(parts)) {
      if (items.size() < kNamedThings) {
        items.push_back(text);
      } else {
        rest += bytes;
      }
    }
    if (rest > 0)
      items.push_back(Cat(FormatByteSize(static_cast<int64_t>(rest)), " of other arguments"));
    return items;
  }

  std::string Host() const {
    std::string text;
    if (const auto arguments = ArgumentsAt(MemorySpace::kHost); !arguments.empty()) {
      Append(text, "The host keeps ", List(arguments), ". ");
    }
    std::map<std::string, int64_t> roles;
    for (const PeakBuffer& buffer : report_.host.peak_buffers) roles[buffer.role] += buffer.bytes;
    const std::string_view place =
        summary_.disk_peak_bytes > 0 ? "the host or the disk" : "the host";
    if (roles["result"] > 0) {
      Append(text, FormatByteSize(roles["result"]), " of new results end up on ", place, ". ");
    }
    if (roles["temporary"] > 0) {
      Append(text, "Up to ", FormatByteSize(roles["temporary"]), " of intermediate values wait on ",
             place, " until they are needed. ");
    }
    return text;
  }

  std::string Disk() const {
    if (summary_.disk_peak_bytes == 0) return "";
    std::vector<std::string> items = ArgumentsAt(MemorySpace::kDisk);
    int64_t rest = summary_.disk_peak_bytes;
    for (const Report::Argument& argument : report_.arguments) {
      if (argument.home == MemorySpace::kDisk) rest -= argument.bytes;
    }
    if (rest > 0) items.push_back(Cat(FormatByteSize(rest), " of other values"));
    return Cat("The disk keeps ", List(items), ". A step reads ",
               FormatByteSize(summary_.disk_read_bytes), " and writes ",
               FormatByteSize(summary_.disk_write_bytes), ".");
  }

  // The planner's own words for the first decision of a kind.
  template <typename Decision>
  std::string Example(std::string_view lead, const std::vector<Decision>& decisions) const {
    if (decisions.empty()) return "";
    const Row first = DecisionRows(decisions, numbering_)[0];
    std::string text = first.description;
    std::ranges::replace(text, '`', '\'');
    const int64_t others = std::ssize(decisions) - first.count;
    return Cat(lead, first.count > 1 ? Cat(first.count, " x ") : "", text,
               others > 0 ? Cat(" (and ", others, " more)") : "", ". ");
  }

  std::string Scans() const {
    return Cat(Example("With checkpoints, ", report_.plan.checkpoints),
               Example("For the backward pass, ", report_.plan.replays));
  }

  std::string Recomputation() const {
    const std::vector<Row> rows = RecomputedRows(report_, numbering_);
    if (rows.empty()) return "";
    const double seconds = Sum(rows).seconds;
    return Cat("Computing values again instead of keeping them takes a predicted ",
               FormatSeconds(seconds), ", or ", Percent(ShareOfStep(1e3 * seconds)),
               " of the step. The costliest is ", Quote(rows[0].description), ".");
  }

  std::string Pieces() const {
    const auto streamed = std::ssize(report_.plan.absorptions);
    return Cat(Example("Ferry computes ", report_.plan.tilings),
               streamed > 0
                   ? Cat("It streams ", Count(streamed, "value"), " a slice or a layer at a time.")
                   : "");
  }

  std::string NothingToDo() const {
    const bool is_plain = !report_.plan.rewrites() && report_.recomputed.empty() &&
                          summary_.host_peak_bytes == 0 && summary_.disk_peak_bytes == 0;
    return is_plain ? "Everything stays on the device, and Ferry computes nothing twice." : "";
  }

  std::string Waiting() const {
    const double waiting =
        summary_.predicted_exposed_transfer_ms + summary_.predicted_exposed_collective_ms;
    if (ShareOfStep(waiting) < kNotableShare || report_.exposed.empty()) return "";
    std::vector<const Collection*> owners(report_.arguments.size());
    for (const Collection& collection : collections_) {
      for (const int32_t leaf : collection.arguments) owners[leaf] = &collection;
    }
    std::map<std::string, double> causes;
    std::map<std::string, double> reasons;
    double total = 0;
    for (const Report::Group& group : report_.exposed) {
      total += group.seconds;
      reasons[group.reason] += group.seconds;
      for (const Report::Group::Part& part : group.parts) {
        causes[part.argument ? Quote(owners[*part.argument]->name) : "computed values"] +=
            part.seconds;
      }
    }
    std::vector<std::string> shares;
    for (const auto& [cause, seconds] : LargestFirst(causes)) {
      if (shares.size() == kNamedThings || seconds < kNotableShare * total) break;
      shares.push_back(Cat(cause, " (", Percent(seconds / total), ")"));
    }
    return Cat("A predicted ", FormatSeconds(waiting / 1e3), " is lost waiting for ",
               shares.empty() ? "transfers" : List(shares), ", chiefly because ",
               LargestFirst(reasons)[0].first, ". ");
  }

  std::string WaitingForDisk() const {
    if (ShareOfStep(summary_.predicted_exposed_disk_ms) < kNotableShare) return "";
    return Cat("Waiting for the disk adds a predicted ",
               FormatSeconds(summary_.predicted_exposed_disk_ms / 1e3), ". ");
  }

  const Report& report_;
  const PlanSummary& summary_;
  const Numbering& numbering_;
  const std::vector<Collection> collections_;
};

std::string Milliseconds(double milliseconds) { return absl::StrFormat("%.3f ms", milliseconds); }

}  // namespace

std::vector<Finding> MakeOverview(const Report& report, const Numbering& numbering) {
  return Narrator(report, numbering).Tell();
}

std::vector<std::string> DescribeTotals(const PlanSummary& summary) {
  std::vector<std::string> lines = {
      Cat("Predicted time: ", Milliseconds(summary.predicted_ms), ", of which ",
          Milliseconds(summary.predicted_compute_ms), " computing, ",
          Milliseconds(summary.predicted_exposed_transfer_ms), " waiting for transfers and ",
          Milliseconds(summary.predicted_exposed_host_compute_ms), " for host compute"),
      Cat("Transfers: ", FormatByteSize(summary.h2d_bytes), " to the device, ",
          FormatByteSize(summary.d2h_bytes), " to the host")};
  if (summary.devices > 1) {
    lines.push_back(Cat("Collectives: each of ", summary.devices, " devices sends ",
                        FormatByteSize(summary.sent_bytes), " in ",
                        Milliseconds(summary.predicted_collective_ms), ", which adds ",
                        Milliseconds(summary.predicted_exposed_collective_ms), " of waiting"));
  }
  if (summary.disk_peak_bytes > 0) {
    lines.push_back(Cat("Disk: ", FormatByteSize(summary.disk_read_bytes), " read and ",
                        FormatByteSize(summary.disk_write_bytes), " written a step, which adds ",
                        Milliseconds(summary.predicted_exposed_disk_ms), " of waiting"));
  }
  return lines;
}

std::string FormatSeconds(double seconds) {
  if (seconds >= 100) return absl::StrFormat("%.0f s", seconds);
  if (seconds >= 0.9995) return absl::StrFormat("%.3g s", seconds);
  return seconds >= 1e-3 ? absl::StrFormat("%.3g ms", 1e3 * seconds) : Milliseconds(1e3 * seconds);
}

}  // namespace ferry
