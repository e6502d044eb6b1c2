#include "handles.h"

#include <cstring>

namespace ferry::python {
namespace {

constexpr int kResourceExhausted = 8;  // As in absl::StatusCode.

PyObject* error_type = nullptr;
PyObject* out_of_memory_type = nullptr;

}  // namespace

bool AddExceptions(PyObject* module) {
  error_type = PyErr_NewExceptionWithDoc("ferry.Error", "Compiling or running failed.",
                                         PyExc_RuntimeError, nullptr);
  if (PyModule_AddObjectRef(module, "Error", error_type) < 0) return false;
  out_of_memory_type = PyErr_NewExceptionWithDoc(
      "ferry.OutOfMemoryError", "The program does not fit in memory, or under a limit.", error_type,
      nullptr);
  return PyModule_AddObjectRef(module, "OutOfMemoryError", out_of_memory_type) == 0;
}

bool Succeeded(FerryError* error) {
  if (error == nullptr) return true;
  if (const Reference message{Text(ferry_error_message(error))}) {
    PyErr_SetObject(ferry_error_code(error) == kResourceExhausted ? out_of_memory_type : error_type,
                    message.get());
  }
  ferry_error_destroy(error);
  return false;
}

int UnboxBuffers(PyObject* tuple, std::vector<FerryBuffer*>* buffers) {
  const Py_ssize_t count = PyTuple_Size(tuple);
  for (Py_ssize_t i = 0; i < count; ++i) {
    if (!Unbox(PyTuple_GetItem(tuple, i), &buffers->emplace_back())) return 0;
  }
  return count >= 0;
}

PyObject* FromShape(const FerryShape& shape) {
  return Py_BuildValue("sNi", shape.type, TupleOf(shape.dims, shape.rank, PyLong_FromLongLong),
                       static_cast<int>(shape.space));
}

PyObject* Text(const char* text) {
  return PyUnicode_DecodeUTF8(text, static_cast<Py_ssize_t>(std::strlen(text)), "replace");
}

}  // namespace ferry::python
