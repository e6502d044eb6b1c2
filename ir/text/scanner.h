// The lexer. HLO's tokens depend on their context (`1_2x0_0`, `b01f_01io->b01f`), so the parser
// asks for the token that it expects instead of reading a stream of them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "ferry/ir/shape.h"
#include "ferry/ir/source.h"

namespace ferry {

bool IsNameCharacter(char c);

// Every reader skips spaces and comments first. The first failure is kept and moves the scanner to
// the end of the text, where readers return empty values, so a caller need check ok() only before
// it acts on what it has read.
class Scanner {
 public:
  explicit Scanner(const SourceFile& file) : file_(file), text_(file.text) {}

  bool ok() const { return status_.ok(); }
  const absl::Status& status() const { return status_; }
  void Fail(SourceRange range, std::string_view message);
  void Fail(const absl::Status& status);
  void FailExpected(std::string_view what);  // Says what comes next instead.

  int64_t NextOffset();  // Of the next token.
  int64_t remaining_bytes() const { return std::ssize(text_) - position_; }
  void Rewind(int64_t offset);
  SourceRange RangeFrom(int64_t offset) const;       // Up to the end of the last token read.
  SourceRange RangeOf(std::string_view word) const;  // Of a view that this scanner returned.

  bool AtEnd() { return NextOffset() == std::ssize(text_); }
  char Peek();  // '\0' at the end.
  bool AtInteger();
  std::string_view PeekWord();

  bool Accept(std::string_view punctuation);
  bool AcceptAdjacent(char punctuation);  // With no space before it.
  bool AcceptWord(std::string_view word);
  void Expect(std::string_view punctuation);

  // `what` completes "expected ..." if there is no such token.
  std::string_view Word(std::string_view what);
  std::string_view Name(std::string_view what);  // A word, with or without a '%'.
  std::string_view Run(bool (*belongs)(char));   // May be empty.
  int64_t Integer();
  std::string String();  // Unescaped.
  // Any value, up to a space, comma or closing bracket that is outside brackets and quotes.
  // Comments and line breaks within it become one space.
  std::string RawValue();

  // Items between brackets, with commas between them.
  void List(std::string_view open, std::string_view close, absl::FunctionRef<void()> read_item);
  Dims IntegerList(std::string_view open = "{", std::string_view close = "}");

 private:
  std::string_view rest() const { return text_.substr(position_); }
  std::string_view Take(int64_t length);
  bool SkipComment();
  std::string_view QuotedText();

  const SourceFile& file_;
  std::string_view text_;
  int64_t position_ = 0;
  int64_t token_end_ = 0;
  absl::Status status_;
};

}  // namespace ferry
