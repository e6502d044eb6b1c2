// Gloo over TCP, for the host and simt platforms. This folder is a library of its own, which is
// loaded only for them: Gloo brings an InfiniBand library along, which NCCL would take for the
// host's.
#pragma once

#include <memory>

#include "ferry/runtime/collectives/communicator.h"

// NOLINTNEXTLINE(readability-identifier-naming): found by this name.
extern "C" void ferry_connect_with_gloo(const ferry::Meeting& meeting,
                                        absl::StatusOr<std::unique_ptr<ferry::Communicator>>& made);
