// Adds to running totals that stay in host memory, and are updated in place.

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "ferry/api/ferry_c.h"

static const char kHlo[] =
    "HloModule accumulate, input_output_alias={ {}: (0, {}, may-alias) },\n"
    "  entry_computation_layout={(f32[4]{0:S(5)}, f32[4]{0})->f32[4]{0:S(5)}}\n"
    "ENTRY main {\n"
    "  totals = f32[4] parameter(0)\n"
    "  x = f32[4] parameter(1)\n"
    "  fetched = f32[4] custom-call(totals), custom_call_target=\"MoveToDevice\"\n"
    "  sum = f32[4] add(fetched, x)\n"
    "  ROOT stored = f32[4] custom-call(sum), custom_call_target=\"MoveToHost\"\n"
    "}\n";

static void Check(FerryError* error) {
  if (error == NULL) return;
  fprintf(stderr, "%s\n", ferry_error_message(error));
  ferry_error_destroy(error);
  exit(1);
}

int main(void) {
  if (ferry_api_version() < FERRY_API_VERSION) return 1;
  FerryDevice* device;
  FerryExecutable* executable;
  Check(ferry_device_open(NULL, 0, &device));
  Check(ferry_compile(device, kHlo, sizeof(kHlo) - 1, NULL, &executable));

  size_t count;
  const FerryShape* shapes = ferry_executable_parameters(executable, &count);
  float totals[4] = {0};
  const float x[4] = {1, 2, 3, 4};
  FerryBuffer* arguments[2];
  Check(ferry_buffer_create(device, &shapes[0], totals, &arguments[0]));
  Check(ferry_buffer_create(device, &shapes[1], x, &arguments[1]));

  FerryStatistics statistics = {.struct_size = sizeof(statistics)};
  for (int step = 0; step < 3; ++step) {
    FerryBuffer* result;
    Check(ferry_execute(executable, arguments, 2, &result, 1, NULL, &statistics));
    ferry_buffer_destroy(arguments[0]);
    arguments[0] = result;
  }
  Check(ferry_buffer_read(arguments[0], totals, sizeof(totals)));

  printf("%g %g %g %g from %" PRId64 " bytes\n", totals[0], totals[1], totals[2], totals[3],
         statistics.h2d_bytes);
  ferry_buffer_destroy(arguments[0]);
  ferry_buffer_destroy(arguments[1]);
  ferry_executable_destroy(executable);
  ferry_device_destroy(device);
  return 0;
}
