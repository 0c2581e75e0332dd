// app MODEL THREADS DELEGATE STEP...: calls the frameworks as a Flutter app does, through dlsym and without an
// autorelease pool.
// DELEGATE is cpu, coreml, or Metal's PRECISION_LOSS,WAIT_TYPE.
// STEP is resize:INPUT:SIZES, bind or run:NAME[:SIGNATURE].
// For Android and Linux, this file is compiled as C after ../bionic/system.h, and supports only the CPU.
#ifdef __APPLE__
#include "system.h"

#include <dlfcn.h>

static void *const library = RTLD_DEFAULT;
#endif

enum { DELEGATE_NODE = 51, ALLOWS_DYNAMIC_TENSORS = 1, MAX_RANK = 16, MAX_BOUND_BUFFERS = 16 };

// The first fields of the C API's structures, which are part of its ABI.
typedef struct { int size, data[]; } IntArray;
typedef struct { void *functions[5]; int builtin_code; } Registration;
typedef struct { void *tensor_lists[4], *user_data; struct { void *delegate; IntArray *replaced; } *parameters; } Node;
typedef struct Context {
  size_t tensor_count;
  int (*plan)(struct Context *, IntArray **);
  void *unused_fields[5];
  int (*node)(struct Context *, int, Node **, Registration **);
} Context;
typedef struct Delegate { void *data; int (*prepare)(Context *, struct Delegate *); void *unused_fields[3]; long long flags; void *builder; } Delegate;
typedef struct { bool allow_precision_loss; int wait_type; bool enable_quantization; } MetalOptions;
typedef struct { int all_devices, version, max_partitions, min_nodes; } CoreMlOptions;

#ifdef __APPLE__
@protocol Metal
- (id)newBufferWithLength:(size_t)length options:(size_t)options;
- (void *)contents;
@end
id MTLCreateSystemDefaultDevice(void);
void objc_release(id object);
void emulator_report_leaks(void);
#define CONTENTS(buffer) [buffer contents]
#else
typedef void *id;
#define CONTENTS(buffer) buffer
#endif

static void *find_symbol(const char *name) {
  void *function = dlsym(library, name);
  if (!function) FAULT("dlsym(RTLD_DEFAULT, %s): symbol not found.", name);
  return function;
}

// Every argument and result in the C API is an integer or a pointer.
#define CALL(type, name, ...) ((type (*)())find_symbol(#name))(__VA_ARGS__)

static void *interpreter, *metal, *coreml;
static id bound_buffers[2][MAX_BOUND_BUFFERS];

static void require_success(bool is_ok) {
  if (is_ok) return;
  fprintf(stderr, "\nemulator: refused\n");
  exit(0);
}

static void log_error(void *unused, const char *format, va_list arguments) {
  vfprintf(stderr, format, arguments);
  fputc('\n', stderr);
}

// Only a delegate can read the execution plan. The probe delegate is applied last and replaces no nodes.
static int report_plan(Context *context, Delegate *self) {
  IntArray *plan;
  if (self->data || context->plan(context, &plan)) return 0;
  self->data = self;
  for (int index = 0; index < plan->size; index++) {
    Node *node;
    Registration *registration;
    context->node(context, plan->data[index], &node, &registration);
    if (registration->builtin_code == DELEGATE_NODE) fprintf(stderr, "emulator: took %d\n", node->parameters->replaced->size);
    else fprintf(stderr, "emulator: left %d\n", registration->builtin_code);
  }
  return 0;
}

static void *get_tensor(void *runner, bool is_output, int index) {
  if (!runner && is_output) return CALL(void *, TfLiteInterpreterGetOutputTensor, interpreter, index);
  if (!runner) return CALL(void *, TfLiteInterpreterGetInputTensor, interpreter, index);
  if (is_output)
    return CALL(void *, TfLiteSignatureRunnerGetOutputTensor, runner, CALL(char *, TfLiteSignatureRunnerGetOutputName, runner, index));
  return CALL(void *, TfLiteSignatureRunnerGetInputTensor, runner, CALL(char *, TfLiteSignatureRunnerGetInputName, runner, index));
}

static int get_tensor_count(void *runner, bool is_output) {
  if (runner && is_output) return CALL(int, TfLiteSignatureRunnerGetOutputCount, runner);
  if (runner) return CALL(int, TfLiteSignatureRunnerGetInputCount, runner);
  if (is_output) return CALL(int, TfLiteInterpreterGetOutputTensorCount, interpreter);
  return CALL(int, TfLiteInterpreterGetInputTensorCount, interpreter);
}

static void transfer_tensors(void *runner, const char *name, bool is_output) {
  for (int index = 0; index < get_tensor_count(runner, is_output); index++) {
    void *tensor = get_tensor(runner, is_output, index);
    id buffer = index < MAX_BOUND_BUFFERS ? bound_buffers[is_output][index] : 0;
    void *data = buffer ? CONTENTS(buffer) : CALL(void *, TfLiteTensorData, tensor);
    size_t size = CALL(size_t, TfLiteTensorByteSize, tensor);
    char path[256];
    snprintf(path, sizeof path, is_output ? "out%s.%d" : "in%s.%d", name, index);
    FILE *file = fopen(path, is_output ? "wb" : "rb");
    if (is_output) {
      fprintf(file, "%d", CALL(int, TfLiteTensorType, tensor));
      for (int axis = 0; axis < CALL(int, TfLiteTensorNumDims, tensor); axis++)
        fprintf(file, " %d", CALL(int, TfLiteTensorDim, tensor, axis));
      fputc('\n', file);
    }
    if (!file || (is_output ? fwrite(data, 1, size, file) : fread(data, 1, size, file)) != size)
      emulator_stop("broken", "%s does not have %zu bytes", path, size);
    fclose(file);
  }
}

static void run_model(char *name) {
  char *signature = strchr(name, ':');
  void *runner = NULL;
  if (signature) {
    *signature++ = 0;
    runner = CALL(void *, TfLiteInterpreterGetSignatureRunner, interpreter, signature);
    require_success(runner && !CALL(int, TfLiteSignatureRunnerAllocateTensors, runner));
  }
  transfer_tensors(runner, name, false);
  require_success(runner ? !CALL(int, TfLiteSignatureRunnerInvoke, runner) : !CALL(int, TfLiteInterpreterInvoke, interpreter));
  transfer_tensors(runner, name, true);
  fprintf(stderr, "\nemulator: ran\n");
  if (runner) CALL(void, TfLiteSignatureRunnerDelete, runner);
}

static void resize_input(char *step_text) {
  int input = strtol(step_text, &step_text, 10), sizes[MAX_RANK], rank = 0;
  while (step_text[0] && step_text[1] && rank < MAX_RANK) sizes[rank++] = strtol(step_text + 1, &step_text, 10);
  require_success(!CALL(int, TfLiteInterpreterResizeInputTensor, interpreter, input, sizes, rank));
}

// A bound buffer stores channels in groups of four, so binding supports only tensors with four channels.
static void bind_buffers(void) {
#ifdef __APPLE__
  id device = MTLCreateSystemDefaultDevice();
  for (int is_output = 0; is_output < 2; is_output++) {
    for (int index = 0; index < get_tensor_count(NULL, is_output) && index < MAX_BOUND_BUFFERS; index++) {
      size_t size = CALL(size_t, TfLiteTensorByteSize, get_tensor(NULL, is_output, index));
      int tensor = is_output ? CALL(int, TfLiteInterpreterGetOutputTensorIndex, interpreter, index)
                             : CALL(int, TfLiteInterpreterGetInputTensorIndex, interpreter, index);
      bound_buffers[is_output][index] = [device newBufferWithLength:size options:0];
      require_success(CALL(bool, TFLGpuDelegateBindMetalBufferToTensor, metal, tensor, bound_buffers[is_output][index]));
    }
  }
  objc_release(device);
#endif
}

int main(int argc, char **argv) {
  static Delegate probe = {.prepare = report_plan, .flags = ALLOWS_DYNAMIC_TENSORS};
  void *model = CALL(void *, TfLiteModelCreateFromFile, argv[1]), *options = CALL(void *, TfLiteInterpreterOptionsCreate);
  require_success(model);
  CALL(void, TfLiteInterpreterOptionsSetNumThreads, options, atoi(argv[2]));
  CALL(void, TfLiteInterpreterOptionsSetErrorReporter, options, log_error, NULL);
  int allows_precision_loss, wait_type;
  if (sscanf(argv[3], "%d,%d", &allows_precision_loss, &wait_type) == 2) {
    require_success(metal = CALL(void *, TFLGpuDelegateCreate, &(MetalOptions){allows_precision_loss, wait_type, true}));
  } else if (!strcmp(argv[3], "coreml")) {
    require_success(coreml = CALL(void *, TfLiteCoreMlDelegateCreate, &(CoreMlOptions){.all_devices = 1}));
  }
  if (metal || coreml) {
    CALL(void, TfLiteInterpreterOptionsAddDelegate, options, metal ?: coreml);
    CALL(void, TfLiteInterpreterOptionsAddDelegate, options, &probe);
  }
  require_success(interpreter = CALL(void *, TfLiteInterpreterCreate, model, options));
  fprintf(stderr, "\nemulator: loaded\n");
  for (char **step = argv + 4; *step; step++) {
    if (!strncmp(*step, "resize:", 7)) {
      resize_input(*step + 7);
      continue;
    }
    require_success(!CALL(int, TfLiteInterpreterAllocateTensors, interpreter));
    strcmp(*step, "bind") ? run_model(*step + 4) : bind_buffers();
  }
  CALL(void, TfLiteInterpreterDelete, interpreter);
  if (metal) CALL(void, TFLGpuDelegateDelete, metal);
  if (coreml) CALL(void, TfLiteCoreMlDelegateDelete, coreml);
  CALL(void, TfLiteInterpreterOptionsDelete, options);
  CALL(void, TfLiteModelDelete, model);
#ifdef __APPLE__
  for (int index = 0; index < 2 * MAX_BOUND_BUFFERS; index++) objc_release(bound_buffers[index % 2][index / 2]);
  emulator_report_leaks();
#endif
  fprintf(stderr, "emulator: finished\n");
  return 0;
}
