// The memory spaces of a shape, leaf by leaf.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "ferry/ir/shape.h"

namespace ferry {

// Puts each leaf, by number, on the host or not. One in another kind of device memory stays there.
void SetSpaces(Shape& shape, absl::FunctionRef<bool(int64_t)> on_host);

// `to` is nested as `from` is.
void CopySpaces(const Shape& from, Shape& to);

}  // namespace ferry
