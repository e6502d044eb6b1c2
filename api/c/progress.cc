// The C interface for watching and cancelling long work.

#include "ferry/support/progress.h"

#include <cstdio>
#include <memory>

#include "ferry/api/c/conversions.h"

struct FerryProgress {
  std::shared_ptr<ferry::Progress> shared = std::make_shared<ferry::Progress>();
};

namespace ferry {
extern "C" {

FerryError* ferry_progress_create(FerryProgress** progress) {
  return Guard(progress, [&] {
    *progress = new FerryProgress;
    return absl::OkStatus();
  });
}

void ferry_progress_attach(const FerryProgress* progress) {
  Progress::OfThisThread() = progress != nullptr ? progress->shared : nullptr;
}

void ferry_progress_describe(const FerryProgress* progress, char* text, size_t size) {
  std::snprintf(text, size, "%s", progress->shared->Describe().c_str());
}

void ferry_progress_cancel(const FerryProgress* progress) { progress->shared->Cancel(); }
void ferry_progress_destroy(FerryProgress* progress) { delete progress; }

}  // extern "C"
}  // namespace ferry
