#include "ferry/ir/text/values.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

// In the order of each enum.
template <typename Enum>
constexpr std::array<const char*, 0> kWords = {};
template <>
constexpr std::array kWords<Comparison> = {"EQ", "NE", "LT", "LE", "GT", "GE"};
template <>
constexpr std::array kWords<Precision> = {"default", "high", "highest"};
template <>
constexpr std::array kWords<FftType> = {"FFT", "IFFT", "RFFT", "IRFFT"};
template <>
constexpr std::array kWords<MatrixTranspose> = {"NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"};
template <>
constexpr std::array kWords<RngAlgorithm> = {"rng_default", "rng_three_fry", "rng_philox"};
template <>
constexpr std::array kWords<RngDistribution> = {"rng_uniform", "rng_normal"};
template <>
constexpr std::array kWords<FusionKind> = {"kLoop",      "kInput",        "kOutput",
                                           "kCustom",    "kRowReduction", "kColumnReduction",
                                           "kTranspose", "kGemm"};

// Returns the position among `words`.
size_t ReadChoice(Scanner& in, absl::Span<const char* const> words) {
  const std::string_view word = in.PeekWord();
  for (size_t i = 0; i < words.size(); ++i) {
    if (absl::EqualsIgnoreCase(ToAbsl(word), words[i]) && in.Accept(word)) return i;
  }
  in.FailExpected(Cat("one of ", absl::StrJoin(words, ", ")));
  return 0;
}

}  // namespace

void PlainSyntax::Read(Scanner& in, int64_t& value) { value = in.Integer(); }
void PlainSyntax::Read(Scanner& in, bool& value) { value = ReadChoice(in, {"false", "true"}) == 1; }
void PlainSyntax::Read(Scanner& in, std::string& value) { value = in.String(); }
void PlainSyntax::Read(Scanner& in, Dims& value) { value = in.IntegerList(); }

void PlainSyntax::Read(Scanner& in, double& value) {
  const std::string_view text = in.Run([](char c) { return IsNameCharacter(c) || c == '+'; });
  if (text.empty()) return in.FailExpected("a number");
  if (!absl::SimpleAtod(ToAbsl(text), &value) || std::isnan(value)) {
    in.Fail(in.RangeOf(text), Cat("expected a number, found '", text, "'"));
  }
}

void PlainSyntax::Read(Scanner& in, ShapeIndex& value) {
  in.List("{", "}", [&] { value.push_back(in.Integer()); });
}

void PlainSyntax::Write(int64_t value, std::string& out) { Append(out, value); }
void PlainSyntax::Write(bool value, std::string& out) { out += value ? "true" : "false"; }

void PlainSyntax::Write(double value, std::string& out) {
  std::array<char, 32> text = {};
  out.append(text.data(), std::to_chars(text.begin(), text.end(), value).ptr);
}

void PlainSyntax::Write(const std::string& value, std::string& out) {
  Append(out, "\"", absl::Utf8SafeCEscape(value), "\"");
}

void PlainSyntax::Write(DimSpan value, std::string& out) {
  Append(out, "{", absl::StrJoin(value, ","), "}");
}

template <typename Enum>
void EnumSyntax<Enum>::Read(Scanner& in, Enum& value) {
  value = static_cast<Enum>(ReadChoice(in, kWords<Enum>));
}

template <typename Enum>
void EnumSyntax<Enum>::Write(Enum value, std::string& out) {
  out += kWords<Enum>[static_cast<size_t>(value)];
}

template struct EnumSyntax<Comparison>;
template struct EnumSyntax<FftType>;
template struct EnumSyntax<FusionKind>;
template struct EnumSyntax<MatrixTranspose>;
template struct EnumSyntax<Precision>;
template struct EnumSyntax<RngAlgorithm>;
template struct EnumSyntax<RngDistribution>;

void OrderSyntax::Read(Scanner& in, bool& total_order) {
  total_order =
      ReadChoice(in, {"TOTALORDER", "TOTAL", "PARTIAL", "FLOAT", "SIGNED", "UNSIGNED"}) < 2;
}

void OrderSyntax::Write(bool total_order, std::string& out) {
  out += total_order ? "TOTALORDER" : "FLOAT";
}

void OneDimensionSyntax::Read(Scanner& in, int64_t& dimension) {
  in.Expect("{");
  dimension = in.Integer();
  in.Expect("}");
}

void OneDimensionSyntax::Write(int64_t dimension, std::string& out) {
  Append(out, "{", dimension, "}");
}

void BandSyntax::Read(Scanner& in, Band& band) {
  in.Expect("[");
  if (in.AtInteger()) band.lowest = in.Integer();
  in.Expect(":");
  if (in.AtInteger()) band.highest = in.Integer();
  in.Expect("]");
}

void BandSyntax::Write(const Band& band, std::string& out) {
  Append(out, "[", band.lowest ? Cat(*band.lowest) : "", ":",
         band.highest ? Cat(*band.highest) : "", "]");
}

void SliceSyntax::Read(Scanner& in, SliceAttrs& slice) {
  in.List("{", "}", [&] {
    in.Expect("[");
    slice.starts.push_back(in.Integer());
    in.Expect(":");
    slice.limits.push_back(in.Integer());
    slice.strides.push_back(in.Accept(":") ? in.Integer() : 1);
    in.Expect("]");
  });
}

void SliceSyntax::Write(const SliceAttrs& slice, std::string& out) {
  const bool strided = std::ranges::any_of(slice.strides, [](int64_t it) { return it != 1; });
  out += '{';
  for (size_t i = 0; i < slice.starts.size(); ++i) {
    Append(out, i > 0 ? ", [" : "[", slice.starts[i], ":", slice.limits[i]);
    if (strided) Append(out, ":", slice.strides[i]);
    out += ']';
  }
  out += '}';
}

void PaddingSyntax::Read(Scanner& in, PadAttrs& padding) {
  if (!in.AtInteger()) return;  // Of a scalar.
  do {
    padding.low.push_back(in.Integer());
    in.Expect("_");
    padding.high.push_back(in.Integer());
    padding.interior.push_back(in.AcceptAdjacent('_') ? in.Integer() : 0);
  } while (in.AcceptAdjacent('x'));
}

void PaddingSyntax::Write(const PadAttrs& padding, std::string& out) {
  const bool dilated = std::ranges::any_of(padding.interior, [](int64_t it) { return it != 0; });
  for (size_t i = 0; i < padding.low.size(); ++i) {
    Append(out, i > 0 ? "x" : "", padding.low[i], "_", padding.high[i]);
    if (dilated) Append(out, "_", padding.interior[i]);
  }
}

void AliasSyntax::Read(Scanner& in, std::vector<OutputAlias>& aliases) {
  in.List("{", "}", [&] {
    OutputAlias& alias = aliases.emplace_back();
    PlainSyntax::Read(in, alias.output);
    in.Expect(":");
    in.Expect("(");
    alias.operand = in.Integer();
    in.Expect(",");
    PlainSyntax::Read(in, alias.operand_index);
    in.Expect(")");
  });
}

void AliasSyntax::Write(const std::vector<OutputAlias>& aliases, std::string& out) {
  out += '{';
  for (const OutputAlias& alias : aliases) {
    Append(out, &alias == aliases.data() ? "{" : ", {", absl::StrJoin(alias.output, ","), "}: (",
           alias.operand, ", {", absl::StrJoin(alias.operand_index, ","), "})");
  }
  out += '}';
}

void ReadPrecisions(Scanner& in, Precision& lhs, Precision& rhs) {
  in.Expect("{");
  EnumSyntax<Precision>::Read(in, lhs);
  in.Expect(",");
  EnumSyntax<Precision>::Read(in, rhs);
  in.Expect("}");
}

void WritePrecisions(Precision lhs, Precision rhs, std::string& out) {
  out += '{';
  EnumSyntax<Precision>::Write(lhs, out);
  out += ',';
  EnumSyntax<Precision>::Write(rhs, out);
  out += '}';
}

}  // namespace ferry
