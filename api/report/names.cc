#include "ferry/api/report/names.h"

#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "ferry/ir/element_type.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

// Scopes that JAX opens by itself.
constexpr auto kImplicitScopes = std::to_array<std::string_view>(
    {"", "body", "checkpoint", "closed_call", "rematted_computation"});

bool IsNumber(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, absl::ascii_isdigit);
}

bool Unwrap(std::string& scope, std::string_view transform) {
  if (!scope.starts_with(Cat(transform, "(")) || !scope.ends_with(')')) return false;
  scope = scope.substr(transform.size() + 1, scope.size() - transform.size() - 2);
  return true;
}

std::string ReadableScopes(std::string_view op_name) {
  // Merged instructions list all of their names.
  std::vector<std::string> scopes =
      absl::StrSplit(ToAbsl(op_name.substr(0, op_name.find(';'))), '/');
  bool is_backward = false;
  scopes[0].clear();  // The jitted function, which all have in common.
  for (size_t i = 1; i < scopes.size(); ++i) {
    std::string& scope = scopes[i];
    is_backward |= Unwrap(scope, "transpose");
    while (Unwrap(scope, "jvp") || Unwrap(scope, "vmap") || Unwrap(scope, "jit")) continue;
    if (scope == "body" && scopes[i - 1] == "while") scopes[i - 1].clear();
  }
  std::erase_if(scopes,
                [](const std::string& it) { return std::ranges::count(kImplicitScopes, it); });
  if (scopes.empty()) return std::string(op_name);
  return Cat(is_backward ? "backward:" : "", absl::StrJoin(scopes, "/"));
}

// Without metadata, an argument's name is its path with an underscore for each bracket and quote.
std::string Unmangle(std::string_view name) {
  std::string path;
  for (absl::string_view key : absl::StrSplit(ToAbsl(name), "__")) {
    absl::ConsumePrefix(&key, "_");
    absl::ConsumeSuffix(&key, "_");
    if (key.empty()) continue;
    Append(path, IsNumber(FromAbsl(key)) ? Cat("[", key, "]") : Cat(path.empty() ? "" : ".", key));
  }
  return path.empty() ? std::string(name) : path;
}

std::string ReadableWord(std::string_view word) {
  for (const std::string_view mark : {"offload:", "recompute:"}) {
    if (word.starts_with(mark)) word.remove_prefix(mark.size());
  }
  if (word.starts_with("jit(")) return ReadableScopes(word);
  const std::string_view stem = WithoutSerial(word);
  const bool is_mangled = stem != word && stem.find("__") != std::string_view::npos;
  return is_mangled ? Unmangle(stem) : std::string(word);
}

bool IsSourceLine(std::string_view word) {
  const size_t colon = word.rfind(':');
  const bool has_extension = word.find('.', word.rfind('/') + 1) < colon;
  return colon != std::string_view::npos && has_extension && IsNumber(word.substr(colon + 1));
}

}  // namespace

std::string Readable(std::string_view description) {
  std::string text(description);
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c == 0x7F; }, ' ');
  std::vector<std::string> words = absl::StrSplit(text, ' ');
  for (std::string& word : words) {
    const size_t end = word.find_last_not_of(",:") + 1;
    const std::string_view bare = std::string_view(word).substr(0, end);
    word =
        Cat(IsSourceLine(bare) ? std::string(bare.substr(bare.rfind('/') + 1)) : ReadableWord(bare),
            word.substr(end));
  }
  return absl::StrJoin(words, " ");
}

std::string_view WithoutSerial(std::string_view word) {
  if (word.empty() || absl::ascii_isdigit(word[0])) return word;
  for (size_t dot = word.rfind('.');
       dot != std::string_view::npos && IsNumber(word.substr(dot + 1)); dot = word.rfind('.')) {
    word = word.substr(0, dot);
  }
  return word;
}

bool IsShape(std::string_view word) {
  word.remove_prefix(std::min(word.find_first_not_of('('), word.size()));
  const size_t bracket = word.find('[');
  return bracket != std::string_view::npos && ParseElementType(word.substr(0, bracket));
}

}  // namespace ferry
