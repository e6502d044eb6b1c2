// Whether two runs of a module agree.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/types/span.h"
#include "ferry/ir/literal.h"

namespace ferry {

// Floats need NaNs and infinities in the same places, and elsewhere
// |got - want| <= absolute + relative * |want|. Integers must be equal.
struct Tolerance {
  // By default 1e-13 for f64, 1e-5 for f32, 4e-3 for f16, 3e-2 for bf16, and else the epsilon.
  std::optional<double> relative;
  // By default `relative` times the median nonzero magnitude of the array, and at most `relative`.
  std::optional<double> absolute;
};

// Which element of `got` first differs from `want`, and how many do; nothing if they agree.
std::optional<std::string> FindDifference(absl::Span<const Literal> got,
                                          absl::Span<const Literal> want,
                                          const Tolerance& tolerance = {});

// With enough digits to tell it from its neighbours.
std::string FormatElement(const Literal& array, int64_t position);

}  // namespace ferry
