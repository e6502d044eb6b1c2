#include "ferry/ir/text/foreign_formats.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "absl/strings/ascii.h"
#include "ferry/ir/text/scanner.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

constexpr std::string_view kFromJax =
    "in JAX, use "
    "jax.jit(f).lower(*args).compiler_ir(\"hlo\").as_hlo_text(print_large_constants=True)";
constexpr std::string_view kImport =
    "the Python package converts it: ferry-import FILE > module.hlo";
constexpr std::string_view kAsUtf8 = "save it as UTF-8";

struct Format {
  std::string_view first;
  std::string_view second;  // May follow after spaces.
  std::string_view name;
  std::string_view advice = kFromJax;
};

constexpr std::array kFormats = {
    Format{"module", "@", "StableHLO text", kImport},
    Format{"module", "attributes", "StableHLO text", kImport},
    Format{"module {", "func.", "StableHLO text", kImport},
    Format{"func.func", "", "StableHLO text", kImport},
    Format{"\"builtin.module\"", "", "StableHLO text", kImport},
    Format{"#loc", "", "StableHLO text", kImport},
    Format{"ML\xEFR", "", "StableHLO bytecode", kImport},
    Format{"name", ":", "an HLO protobuf in text form"},
    Format{"hlo_module {", "name:", "an HLO protobuf in text form"},
    Format{"{", "lambda", "a jaxpr"},
    Format{"\xFF\xFE", "", "UTF-16", kAsUtf8},
    Format{"\xFE\xFF", "", "UTF-16", kAsUtf8},
    Format{"\x1F\x8B", "", "a gzip file", "unpack it first"},
    Format{"PK\x03\x04", "", "a zip or .npz archive", "give the module's text instead"},
};

bool IsBinary(std::string_view text) {
  return std::ranges::any_of(text.substr(0, 256), [](char c) {
    return absl::ascii_iscntrl(c) && !absl::ascii_isspace(c);
  });
}

std::string Explain(std::string_view name, std::string_view advice) {
  return Cat("this is ", name, ", expected HLO text; ", advice);
}

}  // namespace

std::optional<std::string> ExplainForeignFormat(const SourceFile& file) {
  if (file.text.empty()) return Explain("an empty file", kFromJax);
  for (const Format& format : kFormats) {
    Scanner in(file);
    if (in.Accept(format.first) && in.Accept(format.second)) {
      return Explain(format.name, format.advice);
    }
  }
  if (Scanner(file).PeekWord() == "HloModule" || !IsBinary(file.text)) return std::nullopt;
  // A serialized module begins with the tag of field 1, which is a line feed.
  return Explain(file.text.starts_with('\n') ? "an HLO protobuf" : "a binary file", kFromJax);
}

std::string ElidedConstantMessage() {
  return Cat("the values of this constant were left out when the module was printed; ", kFromJax);
}

}  // namespace ferry
