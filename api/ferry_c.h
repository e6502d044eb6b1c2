// Ferry's C interface.
//
// A function that can fail returns null on success, and else an error that the caller destroys.
// Handles keep what they need alive, so they may be destroyed in any order, and destroying null
// does nothing. All may be used from several threads. Text lives as long as its handle.
#pragma once

// NOLINTBEGIN(modernize-*, performance-enum-size, readability-identifier-naming): this is C.
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// Later versions only add functions, and fields at the end of structs that have a `struct_size`.
// A library serves a program if its version is at least that of the program's header.
#define FERRY_API_VERSION 3
int ferry_api_version(void);

typedef struct FerryError FerryError;
typedef struct FerryDevice FerryDevice;
typedef struct FerryBuffer FerryBuffer;
typedef struct FerryExecutable FerryExecutable;
typedef struct FerryEvent FerryEvent;
typedef struct FerryProgress FerryProgress;
typedef struct FerryArrays FerryArrays;

// Errors.

// An absl::StatusCode: 3 for invalid input, 8 for too little memory, 12 for what is not supported.
int ferry_error_code(const FerryError* error);
const char* ferry_error_message(const FerryError* error);
// For a host function to return. `code` is not 0.
FerryError* ferry_error_create(int code, const char* message);
void ferry_error_destroy(FerryError* error);

// Devices.

// `platform` is "host", "cuda", "rocm" or "simt"; null takes a GPU if there is one, else the host.
FerryError* ferry_device_open(const char* platform, int ordinal, FerryDevice** device);
const char* ferry_device_platform(const FerryDevice* device);
const char* ferry_device_name(const FerryDevice* device);
// A GPU's CUstream or hipStream_t for buffers, on which others may enqueue what fills one.
void* ferry_device_stream(const FerryDevice* device);
FerryError* ferry_device_synchronize(const FerryDevice* device);
// The warnings since the last call, such as of memory that was not pinned, as one error with a line
// for each. Null if there are none.
FerryError* ferry_device_take_warnings(const FerryDevice* device);
void ferry_device_destroy(FerryDevice* device);

// Buffers: dense, row-major arrays. "s4" and "u4" have two elements a byte, the first in the low
// bits, with no padding between rows: n elements take (n + 1) / 2 bytes.

typedef enum { FERRY_SPACE_DEVICE = 0, FERRY_SPACE_HOST = 1, FERRY_SPACE_DISK = 2 } FerrySpace;

typedef struct {
  const char* type;  // As in HLO: "f32", "bf16", "pred".
  size_t rank;
  const int64_t* dims;
  FerrySpace space;
} FerryShape;

// Copies `bytes`, which is ordinary memory. Null leaves the contents undefined.
FerryError* ferry_buffer_create(const FerryDevice* device, const FerryShape* shape,
                                const void* bytes, FerryBuffer** buffer);
// Borrows the caller's memory, which lies in the shape's space. Ferry never writes to it.
FerryError* ferry_buffer_wrap(const FerryDevice* device, const FerryShape* shape, void* data,
                              FerryBuffer** buffer);
FerryError* ferry_buffer_copy(const FerryBuffer* buffer, FerrySpace space, FerryBuffer** copy);
// Another handle to the same memory, which keeps it from being updated in place.
FerryError* ferry_buffer_share(const FerryBuffer* buffer, FerryBuffer** shared);
// `size` must be the buffer's size in bytes.
FerryError* ferry_buffer_read(const FerryBuffer* buffer, void* bytes, size_t size);
FerryShape ferry_buffer_shape(const FerryBuffer* buffer);
bool ferry_buffer_is_donated(const FerryBuffer* buffer);
void* ferry_buffer_data(const FerryBuffer* buffer);  // Null on the disk, and once donated.
// Waits for all work on its GPU. Call it before dropping a buffer that another library may be
// reading.
FerryError* ferry_buffer_await_readers(const FerryBuffer* buffer);
// Leaves the handle without memory, as a donation does.
void ferry_buffer_release(FerryBuffer* buffer);
void ferry_buffer_destroy(FerryBuffer* buffer);

// Buffers on the disk. Runs take them for any parameter.

// A copy in that spill directory.
FerryError* ferry_buffer_spill(const FerryBuffer* buffer, const char* directory,
                               FerryBuffer** copy);
// The arrays of a safetensors file, or of a sharded checkpoint's index or folder, in the order of
// their names. They stay in their files, which are never written.
FerryError* ferry_safetensors_open(const FerryDevice* device, const char* path,
                                   FerryArrays** arrays);
size_t ferry_arrays_count(const FerryArrays* arrays);
const char* ferry_arrays_name(const FerryArrays* arrays, size_t index);  // Null past the end.
FerryError* ferry_arrays_buffer(const FerryArrays* arrays, size_t index, FerryBuffer** buffer);
void ferry_arrays_destroy(FerryArrays* arrays);
// Buffers on the disk, all of one shape, as one with a new first axis. Nothing is copied.
FerryError* ferry_buffer_stack(FerryBuffer* const* layers, size_t count, FerryBuffer** stacked);

// Compiling. Zero is each field's default.

typedef struct {
  size_t struct_size;
  const char* file_name;  // For diagnostics.
  int64_t device_memory_limit;
  int64_t host_memory_limit;
  bool exact_f32;            // No TF32.
  const char* cache_folder;  // Keeps compiled kernels there.
  // Of the arguments that are in device memory already. Without a limit, a program may take these
  // bytes and the free ones.
  int64_t resident_argument_bytes;
  bool forbids_host_memory;  // A host limit of zero.
  // With either, what the host has no room for goes to the disk.
  const char* spill_directory;
  int64_t disk_limit;
} FerryCompileOptions;

// `options` may be null.
FerryError* ferry_compile(const FerryDevice* device, const char* hlo, size_t size,
                          const FerryCompileOptions* options, FerryExecutable** executable);
// The leaves of the parameters, and of the result, each with its home as its space.
const FerryShape* ferry_executable_parameters(const FerryExecutable* executable, size_t* count);
const FerryShape* ferry_executable_results(const FerryExecutable* executable, size_t* count);
const char* ferry_executable_warnings(const FerryExecutable* executable);  // Empty if none.
// Where memory and time are predicted to go, for people.
const char* ferry_executable_report(const FerryExecutable* executable);
void ferry_executable_destroy(FerryExecutable* executable);

// Writes a file that ferry_executable_load takes on a device of the same target. A failure leaves
// an existing file as it was.
FerryError* ferry_executable_save(const FerryExecutable* executable, const char* path);
// Runs no pass. The file holds machine code, so load only what you would run.
FerryError* ferry_executable_load(const FerryDevice* device, const char* path,
                                  FerryExecutable** executable);
// For one that writes to the disk. Its spill directory is not saved with it.
FerryError* ferry_executable_load_spilling(const FerryDevice* device, const char* path,
                                           const char* spill_directory,
                                           FerryExecutable** executable);
// Whether that parameter, or that result, is off the device only because of a memory limit.
bool ferry_executable_rehomes_parameter(const FerryExecutable* executable, size_t leaf);
bool ferry_executable_rehomes_result(const FerryExecutable* executable, size_t leaf);

// The most that a run holds in that space, arguments and results included.
int64_t ferry_executable_peak_bytes(const FerryExecutable* executable, FerrySpace space);
// Whether a run has no loop or custom call, and touches at most this many bytes.
bool ferry_executable_is_bounded_by(const FerryExecutable* executable, int64_t bytes);

// Reads a size such as "1.5GiB".
FerryError* ferry_parse_size(const char* text, int64_t* bytes);

// Running.

typedef struct {
  size_t struct_size;
  int64_t device_peak_bytes;
  int64_t host_peak_bytes;
  int64_t h2d_bytes;
  int64_t d2h_bytes;
  int64_t host_compute_calls;
  int64_t disk_peak_bytes;
  int64_t disk_read_bytes;
  int64_t disk_write_bytes;
} FerryStatistics;

// Returns when the run is over, with a new handle in each of `results`. An argument that the module
// aliases to a result is donated: its handle is left without memory, unless the arguments are
// rejected. An argument whose home a memory limit has chosen moves there and stays; if it is
// wrapped, or its address has been asked for, the run gets a copy instead. `stream`, a CUstream or
// hipStream_t to compute on, and `statistics` may be null.
FerryError* ferry_execute(const FerryExecutable* executable, FerryBuffer* const* arguments,
                          size_t argument_count, FerryBuffer** results, size_t result_count,
                          void* stream, FerryStatistics* statistics);

// The same, but it returns at once, and a device's runs take turns in the order of these calls. The
// results may be passed to further runs. Only the arguments are checked here: any other error comes
// from reading a result, or one that depends on it, and from waiting for `done`, which may be null.
FerryError* ferry_execute_async(const FerryExecutable* executable, FerryBuffer* const* arguments,
                                size_t argument_count, FerryBuffer** results, size_t result_count,
                                FerryEvent** done);
bool ferry_event_is_ready(const FerryEvent* event);
FerryError* ferry_event_wait(const FerryEvent* event);
void ferry_event_destroy(FerryEvent* event);

// Watching long work from another thread.

FerryError* ferry_progress_create(FerryProgress** progress);
// From now on, ferry_compile and ferry_execute on this thread report to it. Null ends that.
void ferry_progress_attach(const FerryProgress* progress);
// Writes a few words, cut to `size` with the final zero.
void ferry_progress_describe(const FerryProgress* progress, char* text, size_t size);
// Cannot be undone. The work fails with code 1 at its next pass or step.
void ferry_progress_cancel(const FerryProgress* progress);
void ferry_progress_destroy(FerryProgress* progress);

// Host functions: custom calls that run on the CPU on every platform, while the run waits.

typedef struct {
  FerryShape shape;
  void* data;  // Ordinary memory, good during the call.
  size_t size;
} FerryHostArray;

typedef struct {
  size_t struct_size;
  const char* config;  // The backend_config.
  const FerryHostArray* operands;
  size_t operand_count;
  const FerryHostArray* results;
  size_t result_count;
} FerryHostCall;

// Gives null, or an error that fails the run. It may be called on any thread.
typedef FerryError* (*FerryHostFunction)(void* user, const FerryHostCall* call);

// For the whole process, before the modules that use `target` are compiled or loaded.
FerryError* ferry_register_host_function(const char* target, FerryHostFunction function,
                                         void* user);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*, performance-enum-size, readability-identifier-naming)
