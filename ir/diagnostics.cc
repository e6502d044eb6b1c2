#include "ferry/ir/diagnostics.h"

#include <algorithm>
#include <utility>

#include "ferry/support/strings.h"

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

// Formats diagnostics in the order of their offsets, counting lines and columns as it goes.
class Formatter {
 public:
  explicit Formatter(const SourceFile* file) : file_(file) {}

  std::string Format(SourceRange range, std::string_view severity, std::string_view message) {
    std::string headline = Cat(severity, ": ", message);
    if (file_ == nullptr) return headline;
    if (range.length == 0) return Cat(file_->name, ": ", headline);
    AdvanceTo(std::min<size_t>(range.offset, file_->text.size()));
    return Cat(file_->name, ":", line_, ":", column_, ": ", headline, "\n", Excerpt(range.length));
  }

 private:
  void AdvanceTo(size_t offset) {
    while (at_ < offset) {
      const char byte = file_->text[at_++];
      if (byte == '\n') {
        ++line_;
        column_ = 1;
        line_start_ = at_;
      } else if (StartsCharacter(byte)) {
        ++column_;
      }
    }
  }

  // The line, and below it a mark of `length` bytes.
  std::string Excerpt(size_t length) const {
    const std::string_view text = file_->text;
    const auto in_line = [&](size_t i) {
      return i < text.size() && text[i] != '\r' && text[i] != '\n';
    };
    size_t from = at_ - std::min(at_ - line_start_, kContextBytes);
    size_t to = at_;
    while (from < at_ && !StartsCharacter(text[from])) ++from;
    while (in_line(to) && (to < at_ + kContextBytes || !StartsCharacter(text[to]))) ++to;

    const std::string_view prefix = from > line_start_ ? "..." : "";
    std::string shown(text.substr(from, to - from));
    std::ranges::replace_if(shown, [](unsigned char c) { return c < ' ' || c == 0x7F; }, ' ');
    const size_t width = CountCharacters(text.substr(at_, std::min(length, to - at_)));
    return Cat(prefix, shown, in_line(to) ? "...\n" : "\n",
               std::string(prefix.size() + CountCharacters(text.substr(from, at_ - from)), ' '),
               "^", std::string(std::max<size_t>(width, 1) - 1, '~'));
  }

  const SourceFile* file_;
  size_t at_ = 0;
  size_t line_start_ = 0;
  int64_t line_ = 1;
  int64_t column_ = 1;
};

}  // namespace

std::string FormatDiagnostic(const SourceFile* file, SourceRange range, std::string_view severity,
                             std::string_view message) {
  return Formatter(file).Format(range, severity, message);
}

absl::Status ErrorAt(const Instruction& instruction, std::string_view message,
                     absl::StatusCode code) {
  return {code, FormatDiagnostic(instruction.module().source(), instruction.location(), "error",
                                 message)};
}

absl::Status ErrorAtHeader(const Module& module, std::string_view message) {
  return absl::InvalidArgumentError(
      FormatDiagnostic(module.source(), module.header().location, "error", message));
}

void WarnAt(const Instruction& instruction, std::string message) {
  instruction.module().warnings().push_back({instruction.location(), std::move(message)});
}

std::vector<std::string> FormatWarnings(const Module& module) {
  const std::vector<Warning>& warnings = module.warnings();
  Dims by_offset = Sequence(std::ssize(warnings));
  std::ranges::sort(by_offset, {}, [&](int64_t i) { return warnings[i].location.offset; });
  Formatter formatter(module.source());
  std::vector<std::string> texts(warnings.size());
  for (const int64_t i : by_offset) {
    texts[i] = formatter.Format(warnings[i].location, "warning", warnings[i].message);
  }
  return texts;
}

std::string UserSourceLine(const Instruction& instruction) {
  const Metadata& metadata = instruction.metadata();
  if (!metadata.source_file.empty()) {
    return Cat(metadata.source_file, ":", metadata.source_line);
  }
  const StackFrameTables& tables = instruction.module().stack_frames();
  const auto* frame = FindRow(tables.stack_frames, metadata.stack_frame_id);
  if (frame == nullptr) return "";
  const auto* location = FindRow(tables.file_locations, frame->file_location_id);
  if (location == nullptr) return "";
  const std::string* file = FindRow(tables.file_names, location->file_name_id);
  return file == nullptr ? "" : Cat(*file, ":", location->line);
}

}  // namespace ferry
