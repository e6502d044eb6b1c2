// Buffers in spill files and in safetensors files. See _native.pyi for the arguments.
#pragma once

#include <Python.h>

namespace ferry::python {

PyObject* SpillBuffer(PyObject* module, PyObject* arguments);
PyObject* StackBuffers(PyObject* module, PyObject* arguments);
PyObject* OpenSafetensors(PyObject* module, PyObject* arguments);

}  // namespace ferry::python
