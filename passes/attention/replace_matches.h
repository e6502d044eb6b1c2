#pragma once

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "ferry/passes/attention/match_attention.h"

namespace ferry::attention {

// What has taken the place of an instruction that later matches may still name.
using Replacements = absl::flat_hash_map<const Instruction*, Instruction*>;

// Has the match's results come from attention operations. If that fails it says why, and the module
// means what it did. Either way it leaves work for dce.
absl::Status ReplaceMatch(Match match, const ValueLinks& links, Replacements& replacements);

}  // namespace ferry::attention
