// The C interface's handles as Python capsules, and its errors as exceptions.
#pragma once

#include <Python.h>

#include <memory>
#include <vector>

#include "ferry/api/ferry_c.h"

namespace ferry::python {

struct Unreference {
  void operator()(PyObject* object) const { Py_DECREF(object); }
};
using Reference = std::unique_ptr<PyObject, Unreference>;

template <typename Handle>
struct HandleTraits;

template <>
struct HandleTraits<FerryDevice> {
  static constexpr const char* kName = "ferry.device";
  static constexpr auto kDestroy = ferry_device_destroy;
};
template <>
struct HandleTraits<FerryBuffer> {
  static constexpr const char* kName = "ferry.buffer";
  static constexpr auto kDestroy = ferry_buffer_destroy;
};
template <>
struct HandleTraits<FerryExecutable> {
  static constexpr const char* kName = "ferry.executable";
  static constexpr auto kDestroy = ferry_executable_destroy;
};

template <>
struct HandleTraits<FerryProgress> {
  static constexpr const char* kName = "ferry.progress";
  static constexpr auto kDestroy = ferry_progress_destroy;
};

// A converter for PyArg_ParseTuple's "O&".
template <typename Handle>
int Unbox(PyObject* capsule, Handle** handle) {
  *handle = static_cast<Handle*>(PyCapsule_GetPointer(capsule, HandleTraits<Handle>::kName));
  return *handle != nullptr;
}

// The capsule owns the handle.
template <typename Handle>
PyObject* Box(Handle* handle) {
  using Traits = HandleTraits<Handle>;
  PyObject* capsule = PyCapsule_New(handle, Traits::kName, [](PyObject* self) {
    Traits::kDestroy(static_cast<Handle*>(PyCapsule_GetPointer(self, Traits::kName)));
  });
  if (capsule == nullptr) Traits::kDestroy(handle);
  return capsule;
}

bool AddExceptions(PyObject* module);

// Whether there is no error. Otherwise raises and destroys it.
bool Succeeded(FerryError* error);

template <typename Function>
auto WithoutGil(Function function) {
  PyThreadState* state = PyEval_SaveThread();
  auto result = function();
  PyEval_RestoreThread(state);
  return result;
}

// Calls the C interface without the interpreter's lock, and raises its error if there is one.
template <typename Function>
bool Call(Function function) {
  return Succeeded(WithoutGil(function));
}

// A converter for a tuple of buffers.
int UnboxBuffers(PyObject* tuple, std::vector<FerryBuffer*>* buffers);

// A tuple of `convert(items[i])`.
template <typename T, typename Convert>
PyObject* TupleOf(const T* items, size_t count, Convert convert) {
  Reference tuple(PyTuple_New(static_cast<Py_ssize_t>(count)));
  for (size_t i = 0; i < count && tuple != nullptr; ++i) {
    PyObject* item = convert(items[i]);
    if (item == nullptr) return nullptr;
    PyTuple_SetItem(tuple.get(), static_cast<Py_ssize_t>(i), item);
  }
  return tuple.release();
}

PyObject* FromShape(const FerryShape& shape);

// Replaces invalid UTF-8, since diagnostics may cut the user's text within a character.
PyObject* Text(const char* text);

}  // namespace ferry::python
