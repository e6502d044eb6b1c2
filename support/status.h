// Error propagation. Bad input is a status; FERRY_CHECK is for Ferry's own bugs.
#pragma once

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace ferry::internal {
[[noreturn]] void CheckFailed(const char* condition, const char* file, int line);
}  // namespace ferry::internal

#define FERRY_CHECK(condition) \
  ((condition) ? void() : ::ferry::internal::CheckFailed(#condition, __FILE__, __LINE__))

#define FERRY_RETURN_IF_ERROR(...)                                                            \
  do {                                                                                        \
    if (::absl::Status ferry_status = (__VA_ARGS__); !ferry_status.ok()) return ferry_status; \
  } while (false)

#define FERRY_CONCAT_INNER(a, b) a##b
#define FERRY_CONCAT(a, b) FERRY_CONCAT_INNER(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define FERRY_ASSIGN_OR_RETURN_INNER(result, target, ...) \
  auto result = (__VA_ARGS__);                            \
  if (!result.ok()) return std::move(result).status();    \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define FERRY_ASSIGN_OR_RETURN(target, ...) \
  FERRY_ASSIGN_OR_RETURN_INNER(FERRY_CONCAT(ferry_result_, __LINE__), target, __VA_ARGS__)
