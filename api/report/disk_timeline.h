// The disk's part in a report's timeline.
#pragma once

#include "ferry/api/report/report.h"
#include "ferry/api/search/disk_prediction.h"

namespace ferry {

// Puts the spans and samples of a module's report at the times that they have with the disk, and
// adds the disk's own. `with` is the prediction for `program`.
void RetimeForDisk(const Prediction& without, const DiskPrediction& with, const Program& program,
                   Report& report);

}  // namespace ferry
