// A stand-in for ROCm 7's libamdhip64, like idle_driver.c. An error stays until it is taken, and a
// launch reports it, as AMD's libraries do.

#include <stdio.h>
#include <stdlib.h>

static _Thread_local int last_error;

// NOLINTBEGIN(readability-identifier-naming): the driver's names.
const char* hipGetErrorName(void) { return "hipErrorIdle"; }
const char* hipGetErrorString(void) { return "hipErrorIdle"; }

int hipGetLastError(void) {
  const int error = last_error;
  last_error = 0;
  return error;
}

int hipGetDeviceCount(int* count) {
  *count = 1;
  return 0;
}

int hipGetDeviceProperties(char* properties) {
  enum { kComputeUnits = 336, kArchitecture = 396 };
  properties[kComputeUnits] = 96;
  return snprintf(properties + kArchitecture, 256, "%s:sramecc+:xnack-", getenv("IDLE_NAME")) < 0;
}

int hipMemGetInfo(size_t* free_bytes, size_t* total_bytes) {
  *free_bytes = *total_bytes = 1 << 30;
  return 0;
}

int hipMalloc(void** data, size_t bytes) {
  *data = malloc(bytes);
  return 0;
}

// Ferry asks this of any memory that it copies from, and expects a no.
int hipHostGetDevicePointer(void) {
  fputs("idle: an expected error\n", stderr);
  return last_error = 1;
}

int hipModuleLaunchKernel(void) { return last_error; }
// NOLINTEND(readability-identifier-naming)
