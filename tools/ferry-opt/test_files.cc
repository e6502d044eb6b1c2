#include "ferry/tools/ferry-opt/test_files.h"

#include <algorithm>
#include <cstdint>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "ferry/ir/diagnostics.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

struct Expectation {
  std::string_view severity;
  int64_t line = 0;
  std::string_view text;
};

std::vector<std::string_view> Lines(const std::string& text) {
  std::vector<std::string_view> lines;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) lines.push_back(FromAbsl(line));
  return lines;
}

std::optional<int> ParseLineOffset(absl::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  if (text.empty()) return 0;
  if (text == "@above") return -1;
  if (text == "@below") return 1;
  int offset = 0;
  if (text[0] == '@' && absl::SimpleAtoi(text.substr(1), &offset)) return offset;
  return std::nullopt;
}

// `rest` is what follows the severity in a comment on `line`.
std::optional<Expectation> ParseExpectation(std::string_view severity, int64_t line,
                                            std::string_view rest) {
  const size_t open = rest.find("{{");
  const size_t close = rest.rfind("}}");
  if (close == std::string_view::npos || open > close) return std::nullopt;
  const std::optional<int> offset = ParseLineOffset(ToAbsl(rest.substr(0, open)));
  if (!offset) return std::nullopt;
  return Expectation{severity, line + *offset, rest.substr(open + 2, close - open - 2)};
}

// A diagnostic about the file as a whole is expected on any line.
bool Matches(const Expectation& expected, const std::string& file, std::string_view diagnostic) {
  const std::string_view headline = diagnostic.substr(0, diagnostic.find('\n'));
  const size_t severity = headline.find(Cat(expected.severity, ": "), file.size());
  return (headline.starts_with(Cat(file, ":", expected.line, ":")) ||
          headline.starts_with(Cat(file, ": "))) &&
         headline.find(expected.text, severity) != std::string_view::npos &&
         severity != std::string_view::npos;
}

}  // namespace

std::vector<SourceFile> SplitFile(const SourceFile& file) {
  std::vector<SourceFile> parts = {{.name = file.name}};
  size_t line_count = 0;
  for (const std::string_view line : Lines(file.text)) {
    ++line_count;
    if (line.starts_with(kSplitMarker)) {
      parts.push_back({file.name, std::string(line_count, '\n')});
    } else {
      Append(parts.back().text, line, "\n");
    }
  }
  return parts;
}

absl::Status VerifyDiagnostics(const SourceFile& file, std::vector<std::string> diagnostics) {
  std::vector<std::string> faults;
  int64_t number = 0;
  for (const std::string_view line : Lines(file.text)) {
    ++number;
    for (const std::string_view severity : {"error", "warning"}) {
      const std::string keyword = Cat("expected-", severity);
      const size_t at = line.find(keyword);
      if (at == std::string_view::npos) continue;
      const auto expected = ParseExpectation(severity, number, line.substr(at + keyword.size()));
      const auto match = std::ranges::find_if(diagnostics, [&](const std::string& diagnostic) {
        return expected && Matches(*expected, file.name, diagnostic);
      });
      if (match != diagnostics.end()) {
        diagnostics.erase(match);
        continue;
      }
      faults.push_back(FormatDiagnostic(
          &file, {line.data() + at - file.text.data(), std::ssize(keyword)}, "error",
          expected ? Cat("the expected ", severity, " was not produced")
                   : Cat("expected the form '", keyword, "@+1 {{text}}'")));
    }
  }
  for (const std::string& diagnostic : diagnostics) faults.push_back("unexpected: " + diagnostic);
  return faults.empty() ? absl::OkStatus()
                        : absl::FailedPreconditionError(absl::StrJoin(faults, "\n"));
}

}  // namespace ferry
