#pragma once

#include "ferry/passes/pass_manager.h"

namespace ferry {

// From a front end's module to a scheduled one that is ready to be lowered to thunks.
Pipeline DefaultPipeline();

}  // namespace ferry
