// NumPy's .npy format, in which an .npz archive holds each of its arrays.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ferry/ir/literal.h"

namespace ferry {

// Fills its argument with the next bytes of a stream, or fails.
using ReadExactly = absl::FunctionRef<absl::Status(absl::Span<std::byte>)>;

// Reads a file of `file_size` bytes, in either order of dimensions and of bytes. It must hold an
// array of shape `expected`; types that NumPy lacks are raw items of their width.
absl::StatusOr<Literal> ReadNpy(ReadExactly read, uint64_t file_size, const Shape& expected);

// An array as a file holds it. Its type is NumPy's kind and width, such as "f4" or "V2", or HLO's
// name for a type that NumPy lacks.
struct StoredArray {
  std::string item;
  Dims dims;
  bool big_endian = false;
  bool fortran_order = false;
};

// The two halves of ReadNpy. The first reduces `remaining` by the header's size.
absl::StatusOr<StoredArray> ReadNpyHeader(ReadExactly read, uint64_t& remaining);
absl::StatusOr<Literal> ReadStored(const StoredArray& stored, ReadExactly read, uint64_t size,
                                   const Shape& expected);

// A scalar may be of any real type: Python's numbers are saved with 64 bits.
bool CanReadAs(const StoredArray& stored, const Shape& expected);
// Whether its bytes are those of a buffer of that shape.
bool NeedsNoConversion(const StoredArray& stored, const Shape& expected);
// Its shape, if HLO has its type.
std::optional<Shape> ShapeOf(const StoredArray& stored);
std::string Describe(const StoredArray& stored);  // In HLO's words where it has them.

// What precedes the bytes of a row-major array of `shape`.
std::string NpyHeader(const Shape& shape);

}  // namespace ferry
