#pragma once

#include <map>

namespace ferry {

// When one direction of the link is taken. A new transfer fills the gaps that the others leave.
class LinkCalendar {
 public:
  // When a transfer of that length would be over, if it may begin at `from`.
  double Finish(double from, double seconds) const;
  void Book(double from, double seconds);

 private:
  std::map<double, double> busy_;  // Disjoint intervals, as end to beginning.
};

}  // namespace ferry
