// Python functions as custom calls. See _native.pyi for the arguments.
#pragma once

#include <Python.h>

namespace ferry::python {

PyObject* RegisterHostFunction(PyObject* module, PyObject* arguments);

}  // namespace ferry::python
