#include <string_view>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "ferry/api/report/overview.h"
#include "ferry/api/report/report.h"
#include "ferry/api/report/tables.h"
#include "ferry/support/byte_size.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

constexpr size_t kColumns = 100;
constexpr size_t kTopicColumns = 13;

std::string Paragraph(const Finding& finding) {
  std::string text;
  std::string line(finding.topic);
  line.resize(kTopicColumns - 1, ' ');
  for (const absl::string_view word : absl::StrSplit(finding.text, ' ')) {
    if (line.size() >= kTopicColumns && line.size() + 1 + word.size() > kColumns) {
      Append(text, line, "\n");
      line.assign(kTopicColumns - 1, ' ');
    }
    Append(line, " ", word);
  }
  return Cat(text, line, "\n");
}

std::string Lines(const Table& table) {
  const bool has_colon = table.title.find(':') != std::string::npos;
  std::string text = Cat("\n", table.title, has_colon ? "\n" : ":\n");
  for (const Row& row : table.rows) {
    if (table.weight == Table::Weight::kSeconds) {
      absl::StrAppendFormat(&text, "%12s", FormatSeconds(row.seconds));
    }
    if (table.weight != Table::Weight::kNone) {
      absl::StrAppendFormat(&text, "%12s", FormatByteSize(row.bytes));
    }
    Append(text, "  ", LabelOf(row, table.weight), row.note.empty() ? "" : ", ", row.note, "\n");
  }
  return text;
}

}  // namespace

std::string ToText(const Report& report) {
  const Numbering numbering(report);
  std::string text = Cat(report.name, " for ", report.summary.target, "\n\n");
  for (const Finding& finding : MakeOverview(report, numbering)) text += Paragraph(finding);
  Append(text, "\n", absl::StrJoin(DescribeTotals(report.summary), "\n"), "\n");
  for (const Table& table : MakeTables(report, numbering)) text += Lines(table);
  return text;
}

}  // namespace ferry
