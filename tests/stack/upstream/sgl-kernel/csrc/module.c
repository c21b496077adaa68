#define Py_LIMITED_API 0x03090000
#include <Python.h>

int scale(int value);

static PyObject *call(PyObject *self, PyObject *value) {
  return PyLong_FromLong(scale(PyLong_AsLong(value)));
}

static PyMethodDef methods[] = {{"scale", call, METH_O, NULL}, {NULL}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "sgl_kernel", NULL, -1, methods};

PyMODINIT_FUNC PyInit_sgl_kernel(void) {
  return PyModule_Create(&module);
}
