// DLPack's capsules, in and out. See _native.pyi for the arguments.
#pragma once

#include <Python.h>

namespace ferry::python {

PyObject* InspectDlpack(PyObject* module, PyObject* capsule);
PyObject* ExportDlpack(PyObject* module, PyObject* arguments);

}  // namespace ferry::python
