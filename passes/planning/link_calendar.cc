#include "ferry/passes/planning/link_calendar.h"

#include <algorithm>

namespace ferry {

double LinkCalendar::Finish(double from, double seconds) const {
  for (auto next = busy_.upper_bound(from); next != busy_.end(); ++next) {
    const double gap = std::max(0.0, next->second - from);
    if (gap >= seconds) break;
    seconds -= gap;
    from = next->first;
  }
  return from + seconds;
}

void LinkCalendar::Book(double from, double seconds) {
  double end = Finish(from, seconds);
  for (auto next = busy_.lower_bound(from); next != busy_.end() && next->second <= end;) {
    from = std::min(from, next->second);
    end = std::max(end, next->first);
    next = busy_.erase(next);
  }
  busy_[end] = from;
}

}  // namespace ferry
