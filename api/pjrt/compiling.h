// From what JAX hands over to a loaded executable, and back.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "ferry/api/pjrt/objects.h"

namespace ferry::pjrt {

using CompiledPtr = std::shared_ptr<const Compiled>;

absl::StatusOr<CompiledPtr> Compile(PJRT_Client& client, std::string_view stablehlo,
                                    std::string_view compile_options);

absl::StatusOr<std::string> Save(const Compiled& compiled);
absl::StatusOr<CompiledPtr> Load(PJRT_Client& client, std::string_view bytes);

}  // namespace ferry::pjrt
