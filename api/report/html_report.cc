#include <algorithm>
#include <string_view>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "ferry/api/report/html_chart.h"
#include "ferry/api/report/html_escape.h"
#include "ferry/api/report/overview.h"
#include "ferry/api/report/report.h"
#include "ferry/api/report/tables.h"
#include "ferry/support/byte_size.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

// Enough for the layers of any model, and few enough to keep the page small.
constexpr size_t kListedMembers = 128;

constexpr std::string_view kHead = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<style>
body { font: 14px/1.45 system-ui, sans-serif; color: #1f2933; background: white; max-width: 1180px;
  margin: 20px auto; padding: 0 16px; }
h1, dd, .row, .totals { overflow-wrap: anywhere; }
h1 { font-size: 20px; margin: 0 0 12px; } h2 { font-size: 15px; margin: 22px 0 6px; }
h1 small, h2 small, .totals, .row em, dt { color: #52606d; font-weight: normal;
  font-style: normal; }
dl { display: grid; grid-template-columns: 7.68em minmax(0, 1fr); gap: 5px 0; font-size: 15px;
  margin: 0; }
dd { margin: 0; } dd:nth-of-type(-n + 2) { font-weight: 600; }
dd code { font-size: 13px; background: #f0f3f7; padding: 1px 3px; border-radius: 3px; }
code, pre { font: 12px/1.6 ui-monospace, monospace; }
.totals { font-size: 12px; margin: 0; }
.row { display: flex; gap: 10px; align-items: baseline; padding: 2px 0 2px 16px; position: relative;
  border-top: 1px solid #eef1f4; font-size: 13px; }
.row b { flex: 0 0 6.2em; padding-right: 3px; text-align: right; font-weight: normal;
  white-space: nowrap;
  font-variant-numeric: tabular-nums;
  background: linear-gradient(to left, #cfe1f2 var(--share, 0%), transparent 0); }
.row span { flex: 1; min-width: 0; } .row em { margin-left: 6px; }
summary.row { cursor: pointer; } summary.row:hover { background: #f5f7fa; }
summary.row::before { content: "\25B8"; position: absolute; left: 2px; color: #52606d; }
[open] > summary.row::before { content: "\25BE"; }
details > :not(summary) { margin: 0 0 0 20px; }
pre { overflow-x: auto; color: #3e4c59; }
@media (max-width: 700px) {
  dl { display: block; } dt { margin-top: 8px; font-size: 12px; }
  .row { flex-wrap: wrap; gap: 0 10px; } .row span { flex-basis: 14em; }
}
</style>
)";

std::string OverviewHtml(const std::vector<Finding>& findings) {
  std::string html = "<dl>\n";
  for (const Finding& finding : findings) {
    Append(html, "<dt>", finding.topic, "</dt><dd>");
    bool is_name = false;
    for (const absl::string_view piece : absl::StrSplit(finding.text, '`')) {
      Append(html, is_name ? "<code>" : "", EscapeHtml(FromAbsl(piece)), is_name ? "</code>" : "");
      is_name = !is_name;
    }
    html += "</dd>\n";
  }
  return html + "</dl>\n";
}

class TableWriter {
 public:
  explicit TableWriter(const Table& table) : table_(table) {
    for (const Row& row : table.rows) heaviest_ = std::max(heaviest_, WeightOf(row));
  }

  std::string Write() && {
    Append(html_, "<h2>", EscapeHtml(table_.title), is_timed() ? " <small>predicted</small>" : "",
           "</h2>\n");
    for (const Row& row : table_.rows) AddRow(row);
    return std::move(html_);
  }

 private:
  bool is_timed() const { return table_.weight == Table::Weight::kSeconds; }
  bool is_sized() const { return table_.weight != Table::Weight::kNone; }
  double WeightOf(const Row& row) const { return is_timed() ? row.seconds : row.bytes; }

  std::string Label(const Row& row) const { return EscapeHtml(LabelOf(row, table_.weight)); }

  std::string Cells(const Row& row) const {
    const std::string size = FormatByteSize(row.bytes);
    std::string cells;
    if (is_sized()) {
      cells = absl::StrFormat(R"(<b style="--share:%.0f%%">%s</b>)",
                              heaviest_ > 0 ? 100 * WeightOf(row) / heaviest_ : 0,
                              is_timed() ? FormatSeconds(row.seconds) : size);
    }
    return Cat(cells, is_timed() ? Cat("<b>", size, "</b>") : "", "<span><code>", Label(row),
               "</code>", row.note.empty() ? "" : Cat(" <em>", EscapeHtml(row.note), "</em>"),
               "</span>");
  }

  void AddRow(const Row& row) {
    if (row.members.empty()) return Append(html_, "<div class=\"row\">", Cells(row), "</div>\n");
    Append(html_, "<details><summary class=\"row\">", Cells(row), "</summary>\n");
    std::vector<Row> members = row.members;
    SumTail(members, kListedMembers);
    if (members.size() < row.members.size()) members.back().members.clear();
    if (std::ranges::all_of(members,
                            [](const Row& it) { return it.members.empty() && it.note.empty(); })) {
      AddLines(members);
    } else {
      for (const Row& member : members) AddRow(member);
    }
    html_ += "</details>\n";
  }

  // One element for all, as these are most of the page.
  void AddLines(const std::vector<Row>& rows) {
    html_ += "<pre>";
    for (const Row& row : rows) {
      if (is_timed()) absl::StrAppendFormat(&html_, "%12s", FormatSeconds(row.seconds));
      if (is_sized()) absl::StrAppendFormat(&html_, "%12s", FormatByteSize(row.bytes));
      Append(html_, "  ", Label(row), "\n");
    }
    html_ += "</pre>";
  }

  const Table& table_;
  double heaviest_ = 0;
  std::string html_;
};

}  // namespace

std::string ToHtml(const Report& report) {
  const Numbering numbering(report);
  const std::string name = EscapeHtml(report.name);
  const std::string target = EscapeHtml(report.summary.target);
  std::string html =
      Cat(kHead, "<title>", name, " for ", target, "</title>\n<h1>", name, " <small>for ", target,
          "</small></h1>\n", OverviewHtml(MakeOverview(report, numbering)),
          "<h2>One step <small>predicted</small></h2>\n", ChartHtml(report, numbering));
  for (const std::string& line : DescribeTotals(report.summary)) {
    Append(html, "<p class=\"totals\">", line, "</p>\n");
  }
  for (const Table& table : MakeTables(report, numbering)) html += TableWriter(table).Write();
  return html + "</html>\n";
}

}  // namespace ferry
