#include "host_functions.h"

#include <string>

#include "handles.h"

namespace ferry::python {
namespace {

constexpr int kUnknownError = 2;  // As in absl::StatusCode.

PyObject* FromArray(const FerryHostArray& array, int access) {
  static char nothing = 0;  // A view needs an address, even of no bytes.
  return Py_BuildValue(
      "NN", FromShape(array.shape),
      PyMemoryView_FromMemory(array.size > 0 ? static_cast<char*>(array.data) : &nothing,
                              static_cast<Py_ssize_t>(array.size), access));
}

// Takes the pending exception, as Python would print it.
FerryError* TakeException() {
  PyObject* parts[3] = {};
  PyErr_Fetch(&parts[0], &parts[1], &parts[2]);
  PyErr_NormalizeException(&parts[0], &parts[1], &parts[2]);
  const Reference type(parts[0]), value(parts[1]), traceback(parts[2]);
  const Reference module(PyImport_ImportModule("traceback"));
  const Reference lines(module ? PyObject_CallMethod(module.get(), "format_exception", "OOO",
                                                     type.get(), value.get(),
                                                     traceback ? traceback.get() : Py_None)
                               : nullptr);
  const Reference empty(lines ? PyUnicode_FromString("") : nullptr);
  const Reference text(empty ? PyUnicode_Join(empty.get(), lines.get()) : nullptr);
  const Reference bytes(text ? PyUnicode_AsEncodedString(text.get(), "utf-8", "replace") : nullptr);
  PyErr_Clear();
  const std::string details = bytes ? PyBytes_AsString(bytes.get()) : "";
  return ferry_error_create(kUnknownError, ("a callback failed:\n" + details).c_str());
}

FerryError* CallWithGil(PyObject* function, const FerryHostCall& call) {
  const auto arrays = [](const FerryHostArray* first, size_t count, int access) {
    return TupleOf(first, count, [&](const FerryHostArray& it) { return FromArray(it, access); });
  };
  const Reference result(PyObject_CallFunction(
      function, "NNN", Text(call.config), arrays(call.operands, call.operand_count, PyBUF_READ),
      arrays(call.results, call.result_count, PyBUF_WRITE)));
  return result != nullptr ? nullptr : TakeException();
}

}  // namespace

PyObject* RegisterHostFunction(PyObject* /*module*/, PyObject* arguments) {
  const char* target = nullptr;
  PyObject* function = nullptr;
  if (!PyArg_ParseTuple(arguments, "sO", &target, &function)) return nullptr;
  const auto call = [](void* user, const FerryHostCall* it) {
    const PyGILState_STATE state = PyGILState_Ensure();
    FerryError* error = CallWithGil(static_cast<PyObject*>(user), *it);
    PyGILState_Release(state);
    return error;
  };
  // A registration is for good, and so is this reference.
  return Succeeded(ferry_register_host_function(target, call, Py_NewRef(function)))
             ? Py_NewRef(Py_None)
             : nullptr;
}

}  // namespace ferry::python
