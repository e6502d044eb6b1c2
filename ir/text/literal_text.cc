#include "ferry/ir/text/literal_text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <optional>

#include "ferry/ir/integer_ops.h"
#include "ferry/ir/text/foreign_formats.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

// An array without elements is written as `{}` once its nested braces would outnumber this.
constexpr int64_t kMaxEmptyBraces = 1024;

// The same bytes as a vector of real numbers: two for each complex one.
Shape AsRealVector(const Shape& shape) {
  return Shape(RealTypeOf(shape.type()),
               {shape.element_count() * (IsComplex(shape.type()) ? 2 : 1)});
}

template <typename Number, typename... Format>
std::optional<Number> FromChars(std::string_view text, Format... format) {
  Number value{};
  const auto [end, error] =
      std::from_chars(text.data(), text.data() + text.size(), value, format...);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

template <typename Number, typename... Format>
std::string ToChars(Number value, Format... format) {
  std::array<char, 32> text;
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value, format...).ptr};
}

uint64_t MantissaMask(ElementType type) { return (uint64_t{1} << InfoOf(type).mantissa_bits) - 1; }

uint64_t QuietNan(ElementType type) {
  return EncodeFloat(type, std::numeric_limits<double>::quiet_NaN());
}

std::optional<uint64_t> ParseIntegerBits(ElementType type, std::string_view text) {
  if (type == ElementType::kPred && (text == "true" || text == "false")) return text == "true";
  if (type == ElementType::kU64) return FromChars<uint64_t>(text);
  const auto value = FromChars<int64_t>(text);
  if (!value || WrapTo(type, *value) != *value) return std::nullopt;
  return *value;
}

std::optional<uint64_t> ParseFloatBits(ElementType type, std::string_view text) {
  // Going through double would round twice.
  if (const auto single = type == ElementType::kF32 ? FromChars<float>(text) : std::nullopt;
      single && std::isfinite(*single)) {
    return EncodeFloat(type, *single);
  }
  const auto value = FromChars<double>(text);
  if (!value) return std::nullopt;
  // Some versions of from_chars drop the sign of a NaN.
  const uint64_t bits = EncodeFloat(type, std::copysign(*value, text.starts_with('-') ? -1 : 1));
  if (std::isfinite(*value) && !std::isfinite(DecodeFloat(type, bits))) return std::nullopt;
  return bits;
}

// Replaces the mantissa of `nan` with the one that is given as in `nan(0x1f)`.
std::optional<uint64_t> ReadPayload(Scanner& in, ElementType type, uint64_t nan) {
  in.Expect("0x");
  const auto payload = FromChars<uint64_t>(in.Word("hexadecimal digits"), 16);
  in.Expect(")");
  if (!payload || *payload > MantissaMask(type)) return std::nullopt;
  const uint64_t bits = (nan & ~MantissaMask(type)) | *payload;
  return std::isnan(DecodeFloat(type, bits)) ? std::optional(bits) : std::nullopt;
}

uint64_t ReadNumber(Scanner& in, ElementType type) {
  const int64_t start = in.NextOffset();
  const std::string_view text = in.Run([](char c) { return IsNameCharacter(c) || c == '+'; });
  if (text.empty()) in.FailExpected(Cat("a value of type ", Spelling(type)));
  auto bits = IsFloat(type) ? ParseFloatBits(type, text) : ParseIntegerBits(type, text);
  if (bits && text.ends_with("nan") && in.AcceptAdjacent('(')) bits = ReadPayload(in, type, *bits);
  if (!bits) in.Fail(in.RangeFrom(start), Cat("this is not a value of type ", Spelling(type)));
  return bits.value_or(0);
}

class LiteralReader {
 public:
  LiteralReader(Scanner& in, const Shape& shape) : in_(in), shape_(shape) {}

  Literal Read() {
    ReadDimension(0);
    if (!in_.ok()) return {};
    Literal numbers(AsRealVector(shape_));
    for (int64_t i = 0; i < std::ssize(bits_); ++i) numbers.SetBits(i, bits_[i]);
    return numbers.Reinterpret(shape_);
  }

 private:
  void ReadElement() {
    const bool is_pair = IsComplex(shape_.type());
    if (is_pair) in_.Expect("(");
    bits_.push_back(ReadNumber(in_, RealTypeOf(shape_.type())));
    if (!is_pair) return;
    in_.Expect(",");
    bits_.push_back(ReadNumber(in_, RealTypeOf(shape_.type())));
    in_.Expect(")");
  }

  void ReadDimension(int64_t dimension) {
    if (dimension == shape_.rank()) {
      ReadElement();
      return;
    }
    const int64_t start = in_.NextOffset();
    int64_t count = 0;
    in_.List("{", "}", [&] {
      if (in_.PeekWord() == "...") in_.Fail(in_.RangeOf(in_.PeekWord()), ElidedConstantMessage());
      ReadDimension(dimension + 1);
      ++count;
    });
    if (count == shape_.dim(dimension) || (count == 0 && shape_.element_count() == 0)) return;
    in_.Fail(in_.RangeFrom(start),
             Cat("found ", count, " values in dimension ", dimension, " of ",
                 shape_.ToStringWithoutLayout(), ", expected ", shape_.dim(dimension)));
  }

  Scanner& in_;
  const Shape& shape_;
  std::vector<uint64_t> bits_;  // Grows with the text, whatever size the shape claims.
};

std::string NarrowFloatText(ElementType type, uint64_t bits) {
  const double value = DecodeFloat(type, bits);
  const std::string exact = ToChars(value);
  for (int digits = 1;; ++digits) {
    const std::string rounded = ToChars(value, std::chars_format::general, digits);
    if (ParseFloatBits(type, rounded) != bits) continue;
    const std::string shortest = ToChars(FromChars<double>(rounded).value_or(value));
    return shortest.size() < exact.size() ? shortest : exact;
  }
}

std::string FloatText(ElementType type, uint64_t bits) {
  const double value = DecodeFloat(type, bits);
  if (std::isnan(value)) {
    const char* name = std::signbit(value) ? "-nan" : "nan";
    const uint64_t payload = bits & MantissaMask(type);
    if (payload == (QuietNan(type) & MantissaMask(type))) return name;
    return Cat(name, "(0x", ToChars(payload, 16), ")");
  }
  if (type == ElementType::kF64) return ToChars(value);
  if (type == ElementType::kF32) return ToChars(static_cast<float>(value));
  return NarrowFloatText(type, bits);
}

std::string NumberText(const Literal& numbers, int64_t i) {
  const ElementType type = numbers.shape().type();
  if (IsFloat(type)) return FloatText(type, numbers.GetBits(i));
  if (type == ElementType::kPred) return numbers.GetBits(i) != 0 ? "true" : "false";
  return IsSigned(type) ? Cat(numbers.GetInteger(i)) : Cat(numbers.GetBits(i));
}

void WriteBlock(const Literal& numbers, bool in_pairs, DimSpan dims, int64_t& next,
                std::string& out) {
  if (dims.empty()) {
    if (in_pairs) Append(out, "(", NumberText(numbers, next++), ", ");
    Append(out, NumberText(numbers, next++), in_pairs ? ")" : "");
    return;
  }
  const bool is_row = dims.size() == 1 || dims[0] == 0;
  out += is_row ? "{" : "{ ";
  for (int64_t i = 0; i < dims[0]; ++i) {
    if (i > 0) out += ", ";
    WriteBlock(numbers, in_pairs, dims.subspan(1), next, out);
  }
  out += is_row ? "}" : " }";
}

}  // namespace

Literal ReadLiteral(Scanner& in, const Shape& shape) {
  if (!shape.is_token()) return LiteralReader(in, shape).Read();
  in.AcceptWord("token");
  return {};
}

void WriteLiteral(const Literal& literal, std::string& out) {
  const Shape& shape = literal.shape();
  const DimSpan dims = shape.dims();
  const DimSpan before_zero = dims.first(std::ranges::find(dims, 0) - dims.begin());
  if (shape.is_token()) {
    out += "token";
  } else if (shape.element_count() == 0 && Product(before_zero) > kMaxEmptyBraces) {
    out += "{}";
  } else {
    int64_t next = 0;
    WriteBlock(literal.Reinterpret(AsRealVector(shape)), IsComplex(shape.type()), dims, next, out);
  }
}

}  // namespace ferry
