#include "progress.h"

#include <array>

#include "handles.h"

namespace ferry::python {
namespace {

PyObject* Apply(void (*function)(const FerryProgress*), PyObject* handle) {
  FerryProgress* progress = nullptr;
  if (!Unbox(handle, &progress)) return nullptr;
  function(progress);
  return Py_NewRef(Py_None);
}

bool IsInterruptPending() {
  const PyGILState_STATE state = PyGILState_Ensure();
  const bool is_pending = PyOS_InterruptOccurred() != 0;
  if (is_pending) PyErr_SetInterrupt();
  PyGILState_Release(state);
  return is_pending;
}

}  // namespace

PyObject* InterruptCheckAddress(PyObject* /*module*/, PyObject* /*unused*/) {
  return PyLong_FromVoidPtr(reinterpret_cast<void*>(IsInterruptPending));
}

PyObject* MakeProgress(PyObject* /*module*/, PyObject* /*unused*/) {
  FerryProgress* progress = nullptr;
  return Succeeded(ferry_progress_create(&progress)) ? Box(progress) : nullptr;
}

PyObject* AttachProgress(PyObject* /*module*/, PyObject* handle) {
  return Apply(ferry_progress_attach, handle);
}

PyObject* CancelProgress(PyObject* /*module*/, PyObject* handle) {
  return Apply(ferry_progress_cancel, handle);
}

PyObject* DescribeProgress(PyObject* /*module*/, PyObject* handle) {
  FerryProgress* progress = nullptr;
  if (!Unbox(handle, &progress)) return nullptr;
  std::array<char, 64> text = {};  // Less than a line.
  ferry_progress_describe(progress, text.data(), text.size());
  return Text(text.data());
}

}  // namespace ferry::python
