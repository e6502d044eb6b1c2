// A stand-in for libcuda.so.1 with one GPU that runs nothing, for what Ferry decides around a run.
// Variables named IDLE_* say what it claims. Entry points that are not here return success.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int Setting(const char* name, int otherwise) {
  const char* value = getenv(name);
  return value != NULL ? (int)strtol(value, NULL, 10) : otherwise;
}

static _Thread_local void* current_context;
static int primary_context;

// NOLINTBEGIN(readability-identifier-naming): the driver's names.
int cuInit(void) { return Setting("IDLE_INIT", 0); }

int cuGetErrorName(int error, const char** name) {
  *name = error == 803 ? "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH" : "CUDA_ERROR_OTHER";
  return 0;
}

int cuDriverGetVersion(int* version) {
  *version = Setting("IDLE_VERSION", 13000);
  return 0;
}

int cuDeviceGetCount(int* count) {
  *count = 1;
  return 0;
}

int cuDeviceGetName(char* name, int capacity) {
  const char* given = getenv("IDLE_NAME");
  return snprintf(name, capacity, "%s", given != NULL ? given : "Idle") < 0;
}

int cuDeviceGetAttribute(int* value, int attribute) {
  const int capability = Setting("IDLE_CAPABILITY", 90);
  const int values[] = {[16] = Setting("IDLE_CORES", 132), [75] = capability / 10, capability % 10};
  *value = attribute <= 76 ? values[attribute] : 0;
  return 0;
}

int cuDevicePrimaryCtxRetain(void** context) {
  *context = &primary_context;
  return 0;
}

int cuCtxGetCurrent(void** context) {
  *context = current_context;
  return 0;
}

int cuCtxSetCurrent(void* context) {
  current_context = context;
  return 0;
}

int cuCtxSynchronize(void) { return fputs("idle: all work awaited\n", stderr) < 0; }

int cuMemGetInfo_v2(size_t* free_bytes, size_t* total_bytes) {
  *free_bytes = (size_t)Setting("IDLE_FREE_MIB", 1) << 20;
  *total_bytes = *free_bytes + (1 << 30);
  return 0;
}

int cuMemAlloc_v2(void** data, size_t bytes) {
  *data = malloc(bytes);
  return current_context != &primary_context;
}

int cuMemHostAlloc(void** data, size_t bytes) { return cuMemAlloc_v2(data, bytes); }

// Like the real one, it refuses a PTX that is newer than itself.
int cuModuleLoadDataEx(void** module, const char* ptx) {
  const int version = Setting("IDLE_VERSION", 13000);
  const char* newest = version >= 12090 ? "9.9" : version >= 12080 ? "8.7" : "8.0";
  const char* stated = strstr(ptx, ".version ");
  *module = NULL;
  return stated != NULL && strncmp(stated + strlen(".version "), newest, 3) > 0 ? 222 : 0;
}
// NOLINTEND(readability-identifier-naming)
