// Linked into libferry in place of the two symbols that would tie it to glibc 2.36 and to the
// libstdc++ of GCC 12. `./dev package` checks that no other does.

#include <stdint.h>
#include <stdlib.h>
#include <sys/random.h>

#define HIDDEN __attribute__((visibility("hidden")))

// LLVM names its temporary files with it.
HIDDEN uint32_t arc4random(void) {
  uint32_t number = 0;
  if (getentropy(&number, sizeof(number)) != 0) abort();  // As glibc's does.
  return number;
}

// std::condition_variable::wait. Its newer version only lets a cancelled thread unwind.
void OlderWait(void* self, void* lock);
__asm__(
    ".symver OlderWait, _ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE@GLIBCXX_3.4.11");

HIDDEN void Wait(void* self, void* lock) __asm__(
    "__wrap__ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE");
void Wait(void* self, void* lock) { OlderWait(self, lock); }
