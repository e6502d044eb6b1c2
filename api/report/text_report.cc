#include <string_view>

#include "absl/strings/str_format.h"
#include "ferry/api/report/report.h"
#include "ferry/support/byte_size.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

std::string Milliseconds(double milliseconds) { return absl::StrFormat("%.3f ms", milliseconds); }

std::string DescribeSpace(std::string_view name, int64_t peak, const Report::Space& space) {
  std::string text = Cat("\n", name, " memory: ", FormatByteSize(peak), " at the peak");
  if (space.limit) Append(text, ", of a limit of ", FormatByteSize(*space.limit));
  Append(text, "\n", ListBuffers(space.peak_buffers));
  for (const PeakBuffer& buffer : space.peak_buffers) peak -= buffer.bytes;
  if (peak > 0) {
    absl::StrAppendFormat(&text, "%12s  of scratch memory and gaps\n", FormatByteSize(peak));
  }
  return text;
}

std::string DescribeGroups(std::string_view title, const std::vector<Report::Group>& groups) {
  std::string text = Cat("\n", title, groups.empty() ? ": none\n" : ":\n");
  for (const Report::Group& group : groups) {
    absl::StrAppendFormat(&text, "%12s  %11s  %5d x %s\n", Milliseconds(1e3 * group.seconds),
                          FormatByteSize(group.bytes), group.count, group.description);
    if (!group.reason.empty()) absl::StrAppendFormat(&text, "%35sbecause %s\n", "", group.reason);
  }
  return text;
}

}  // namespace

std::string ToText(const Report& report) {
  const PlanSummary& summary = report.summary;
  return Cat(report.name, " for ", summary.target, "\n",
             Cat("\nPredicted time: ", Milliseconds(summary.predicted_ms), ", of which ",
                 Milliseconds(summary.predicted_compute_ms), " computing, ",
                 Milliseconds(summary.predicted_exposed_transfer_ms), " waiting for transfers and ",
                 Milliseconds(summary.predicted_exposed_host_compute_ms), " for host compute\n"),
             Cat("Transfers: ", FormatByteSize(summary.h2d_bytes), " to the device, ",
                 FormatByteSize(summary.d2h_bytes), " to the host\n"),
             DescribeSpace("Device", summary.device_peak_bytes, report.device),
             DescribeSpace("Host", summary.host_peak_bytes, report.host),
             DescribeGroups("Offloaded", report.offloaded),
             DescribeGroups("Recomputed", report.recomputed),
             DescribeGroups("Transfers that are not hidden", report.exposed));
}

}  // namespace ferry
