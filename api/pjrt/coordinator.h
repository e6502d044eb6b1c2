// How the processes of a JAX job exchange messages while they start and run.
#pragma once

#include <memory>
#include <string>

#include "ferry/runtime/collectives/key_value_store.h"
#include "pjrt_c_api.h"

namespace ferry::pjrt {

// The store that `jax.distributed` keeps in process 0. Null if JAX gives none.
std::shared_ptr<KeyValueStore> CoordinatorStore(const PJRT_Client_Create_Args& args);

// The first key that each process sets. The store asks for that of process 0 to see whether that
// process still answers.
std::string IntroductionKey(int process);

}  // namespace ferry::pjrt
