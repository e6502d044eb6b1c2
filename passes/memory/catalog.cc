#include "ferry/passes/memory/insert_copies.h"
#include "ferry/passes/memory/schedule.h"
#include "ferry/passes/pass.h"

namespace ferry {

std::vector<Pass> MemoryPasses() {
  return {
      {"schedule", "Order each computation for little device memory", ScheduleForPlan},
      {"insert-copies", "Add the copies that updates in place and results need", InsertCopies},
  };
}

}  // namespace ferry
