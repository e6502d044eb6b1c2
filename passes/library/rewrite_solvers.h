#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"

namespace ferry {

// Custom calls that factor a batch of matrices in place. They give (factors, s32 status of each),
// leave the other triangle undefined, and report failure by a status other than zero.
inline constexpr std::string_view kCholeskyLower = "CholeskyLower";
inline constexpr std::string_view kCholeskyUpper = "CholeskyUpper";

// Brings triangular solves and Cholesky factorisations to what libraries offer: narrow floats go
// through f32, and a cholesky becomes one of the calls above and the selects that tidy its result.
absl::StatusOr<bool> RewriteSolvers(Module& module);

}  // namespace ferry
