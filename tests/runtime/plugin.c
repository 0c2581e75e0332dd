// A real delegate that supports ADD. It has the entry points of an external delegate and of the Metal delegate, and
// handles a cached network as Arm NN does. FAULT selects the failure to inject. It logs to $PLUGIN_LOG.
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "metal_options.h"
#include "tensorflow/lite/builtin_ops.h"
#include "tensorflow/lite/core/c/common.h"

static int has_fault(const char *name) { return strcmp(FAULT, name) == 0; }

static void write_log(const char *format, ...) {
  FILE *log = getenv("PLUGIN_LOG") ? fopen(getenv("PLUGIN_LOG"), "a") : NULL;
  if (!log) return;
  va_list arguments;
  va_start(arguments, format);
  vfprintf(log, format, arguments);
  va_end(arguments);
  fclose(log);
}

static TfLiteStatus invoke_add(TfLiteContext *context, TfLiteNode *node) {
  if (has_fault("crash")) {
    fputs("about to crash\n", stderr);
    raise(SIGSEGV);
  }
  if (has_fault("slow")) usleep(3000);
  TfLiteTensor *a = &context->tensors[node->inputs->data[0]], *b = &context->tensors[node->inputs->data[1]];
  TfLiteTensor *sum = &context->tensors[node->outputs->data[0]];
  for (size_t i = 0; i < sum->bytes / sizeof(float); i++)
    sum->data.f[i] = a->data.f[i] + b->data.f[i] + has_fault("wrong");
  return kTfLiteOk;
}

static TfLiteStatus prepare_delegate(TfLiteContext *context, TfLiteDelegate *delegate) {
  while (has_fault("hang")) sleep(1);
  if (has_fault("refuse")) {
    context->ReportError(context, "The %s has %d cores.", "accelerator", 0);
    return kTfLiteError;
  }
  TfLiteNode *node;
  TfLiteRegistration *registration;
  context->GetNodeAndRegistration(context, 0, &node, &registration);
  if (has_fault("idle") || registration->builtin_code != kTfLiteBuiltinAdd) {
    context->ReportError(context, "No operator is supported.");
    return kTfLiteOk;
  }
  int first_node_array[] = {1, 0};
  TfLiteRegistration kernel = {.invoke = invoke_add, .custom_name = "TestDelegate", .version = 1};
  return context->ReplaceNodeSubsetsWithDelegateKernels(context, kernel, (TfLiteIntArray *)first_node_array,
                                                        delegate);
}

static TfLiteDelegate *create_delegate(void) {
  TfLiteDelegate *delegate = calloc(1, sizeof *delegate);
  delegate->Prepare = prepare_delegate;
  return delegate;
}

// Arm NN writes only to an existing file, and does not validate the content that it reads.
static void use_cached_network(const char *path, int should_save) {
  char content[16] = "";
  FILE *file = fopen(path, "r+");
  if (!file) return;
  if (should_save) fputs("kernels", file);
  else if (!fgets(content, sizeof content, file) || strcmp(content, "kernels")) abort();
  fclose(file);
}

TfLiteDelegate *tflite_plugin_create_delegate(char **keys, char **values, size_t count,
                                              void (*report)(const char *)) {
  const char *path = NULL;
  int should_save = 0;
  for (size_t i = 0; i < count; i++) {
    write_log("%s=%s\n", keys[i], values[i]);
    if (!strcmp(keys[i], "cached-network-filepath")) path = values[i];
    if (!strcmp(keys[i], "save-cached-network")) should_save = *values[i] != '0';
    if (!strcmp(keys[i], "unknown")) return report("Unknown option given: unknown"), NULL;
  }
  if (path) use_cached_network(path, should_save);
  return create_delegate();
}

void tflite_plugin_destroy_delegate(TfLiteDelegate *delegate) {
  write_log("destroyed=1\n");
  free(delegate);
}

TfLiteDelegate *TFLGpuDelegateCreate(const TFLGpuDelegateOptions *options) {
  write_log("precision_loss=%d\nactive=%d\nquantization=%d\n", options->allow_precision_loss,
            options->wait_type == TFLGpuDelegateWaitTypeActive, options->enable_quantization);
  return create_delegate();
}

void TFLGpuDelegateDelete(TfLiteDelegate *delegate) { tflite_plugin_destroy_delegate(delegate); }
