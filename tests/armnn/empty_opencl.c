// A libOpenCL.so whose one platform has no device, as on a board whose GPU is switched off.
#include <stdio.h>

enum { SUCCESS = 0, DEVICE_NOT_FOUND = -1 };

int clGetPlatformIDs(unsigned capacity, void **platforms, unsigned *count) {
  static char platform;
  if (capacity) *platforms = &platform;
  if (count) *count = 1;
  return SUCCESS;
}

int clGetDeviceIDs(void *platform, unsigned long type, unsigned capacity, void **devices, unsigned *count) {
  fputs("asked for devices\n", stderr);
  if (count) *count = 0;
  return DEVICE_NOT_FOUND;
}
