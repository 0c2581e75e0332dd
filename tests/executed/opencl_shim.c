// A libOpenCL.so that reports PoCL's CPU device as a GPU, because the GPU delegate requests only GPU devices.
// It links to the real ICD loader, which provides every other function.
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REAL(name) ((__typeof__(name) *)dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), #name))

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint capacity, cl_device_id *devices,
                      cl_uint *count) {
  return REAL(clGetDeviceIDs)(platform, type == CL_DEVICE_TYPE_GPU ? CL_DEVICE_TYPE_CPU : type, capacity, devices,
                              count);
}

// Hides the CPU's vendor, because the delegate would select the kernels for that vendor's GPUs.
cl_int clGetDeviceInfo(cl_device_id device, cl_device_info field, size_t capacity, void *value, size_t *size) {
  if (field == CL_DEVICE_NAME || field == CL_DEVICE_VENDOR) {
    static const char name[] = "PoCL on a CPU";
    if (size) *size = sizeof name;
    if (value && capacity >= sizeof name) memcpy(value, name, sizeof name);
    return CL_SUCCESS;
  }
  cl_int status = REAL(clGetDeviceInfo)(device, field, capacity, value, size);
  if (status == CL_SUCCESS && field == CL_DEVICE_TYPE && value) *(cl_device_type *)value = CL_DEVICE_TYPE_GPU;
  return status;
}

// Counts the kernels that are compiled, one byte each in $SHIM_COMPILED.
cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **texts,
                                     const size_t *lengths, cl_int *status) {
  FILE *log = getenv("SHIM_COMPILED") ? fopen(getenv("SHIM_COMPILED"), "a") : NULL;
  if (log) fputc('.', log), fclose(log);
  return REAL(clCreateProgramWithSource)(context, count, texts, lengths, status);
}
