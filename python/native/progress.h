// The C interface's FerryProgress.
#pragma once

#include <Python.h>

namespace ferry::python {

PyObject* MakeProgress(PyObject* module, PyObject* unused);
PyObject* AttachProgress(PyObject* module, PyObject* handle);
PyObject* DescribeProgress(PyObject* module, PyObject* handle);
PyObject* CancelProgress(PyObject* module, PyObject* handle);

// The address of a `bool ()` that says whether Ctrl-C waits to be handled, and leaves it waiting.
PyObject* InterruptCheckAddress(PyObject* module, PyObject* unused);

}  // namespace ferry::python
