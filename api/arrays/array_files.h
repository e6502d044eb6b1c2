// Arguments and results in files as users have them.
#pragma once

#include <string>

#include "absl/types/span.h"
#include "ferry/api/arrays/matching.h"

namespace ferry {

// The leaves of `values`, from all of the files together. One that ends in .npy is an array, whose
// key is the rest of its name; one that ends in .safetensors is that; any other is an .npz archive.
absl::StatusOr<MatchedArrays> ReadArrayFiles(absl::Span<const std::string> paths,
                                             InstructionSpan values);

}  // namespace ferry
