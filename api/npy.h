// NumPy's .npy format, in which an .npz archive holds each of its arrays.
#pragma once

#include <cstddef>
#include <cstdint>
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

// What precedes the bytes of a row-major array of `shape`.
std::string NpyHeader(const Shape& shape);

}  // namespace ferry
