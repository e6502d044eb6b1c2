#include "ferry/api/report/tables.h"

#include <algorithm>
#include <map>
#include <set>
#include <string_view>
#include <utility>

#include "absl/strings/str_join.h"
#include "ferry/api/report/collections.h"
#include "ferry/api/report/names.h"
#include "ferry/support/byte_size.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

constexpr size_t kListedRows = 12;

using Homes = std::map<MemorySpace, int64_t>;

std::string OnThe(MemorySpace home) { return Cat("on the ", InfoOf(home).name); }

std::string DescribeHomes(const Homes& homes) {
  if (homes.size() == 1) return OnThe(homes.begin()->first);
  std::vector<std::string> shares;
  for (const auto& [home, bytes] : homes)
    shares.push_back(Cat(FormatByteSize(bytes), " ", OnThe(home)));
  return absl::StrJoin(shares, ", ");
}

std::vector<Row> ArgumentRows(const Report& report, const Numbering& numbering) {
  std::vector<Row> rows;
  for (const Collection& collection : CollectArguments(report, numbering)) {
    Homes homes;
    std::vector<Row> leaves;
    for (const int32_t leaf : collection.arguments) {
      const auto& [name, shape, bytes, home] = report.arguments[leaf];
      homes[home] += bytes;
      leaves.push_back({.description = Cat(shape, " ", name), .note = OnThe(home), .bytes = bytes});
    }
    leaves = Fold(std::move(leaves), numbering);
    rows.push_back(
        leaves.size() == 1
            ? leaves[0]
            : Row{.description = Cat(collection.name, ", ", collection.arguments.size(), " arrays"),
                  .note = DescribeHomes(homes),
                  .bytes = collection.bytes,
                  .members = std::move(leaves)});
  }
  return rows;
}

// Layers whose arguments are spread over the spaces in the same way share a row.
std::vector<Row> LayerRows(const Report& report, const Numbering& numbering) {
  std::map<Numbering::Index, Homes> layers;
  for (const Report::Argument& argument : report.arguments) {
    const Numbering::Pattern pattern = numbering.PatternOf(Readable(argument.name));
    if (!pattern.indices.empty()) layers[pattern.indices[0]][argument.home] += argument.bytes;
  }
  std::map<std::pair<std::string, Homes>, std::set<int64_t>> alike;
  for (const auto& [layer, homes] : layers) alike[{layer.noun, homes}].insert(layer.value);
  std::vector<Row> rows;
  for (const auto& [layer, homes] : layers) {
    const std::set<int64_t>& values = alike[{layer.noun, homes}];
    if (layer.value != *values.begin()) continue;
    const bool splits_several = homes.size() > 1 && values.size() > 1;
    Row& row = rows.emplace_back(Cat(layer.noun, " ", FormatRanges(values)),
                                 Cat(splits_several ? "each has " : "", DescribeHomes(homes)));
    for (const auto& [home, bytes] : homes) row.bytes += bytes * std::ssize(values);
  }
  return rows;
}

// A transfer goes by the argument that it moves, if any.
std::vector<Row> TransferRows(const std::vector<Report::Group>& groups, const Report& report,
                              const Numbering& numbering) {
  std::vector<Row> rows;
  for (const Report::Group& group : groups) {
    for (const auto& [leaf, count, bytes, seconds] : group.parts) {
      std::string description = group.description;
      if (leaf) {
        const Report::Argument& argument = report.arguments[*leaf];
        // One that lives on the device never moves itself.
        description = argument.home == MemorySpace::kDevice
                          ? Cat(description, " from ", argument.name)
                          : Cat(argument.shape, " ", argument.name);
      }
      rows.push_back({std::move(description),
                      group.reason.empty() ? "" : Cat("because ", group.reason), count, bytes,
                      seconds});
    }
  }
  return Fold(std::move(rows), numbering);
}

// Notes that differ only in their place, as those of a model's layers do, share a line. A note is
// a place, a tab and an outcome.
std::vector<Row> AttentionRows(const std::vector<std::string>& notes) {
  std::map<std::string_view, std::vector<std::string_view>> places;
  for (const std::string_view note : notes) {
    const size_t tab = note.find('\t');
    places[note.substr(tab + 1)].push_back(note.substr(0, tab));
  }
  std::vector<Row> rows;
  rows.reserve(places.size());
  for (const auto& [outcome, all] : places) {
    rows.push_back(
        {Cat(Readable(all[0]), all.size() > 1 ? Cat(" and ", all.size() - 1, " more") : "", ": ",
             outcome)});
  }
  return rows;
}

std::vector<Row> BufferRows(const Report::Space& space, const Numbering& numbering) {
  std::vector<Row> rows;
  rows.reserve(space.peak_buffers.size());
  for (const PeakBuffer& buffer : space.peak_buffers) {
    rows.push_back(
        {.description = Cat(buffer.role, " ", buffer.description), .bytes = buffer.bytes});
  }
  return Fold(std::move(rows), numbering);
}

class TableList {
 public:
  explicit TableList(const Numbering& numbering) : numbering_(numbering) {}

  void Add(std::string title, Table::Weight weight, std::vector<Row> rows) {
    SumTail(rows, kListedRows);
    if (!rows.empty()) tables_.push_back({std::move(title), weight, std::move(rows)});
  }

  template <typename Decision>
  void AddDecisions(std::string_view title, const std::vector<Decision>& decisions) {
    std::vector<Row> rows = DecisionRows(decisions, numbering_);
    const int64_t bytes = Sum(rows).bytes;
    Add(Cat(title, bytes > 0 ? Cat(", ", FormatByteSize(bytes)) : ""),
        bytes > 0 ? Table::Weight::kBytes : Table::Weight::kNone, std::move(rows));
  }

  void AddSpace(std::string_view name, const Report::Space& space, int64_t peak,
                int64_t on_disk = 0) {
    std::string title = Cat(name, " memory: ", FormatByteSize(peak), " at the peak");
    if (space.limit) Append(title, ", of a limit of ", FormatByteSize(*space.limit));
    if (on_disk > 0) Append(title, ", and ", FormatByteSize(on_disk), " more of these on the disk");
    std::vector<Row> rows = BufferRows(space, numbering_);
    const int64_t unnamed = peak + on_disk - Sum(rows).bytes;
    SumTail(rows, kListedRows);
    if (unnamed > 0) rows.push_back({.description = "scratch memory and gaps", .bytes = unnamed});
    if (!rows.empty())
      tables_.push_back({std::move(title), Table::Weight::kBytes, std::move(rows)});
  }

  std::vector<Table> Finish() && { return std::move(tables_); }

 private:
  const Numbering& numbering_;
  std::vector<Table> tables_;
};

}  // namespace

std::string LabelOf(const Row& row, Table::Weight weight) {
  if (row.count <= 1) return row.description;
  return weight == Table::Weight::kSeconds ? Cat(row.description, " (", row.count, " times)")
                                           : Cat(row.count, " x ", row.description);
}

std::vector<Row> RecomputedRows(const Report& report, const Numbering& numbering) {
  std::vector<Row> rows;
  for (const Report::Group& group : report.recomputed) {
    // Where no scope says which layer it is, its weights do.
    const bool has_layer = !numbering.PatternOf(Readable(group.description)).indices.empty();
    for (const auto& [leaf, count, bytes, seconds] : group.parts) {
      const std::string weights =
          leaf && !has_layer ? Cat(" with ", report.arguments[*leaf].name) : "";
      rows.push_back({Cat(group.description, weights), "", count, bytes, seconds});
    }
  }
  return Fold(std::move(rows), numbering);
}

std::vector<Table> MakeTables(const Report& report, const Numbering& numbering) {
  using enum Table::Weight;
  const PlanSummary& summary = report.summary;
  const Plan& plan = report.plan;
  TableList tables(numbering);
  tables.Add("Arguments", kBytes, ArgumentRows(report, numbering));
  tables.Add("Arguments by layer", kBytes, LayerRows(report, numbering));
  tables.AddDecisions("At home on the host", plan.homes);
  tables.AddDecisions("On the disk instead of the host", plan.disk.spills);
  tables.AddDecisions("Checkpointed", plan.checkpoints);
  tables.AddDecisions("Replayed", plan.replays);
  tables.AddDecisions("Tiled", plan.tilings);
  tables.AddDecisions("Streamed", plan.absorptions);
  tables.Add("Attention", kNone, AttentionRows(report.attention));
  tables.AddSpace("Device", report.device, summary.device_peak_bytes);
  tables.AddSpace("Host", report.host, summary.host_peak_bytes, summary.disk_peak_bytes);
  tables.Add("Offloaded", kSeconds, TransferRows(report.offloaded, report, numbering));
  tables.Add("Recomputed", kSeconds, RecomputedRows(report, numbering));
  tables.Add("Transfers that are not hidden", kSeconds,
             TransferRows(report.exposed, report, numbering));
  return std::move(tables).Finish();
}

}  // namespace ferry
