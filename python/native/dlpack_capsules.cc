#include "dlpack_capsules.h"

#include <dlpack/dlpack.h>

#include "handles.h"

namespace ferry::python {
namespace {

constexpr const char* kUnusedName = "dltensor";

// DLPack 1's, which Debian's header lacks. Only this one may be read-only.
constexpr const char* kVersionedName = "dltensor_versioned";
struct VersionedTensor {
  uint32_t major;
  uint32_t minor;
  void* manager_ctx;
  void (*deleter)(VersionedTensor*);
  uint64_t flags;
  DLTensor dl_tensor;
};

const DLTensor* TensorIn(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kVersionedName) == 0) {
    const auto* plain = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule, kUnusedName));
    return plain != nullptr ? &plain->dl_tensor : nullptr;
  }
  const auto* versioned =
      static_cast<VersionedTensor*>(PyCapsule_GetPointer(capsule, kVersionedName));
  if (versioned->major == 1) return &versioned->dl_tensor;
  PyErr_Format(PyExc_BufferError, "found DLPack %u, expected version 1", versioned->major);
  return nullptr;
}

bool IsRowMajor(const DLTensor& tensor) {
  if (tensor.strides == nullptr) return true;
  int64_t stride = 1;
  for (int dim = tensor.ndim - 1; dim >= 0; --dim) {
    if (tensor.shape[dim] > 1 && tensor.strides[dim] != stride) return false;
    stride *= tensor.shape[dim];
  }
  return true;
}

// Needs no Python, since a consumer may call it on any thread.
void DeleteTensor(DLManagedTensor* tensor) {
  auto* buffer = static_cast<FerryBuffer*>(tensor->manager_ctx);
  // A consumer drops its view with work on it still queued, on any of its streams. A failure is
  // that work's, and the consumer's to report.
  ferry_error_destroy(ferry_buffer_await_readers(buffer));
  ferry_buffer_destroy(buffer);
  delete tensor;
}

// A consumer takes the tensor over by renaming the capsule.
void DeleteIfUnused(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kUnusedName) == 0) return;
  DeleteTensor(static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule, kUnusedName)));
}

}  // namespace

PyObject* InspectDlpack(PyObject* /*module*/, PyObject* capsule) {
  const DLTensor* found = TensorIn(capsule);
  if (found == nullptr) return nullptr;
  const DLTensor& tensor = *found;
  return Py_BuildValue(
      "N(iii)NN", PyLong_FromVoidPtr(static_cast<char*>(tensor.data) + tensor.byte_offset),
      tensor.dtype.code, tensor.dtype.bits, tensor.dtype.lanes,
      TupleOf(tensor.shape, tensor.ndim, PyLong_FromLongLong), PyBool_FromLong(IsRowMajor(tensor)));
}

PyObject* ExportDlpack(PyObject* /*module*/, PyObject* arguments) {
  FerryBuffer* buffer = nullptr;
  DLDataType type = {};
  int device_type = 0;
  int ordinal = 0;
  FerryBuffer* shared = nullptr;
  if (!PyArg_ParseTuple(arguments, "O&(bbH)(ii)", Unbox<FerryBuffer>, &buffer, &type.code,
                        &type.bits, &type.lanes, &device_type, &ordinal) ||
      !Succeeded(ferry_buffer_share(buffer, &shared))) {
    return nullptr;
  }
  const FerryShape shape = ferry_buffer_shape(shared);
  auto* tensor =
      new DLManagedTensor{.dl_tensor = {.data = ferry_buffer_data(shared),
                                        .device = {static_cast<DLDeviceType>(device_type), ordinal},
                                        .ndim = static_cast<int>(shape.rank),
                                        .dtype = type,
                                        .shape = const_cast<int64_t*>(shape.dims)},
                          .manager_ctx = shared,
                          .deleter = DeleteTensor};
  PyObject* capsule = PyCapsule_New(tensor, kUnusedName, DeleteIfUnused);
  if (capsule == nullptr) DeleteTensor(tensor);
  return capsule;
}

}  // namespace ferry::python
