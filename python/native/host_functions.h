#pragma once

#include <Python.h>

namespace ferry::python {

// register_host_function(target, function)
PyObject* RegisterHostFunction(PyObject* module, PyObject* arguments);

}  // namespace ferry::python
