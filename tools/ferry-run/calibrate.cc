#include "ferry/tools/ferry-run/calibrate.h"

#include <filesystem>
#include <iostream>

#include "ferry/api/calibration/calibration.h"
#include "ferry/api/machine/this_machine.h"
#include "ferry/support/files.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"
#include "ferry/tools/progress_line.h"

namespace ferry {

absl::Status CalibrateAndSave(const RunSettings& settings, const std::string& path) {
  if (path.empty() && settings.device.simulated_link_rate) {
    return absl::InvalidArgumentError(
        "a simulated link is not this computer's; give --calibrate=FILE");
  }
  FERRY_ASSIGN_OR_RETURN(const std::shared_ptr<Executor> executor, OpenExecutor(settings));
  const std::string usual = CalibrationPath(executor->device().description());
  if (path.empty() && usual.empty()) {
    return absl::FailedPreconditionError(
        "neither HOME nor XDG_CONFIG_HOME is set; give --calibrate=FILE");
  }
  std::optional<ProgressLine> line(settings.options.progress);
  FERRY_ASSIGN_OR_RETURN(const MachineDescription machine,
                         Calibrate(executor, *settings.options.progress));
  line.reset();
  ShowWarnings(executor->device());
  if (!path.empty()) return WriteFile(path, ToJson(machine));
  FERRY_RETURN_IF_ERROR(WriteFile("-", ToJson(machine)));
  std::error_code error;
  std::filesystem::create_directories(std::filesystem::path(usual).parent_path(), error);
  if (error)
    return absl::FailedPreconditionError(Cat("cannot write '", usual, "': ", error.message()));
  FERRY_RETURN_IF_ERROR(WriteFile(usual, ToJson(machine)));
  std::cerr << "ferry-run: plans will use " << usual << " from now on\n";
  return absl::OkStatus();
}

}  // namespace ferry
