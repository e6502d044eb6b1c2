#include "ferry/ir/diagnostics.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

namespace ferry {
namespace {

// HLO lines can hold megabytes of constants, so only this much is shown on each side of the caret.
constexpr size_t kContextBytes = 100;

bool StartsCharacter(char byte) { return (byte & 0xC0) != 0x80; }

size_t CountCharacters(std::string_view text) {
  return std::ranges::count_if(text, StartsCharacter);
}

template <typename Row>
const Row* FindRow(const std::vector<Row>& table, int64_t id) {
  return id >= 1 && id <= table.size() ? &table[id - 1] : nullptr;
}

}  // namespace

std::string FormatDiagnostic(const SourceFile* file, SourceRange range, std::string_view severity,
                             std::string_view message) {
  std::string headline = std::string(severity) + ": " + std::string(message);
  if (file == nullptr) return headline;
  if (range.length == 0) return absl::StrCat(file->name, ": ", headline);

  const std::string_view text = file->text;
  const size_t at = std::min<size_t>(range.offset, text.size());
  const size_t line_start = text.substr(0, at).rfind('\n') + 1;
  const size_t line_end = std::min(text.find_first_of("\r\n", at), text.size());
  size_t from = at - std::min(at - line_start, kContextBytes);
  size_t to = std::min(line_end, at + kContextBytes);
  while (from < at && !StartsCharacter(text[from])) ++from;
  while (to < line_end && !StartsCharacter(text[to])) ++to;

  const std::string prefix = from > line_start ? "..." : "";
  std::string shown(text.substr(from, to - from));
  std::ranges::replace_if(shown, [](unsigned char c) { return c < ' ' || c == 0x7F; }, ' ');
  const size_t width = CountCharacters(text.substr(at, std::min<size_t>(range.length, to - at)));
  return absl::StrCat(
      file->name, ":", std::ranges::count(text.substr(0, at), '\n') + 1, ":",
      CountCharacters(text.substr(line_start, at - line_start)) + 1, ": ", headline, "\n", prefix,
      shown, to < line_end ? "...\n" : "\n",
      std::string(prefix.size() + CountCharacters(text.substr(from, at - from)), ' '), "^",
      std::string(std::max<size_t>(width, 1) - 1, '~'));
}

absl::Status ErrorAt(const Instruction& instruction, std::string_view message,
                     absl::StatusCode code) {
  return {code, FormatDiagnostic(instruction.module().source(), instruction.location(), "error",
                                 message)};
}

void WarnAt(const Instruction& instruction, std::string message) {
  instruction.module().warnings().push_back({instruction.location(), std::move(message)});
}

std::string UserSourceLine(const Instruction& instruction) {
  const Metadata& metadata = instruction.metadata();
  if (!metadata.source_file.empty()) {
    return absl::StrCat(metadata.source_file, ":", metadata.source_line);
  }
  const StackFrameTables& tables = instruction.module().stack_frames();
  const auto* frame = FindRow(tables.stack_frames, metadata.stack_frame_id);
  if (frame == nullptr) return "";
  const auto* location = FindRow(tables.file_locations, frame->file_location_id);
  if (location == nullptr) return "";
  const std::string* file = FindRow(tables.file_names, location->file_name_id);
  return file == nullptr ? "" : absl::StrCat(*file, ":", location->line);
}

}  // namespace ferry
