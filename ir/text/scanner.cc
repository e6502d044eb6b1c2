#include "ferry/ir/text/scanner.h"

#include <algorithm>
#include <charconv>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "ferry/ir/diagnostics.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

constexpr std::string_view kOpeners = "([{";
constexpr std::string_view kClosers = ")]}";
constexpr size_t kMaxQuotedBytes = 40;

std::string_view Prefix(std::string_view text, bool (*belongs)(char)) {
  return text.substr(0, std::ranges::find_if_not(text, belongs) - text.begin());
}

bool IsNotAscii(char c) { return !absl::ascii_isascii(c); }

// The start of `text`, as a message quotes it.
std::string_view FirstToken(std::string_view text) {
  const std::string_view run = Prefix(text, IsNotAscii(text[0]) ? IsNotAscii : IsNameCharacter);
  return text.substr(0, std::clamp<size_t>(run.size(), 1, kMaxQuotedBytes));
}

}  // namespace

bool IsNameCharacter(char c) { return absl::ascii_isalnum(c) || c == '_' || c == '.' || c == '-'; }

void Scanner::Fail(SourceRange range, std::string_view message) {
  if (!ok()) return;
  range.length = std::max<int64_t>(range.length, 1);
  Fail(absl::InvalidArgumentError(FormatDiagnostic(&file_, range, "error", message)));
}

void Scanner::Fail(const absl::Status& status) {
  status_.Update(status);
  position_ = std::ssize(text_);
}

void Scanner::FailExpected(std::string_view what) {
  if (AtEnd()) {
    Fail({token_end_, 1}, Cat("expected ", what, ", found the end of the input"));
    return;
  }
  const std::string_view found = FirstToken(rest());
  Fail(RangeOf(found), Cat("expected ", what, ", found '", absl::CHexEscape(ToAbsl(found)), "'"));
}

bool Scanner::SkipComment() {
  if (rest().starts_with("//")) {
    position_ = std::min(text_.find_first_of("\r\n", position_), text_.size());
    return true;
  }
  if (!rest().starts_with("/*")) return false;
  if (const size_t end = text_.find("*/", position_ + 2); end != std::string_view::npos) {
    position_ = end + 2;
  } else {
    Fail({position_, 2}, "this comment is never closed");
  }
  return true;
}

int64_t Scanner::NextOffset() {
  while (remaining_bytes() > 0) {
    if (absl::ascii_isspace(text_[position_])) {
      ++position_;
    } else if (text_[position_] != '/' || !SkipComment()) {
      break;
    }
  }
  return position_;
}

void Scanner::Rewind(int64_t offset) {
  if (ok()) position_ = offset;
}

SourceRange Scanner::RangeFrom(int64_t offset) const { return {offset, token_end_ - offset}; }

SourceRange Scanner::RangeOf(std::string_view word) const {
  return {word.data() - text_.data(), std::ssize(word)};
}

std::string_view Scanner::Take(int64_t length) {
  const std::string_view token = text_.substr(position_, length);
  token_end_ = position_ += length;
  return token;
}

char Scanner::Peek() { return AtEnd() ? '\0' : text_[position_]; }

bool Scanner::AtInteger() { return absl::ascii_isdigit(Peek()) || Peek() == '-'; }

std::string_view Scanner::PeekWord() {
  NextOffset();
  return Prefix(rest(), IsNameCharacter);
}

bool Scanner::Accept(std::string_view punctuation) {
  if (AtEnd() || !rest().starts_with(punctuation)) return false;
  Take(std::ssize(punctuation));
  return true;
}

bool Scanner::AcceptAdjacent(char punctuation) {
  if (position_ != token_end_ || !rest().starts_with(punctuation)) return false;
  Take(1);
  return true;
}

bool Scanner::AcceptWord(std::string_view word) { return PeekWord() == word && Accept(word); }

void Scanner::Expect(std::string_view punctuation) {
  if (!Accept(punctuation)) FailExpected(Cat("'", punctuation, "'"));
}

std::string_view Scanner::Run(bool (*belongs)(char)) {
  NextOffset();
  const std::string_view run = Prefix(rest(), belongs);
  return run.empty() ? run : Take(std::ssize(run));
}

std::string_view Scanner::Word(std::string_view what) {
  const std::string_view word = Run(IsNameCharacter);
  if (word.empty()) FailExpected(what);
  return word;
}

std::string_view Scanner::Name(std::string_view what) {
  Accept("%");
  return Word(what);
}

int64_t Scanner::Integer() {
  const char* begin = text_.data() + NextOffset();
  int64_t value = 0;
  const auto [end, error] = std::from_chars(begin, text_.data() + text_.size(), value);
  if (error == std::errc()) {
    Take(end - begin);
  } else if (error == std::errc::result_out_of_range) {
    Fail({position_, end - begin}, "this number does not fit in 64 bits");
  } else {
    FailExpected("an integer");
  }
  return value;
}

std::string_view Scanner::QuotedText() {
  for (size_t i = 1; i < rest().size(); ++i) {
    if (rest()[i] == '"') return Take(i + 1);
    if (rest()[i] == '\\') ++i;
  }
  Fail({position_, 1}, "this string is never closed");
  return rest();
}

std::string Scanner::String() {
  if (Peek() != '"') FailExpected("a string");
  const std::string_view quoted = QuotedText();
  std::string value;
  std::string error;
  if (ok() && !absl::CUnescape(ToAbsl(quoted.substr(1, quoted.size() - 2)), &value, &error)) {
    Fail(RangeOf(quoted), Cat("bad escape in this string: ", absl::CHexEscape(error)));
  }
  return value;
}

std::string Scanner::RawValue() {
  const int64_t start = NextOffset();
  std::string value;
  std::string awaited;  // The closers of the brackets that are open.
  for (int64_t gap = start; !AtEnd(); gap = position_) {
    const char c = text_[position_];
    const bool closes = kClosers.find(c) != std::string_view::npos;
    if (awaited.empty() && (position_ > gap || c == ',' || closes)) break;
    if (position_ > gap) value += ' ';
    if (closes) {
      if (c != awaited.back()) break;
      awaited.pop_back();
    } else if (const size_t kind = kOpeners.find(c); kind != std::string_view::npos) {
      awaited += kClosers[kind];
    }
    value += c == '"' ? QuotedText() : Take(1);
  }
  if (!awaited.empty()) FailExpected(Cat("'", awaited.substr(awaited.size() - 1), "'"));
  if (value.empty()) FailExpected("a value");
  return value;
}

void Scanner::List(std::string_view open, std::string_view close,
                   absl::FunctionRef<void()> read_item) {
  Expect(open);
  while (ok() && !Accept(close)) {
    read_item();
    if (Accept(close)) return;
    if (!Accept(",")) FailExpected(Cat("',' or '", close, "'"));
  }
}

Dims Scanner::IntegerList(std::string_view open, std::string_view close) {
  Dims values;
  List(open, close, [&] { values.push_back(Integer()); });
  return values;
}

}  // namespace ferry
