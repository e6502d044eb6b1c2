#pragma once

#include <string_view>
#include <typeinfo>

#include "absl/status/statusor.h"
#include "ferry/support/strings.h"

namespace ferry {

// A platform's own final type for an event or kernel that a caller has handed in.
template <typename Own, typename Base>
absl::StatusOr<Own*> Downcast(Base& object, std::string_view what) {
  if (typeid(object) == typeid(Own)) return static_cast<Own*>(&object);
  return absl::InvalidArgumentError(Cat("the ", what, " belongs to another platform"));
}

}  // namespace ferry
