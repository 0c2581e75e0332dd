// The functions of libarmnnDelegate.so, for a program that links it. Most programs leave the loading
// to TfLiteExternalDelegateCreate, and need no header of this library.

#ifndef ARMNN_PLUGIN_H_
#define ARMNN_PLUGIN_H_

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

struct TfLiteDelegate;

// Accepts `count` options, such as "backends" with "CpuAcc,CpuRef". On failure, passes the error message to
// `report_error`, unless that is NULL, and returns NULL.
struct TfLiteDelegate* tflite_plugin_create_delegate(char** keys, char** values, size_t count,
                                                     void (*report_error)(const char*));

// Call it after deleting the interpreter that uses the delegate.
void tflite_plugin_destroy_delegate(struct TfLiteDelegate* delegate);

#ifdef __cplusplus
}
#endif

#endif  // ARMNN_PLUGIN_H_
