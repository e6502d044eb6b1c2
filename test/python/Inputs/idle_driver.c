// A stand-in for libcuda.so.1 with one GPU that runs nothing, for what Ferry decides before a run.
// The build gives its MAJOR compute capability. Entry points that are not here return success.

#include <stdlib.h>

// NOLINTBEGIN(readability-identifier-naming): the driver's names.
int cuDeviceGetCount(int* count) {
  *count = 1;
  return 0;
}

int cuDeviceGetAttribute(int* value, int attribute) {
  const int capability_major = 75;
  *value = attribute == capability_major ? MAJOR : 0;
  return 0;
}

int cuMemGetInfo_v2(size_t* free_bytes, size_t* total_bytes) {
  *free_bytes = 1 << 20;
  *total_bytes = 1 << 30;
  return 0;
}

int cuMemAlloc_v2(void** data, size_t bytes) {
  *data = malloc(bytes);
  return 0;
}
// NOLINTEND(readability-identifier-naming)
