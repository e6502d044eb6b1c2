// Attention on the CPU: tiles of scores that stay in a core's cache, with OpenBLAS for the
// products.
#pragma once

#include "ferry/runtime/library/attention_library.h"

namespace ferry {

absl::StatusOr<AttentionLibrary*> HostAttentionLibrary(Device& device);
int64_t HostAttentionScratchBytes(const AttentionDescriptor& attention);

}  // namespace ferry
