// smoke_test REPORT: the library loads, and its reference backend is registered.

#include <stdio.h>

#include "recipe/include/armnn_plugin.h"

static void report_error(const char* message) { fprintf(stderr, "%s\n", message); }

int main(int argc, char** argv) {
  char* key = "backends";
  char* value = "CpuRef";
  struct TfLiteDelegate* delegate = tflite_plugin_create_delegate(&key, &value, 1, report_error);
  if (argc < 2 || !delegate) return 1;
  tflite_plugin_destroy_delegate(delegate);
  FILE* report = fopen(argv[1], "w");
  return !report || fputs("CpuRef\n", report) < 0 || fclose(report);
}
