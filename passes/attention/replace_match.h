// The second half of fuse-attention: builds the operations for what match_attention.h has found.
#pragma once

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "ferry/passes/attention/match_attention.h"

namespace ferry::attention {

// What has taken the place of an instruction that later matches may still name.
using Replacements = absl::flat_hash_map<const Instruction*, Instruction*>;

// Replaces the match's results by those of an attention and its gradient. On failure it says why,
// and the module computes what it did before. Either way it leaves dead instructions for dce.
absl::Status ReplaceMatch(Match match, const ValueLinks& links, Replacements& replacements);

}  // namespace ferry::attention
