// What the files of the C interface share.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "ferry/api/ferry_c.h"
#include "ferry/ir/shape.h"
#include "ferry/support/out_of_memory.h"

struct FerryError {
  absl::StatusCode code;
  std::string message;
};

namespace ferry {

// The frame of each C function: runs `body` unless a pointer is missing, and gives its error.
template <typename Body>
FerryError* Guard(bool has_pointers, Body body) {
  const absl::Status status = has_pointers
                                  ? CatchingOutOfMemory(body)
                                  : absl::InvalidArgumentError("a pointer that is needed is null");
  return status.ok() ? nullptr : new FerryError{status.code(), std::string(status.message())};
}

// Spellings are string literals, and so end in a zero.
inline const char* CString(std::string_view spelling) { return spelling.data(); }

constexpr FerrySpace SpaceToC(MemorySpace space) { return static_cast<FerrySpace>(space); }
static_assert(SpaceToC(MemorySpace::kHost) == FERRY_SPACE_HOST &&
              SpaceToC(kSpaces.back()) == FERRY_SPACE_DISK);

inline FerryShape ShapeToC(const Shape& shape) {
  return {CString(Spelling(shape.type())), shape.dims().size(), shape.dims().data(),
          SpaceToC(shape.space())};
}

}  // namespace ferry
