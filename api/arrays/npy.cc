#include "ferry/api/arrays/npy.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "ferry/ir/interpreter/operations.h"
#include "ferry/support/math.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kVersionBytes = 2;
constexpr size_t kMaxDictionaryBytes = 65535;
constexpr int64_t kAlignment = 64;

std::string ItemOf(ElementType type) {
  constexpr std::string_view kKinds = "biufcV";  // By TypeKind.
  const bool raw =
      type == ElementType::kBF16 || IsPacked(type) || (IsFloat(type) && ByteWidth(type) == 1);
  return Cat(raw ? "V" : kKinds.substr(static_cast<size_t>(InfoOf(type).kind), 1), ByteWidth(type));
}

// An item of up to three characters is NumPy's, even if HLO spells a type so: "u8" has 64 bits.
bool Holds(std::string_view item, ElementType type) {
  // ml_dtypes files f8e5m2 alone under NumPy's floats.
  return item == ItemOf(type) || (item == Spelling(type) && item.size() > 3) ||
         (item == "f1" && type == ElementType::kF8E5M2);
}

// Unset for raw items, and for what HLO lacks.
std::optional<ElementType> TypeOf(const StoredArray& stored) {
  for (int i = 0; i < static_cast<int>(ElementType::kToken); ++i) {
    const auto type = static_cast<ElementType>(i);
    if (ItemOf(type) == stored.item && stored.item[0] != 'V') return type;
  }
  return stored.item.size() > 3 ? ParseElementType(stored.item) : std::nullopt;
}

// What follows `key` in the text of a Python dictionary, or nothing.
std::string_view After(std::string_view dictionary, std::string_view key) {
  const size_t at = dictionary.find(key);
  if (at == std::string_view::npos) return {};
  return dictionary.substr(
      std::min(dictionary.find_first_not_of("'\"", at + key.size()), dictionary.size()));
}

// The value at the start of `text`, between one of `open` and one of `close`.
std::optional<std::string_view> Enclosed(std::string_view text, std::string_view open,
                                         std::string_view close) {
  const size_t begin = text.find_first_not_of(": ");
  if (begin == std::string_view::npos || open.find(text[begin]) == std::string_view::npos) {
    return std::nullopt;
  }
  const size_t end = text.find_first_of(close, begin + 1);
  if (end == std::string_view::npos) return std::nullopt;
  return text.substr(begin + 1, end - begin - 1);
}

std::optional<StoredArray> ParseDictionary(std::string_view text) {
  auto item = Enclosed(After(text, "descr"), "'\"", "'\"");
  const auto sizes = Enclosed(After(text, "shape"), "(", ")");
  // True or False, less the letter that opens it.
  const auto order = Enclosed(After(text, "fortran_order"), "TF", ",} ");
  if (!item || !sizes || (order != "rue" && order != "alse")) return std::nullopt;
  StoredArray header = {.big_endian = item->starts_with('>'), .fortran_order = order == "rue"};
  header.item = item->substr(std::min(item->find_first_not_of("<>|="), item->size()));
  for (const absl::string_view size : absl::StrSplit(ToAbsl(*sizes), ',', absl::SkipWhitespace())) {
    if (!absl::SimpleAtoi(size, &header.dims.emplace_back())) return std::nullopt;
  }
  return header;
}

void ToNativeElements(Literal& array, bool big_endian) {
  const absl::Span<std::byte> bytes = array.mutable_bytes();
  const ElementType type = array.shape().type();
  if (big_endian) {
    const int width = ByteWidth(RealTypeOf(type));
    for (auto* at = bytes.begin(); at != bytes.end(); at += width) std::reverse(at, at + width);
  }
  if (type == ElementType::kPred) {
    for (std::byte& byte : bytes) byte = std::min(byte, std::byte{1});
  }
  // ml_dtypes gives a 4-bit integer a byte, and ignores its high half.
  if (IsPacked(type)) {
    for (std::byte& byte : bytes) byte &= std::byte{0xF};
  }
}

// Floats are rounded, but nothing else may change.
absl::StatusOr<Literal> ConvertScalar(const Literal& scalar, ElementType type) {
  Literal converted = interpreter::Convert(scalar, type);
  const double before = scalar.GetDouble(0);
  const double after = converted.GetComplex(0).real();
  const bool is_kept = IsFloat(type) || IsComplex(type)
                           ? std::isfinite(after) == std::isfinite(before)
                           : after == before;
  if (is_kept) return converted;
  return absl::InvalidArgumentError(Cat("is ", before, ", which ", Spelling(type), " cannot hold"));
}

}  // namespace

std::string Describe(const StoredArray& stored) {
  const std::optional<ElementType> type = TypeOf(stored);
  return Cat(type ? Cat(Spelling(*type)) : Cat("'", absl::CHexEscape(stored.item), "'"), "[",
             absl::StrJoin(stored.dims, ","), "]");
}

bool CanReadAs(const StoredArray& stored, const Shape& expected) {
  if (stored.dims != expected.dims()) return false;
  const std::optional<ElementType> type = TypeOf(stored);
  return Holds(stored.item, expected.type()) || (stored.dims.empty() && type && !IsComplex(*type));
}

bool NeedsNoConversion(const StoredArray& stored, const Shape& expected) {
  return stored.dims == expected.dims() && Holds(stored.item, expected.type()) &&
         !stored.big_endian && !stored.fortran_order && !IsPacked(expected.type()) &&
         expected.type() != ElementType::kPred;
}

std::optional<Shape> ShapeOf(const StoredArray& stored) {
  const std::optional<ElementType> type = TypeOf(stored);
  if (!type) return std::nullopt;
  int64_t bytes = ByteWidth(*type);
  for (const int64_t dim : stored.dims) {
    if (dim < 0 || __builtin_mul_overflow(bytes, dim, &bytes)) return std::nullopt;
  }
  return Shape(*type, stored.dims);
}

absl::StatusOr<StoredArray> ReadNpyHeader(ReadExactly read, uint64_t& remaining) {
  std::string text;
  const auto next = [&](size_t size) {
    if (size > remaining || size > kMaxDictionaryBytes) {
      return absl::InvalidArgumentError("has a damaged .npy header");
    }
    remaining -= size;
    text.resize(size);
    return read({reinterpret_cast<std::byte*>(text.data()), size});
  };
  FERRY_RETURN_IF_ERROR(next(kMagic.size() + kVersionBytes));
  if (!text.starts_with(kMagic)) return absl::InvalidArgumentError("is not an .npy file");
  FERRY_RETURN_IF_ERROR(next(text[kMagic.size()] == 1 ? 2 : 4));
  size_t length = 0;
  for (size_t i = text.size(); i-- > 0;) length = length << 8 | static_cast<uint8_t>(text[i]);
  FERRY_RETURN_IF_ERROR(next(length));
  if (std::optional<StoredArray> header = ParseDictionary(text)) return *header;
  return absl::InvalidArgumentError("has an .npy header that does not describe a plain array");
}

absl::StatusOr<Literal> ReadNpy(ReadExactly read, uint64_t file_size, const Shape& expected) {
  FERRY_ASSIGN_OR_RETURN(const StoredArray stored, ReadNpyHeader(read, file_size));
  return ReadStored(stored, read, file_size, expected);
}

absl::StatusOr<Literal> ReadStored(const StoredArray& stored, ReadExactly read, uint64_t size,
                                   const Shape& expected) {
  if (!CanReadAs(stored, expected)) {
    return absl::InvalidArgumentError(
        Cat("is ", Describe(stored), ", expected ", expected.ToStringWithoutLayout()));
  }
  if (!Holds(stored.item, expected.type())) {
    FERRY_ASSIGN_OR_RETURN(const Literal scalar,
                           ReadStored(stored, read, size, Shape::Scalar(*TypeOf(stored))));
    return ConvertScalar(scalar, expected.type());
  }
  const int64_t data_bytes = expected.element_count() * ByteWidth(expected.type());
  if (size != data_bytes) {
    return absl::InvalidArgumentError(Cat("has ", size, " bytes of data, expected ", data_bytes));
  }
  Dims order = Sequence(expected.rank());
  if (stored.fortran_order) std::ranges::reverse(order);
  Literal array(Shape(expected.type(), Permute(expected.dims(), order)));
  FERRY_RETURN_IF_ERROR(read(array.mutable_bytes()));
  ToNativeElements(array, stored.big_endian);
  return interpreter::Transpose(array, order);
}

std::string NpyHeader(const Shape& shape) {
  std::string dictionary =
      Cat("{'descr': '", ByteWidth(shape.type()) == 1 ? "|" : "<", ItemOf(shape.type()),
          "', 'fortran_order': False, 'shape': (", absl::StrJoin(shape.dims(), ", "),
          shape.rank() == 1 ? "," : "", "), }");
  const int64_t prefix = std::ssize(kMagic) + kVersionBytes + 2;
  dictionary.resize(RoundUp(prefix + std::ssize(dictionary) + 1, kAlignment) - prefix, ' ');
  dictionary.back() = '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(dictionary.size()),
                                          static_cast<char>(dictionary.size() >> 8)};
  return Cat(kMagic, version_and_length, dictionary);
}

}  // namespace ferry
