// The timeline on a report's page.
#pragma once

#include <string>

#include "ferry/api/report/numbering.h"
#include "ferry/api/report/report.h"

namespace ferry {

// Memory and each lane's work over time, as part of a page, with its own style and script.
std::string ChartHtml(const Report& report, const Numbering& numbering);

}  // namespace ferry
