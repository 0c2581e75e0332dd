// loader PLAN MEMORY ARGUMENTS...: a Linux program that maps the memory which image.py laid out, and starts it.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <ucontext.h>
#include <unistd.h>

enum { MAX_IMAGES = 16, MAX_FRAMES = 32, SIGNAL_STACK = 1 << 17, IOS_THREAD_STACK = 512 << 10 };

typedef struct Export {
  struct Export *next;
  void *address;
  char *name;
} Export;

static Export *exports;
static struct { void *bytes; size_t size; } thread_templates[MAX_IMAGES];
static __thread char *thread_variables[MAX_IMAGES];
static __thread char *stack_top;

static void exit_with_error(const char *message) {
  fprintf(stderr, "emulator: broken %s: %m\n", message);
  _exit(70);
}

static void report_crash(int signal, siginfo_t *info, void *context) {
  mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
#ifdef __aarch64__
  uintptr_t pc = machine->pc, link = machine->regs[30], *frame = (uintptr_t *)machine->regs[29];
#else
  uintptr_t pc = machine->gregs[REG_RIP], *frame = (uintptr_t *)machine->gregs[REG_RBP];
  uintptr_t link = pc == (uintptr_t)info->si_addr && signal == SIGSEGV ? *(uintptr_t *)machine->gregs[REG_RSP] : pc;
#endif
  dprintf(2, "\nemulator: signal %d %lx\nemulator: frame %lx\nemulator: frame %lx\n", signal,
          (uintptr_t)info->si_addr, pc, link);
  for (int depth = 0; depth < MAX_FRAMES && (uintptr_t)(stack_top - (char *)frame) < IOS_THREAD_STACK; depth++) {
    dprintf(2, "emulator: frame %lx\n", frame[1]);
    frame = (uintptr_t *)frame[0];
  }
  _exit(128 + signal);
}

// The libSystem shim calls the loader_ functions through HOST, as it calls glibc.
void *loader_find_symbol(const char *name) {
  for (Export *entry = exports; entry; entry = entry->next)
    if (!strcmp(entry->name, name)) return entry->address;
  return NULL;
}

void *loader_thread_variable(uintptr_t *descriptor) {
  uintptr_t image = descriptor[1], size = thread_templates[image].size;
  if (!thread_variables[image])
    thread_variables[image] = memcpy(aligned_alloc(64, (size | 63) + 1), thread_templates[image].bytes, size);
  return thread_variables[image] + descriptor[2];
}

int loader_stat(int file, const char *path, int64_t *mode, int64_t *size) {
  struct stat status = {0};
  int result = path ? stat(path, &status) : fstat(file, &status);
  *mode = status.st_mode, *size = status.st_size;
  return result;
}

typedef struct { void *(*function)(void *), *argument; } ThreadStart;

static void *start_thread(void *heap_start) {
  ThreadStart start = *(ThreadStart *)heap_start;
  free(heap_start);
  stack_top = __builtin_frame_address(0);
  sigaltstack(&(stack_t){.ss_sp = malloc(SIGNAL_STACK), .ss_size = SIGNAL_STACK}, NULL);
  return start.function(start.argument);
}

int loader_create_thread(pthread_t *thread, void *(*function)(void *), void *argument) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, IOS_THREAD_STACK);
  ThreadStart *start = malloc(sizeof *start);
  *start = (ThreadStart){function, argument};
  return pthread_create(thread, &attributes, start_thread, start);
}

static void *execute_plan(void *arguments) {
  char **argv = arguments, command[16], name[1024];
  FILE *plan = fopen(argv[1], "r");
  int memory = open(argv[2], O_RDONLY), argc = 0;
  if (!plan || memory < 0) exit_with_error("the plan cannot be read");
  while (argv[argc]) argc++;
  uintptr_t address, size, number;
  while (fscanf(plan, "%15s %lx %lx %lx %1023s", command, &address, &size, &number, name) == 5) {
    void *pointer = (void *)address;
    if (!strcmp(command, "map")) {
      if (mmap(pointer, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, memory, number) != pointer) exit_with_error("memory cannot be mapped");
    } else if (!strcmp(command, "host")) {
      void *host_symbol = dlsym(RTLD_DEFAULT, name);
      *(void **)pointer = host_symbol ? host_symbol : (void *)number;
    } else if (!strcmp(command, "protect")) {
      if (mprotect(pointer, size, number)) exit_with_error("code cannot be mapped");
    } else if (!strcmp(command, "export")) {
      Export *entry = malloc(sizeof *entry);
      *entry = (Export){exports, pointer, strdup(name)};
      exports = entry;
    } else if (!strcmp(command, "thread")) {
      thread_templates[number].bytes = pointer, thread_templates[number].size = size;
    } else if (!strcmp(command, "call")) {
      ((void (*)(void))pointer)();
    } else {
      exit(((int (*)(int, char **))pointer)(argc - 2, argv + 2));
    }
  }
  exit_with_error("the plan has no main");
  return NULL;
}

int main(int argc, char **argv) {
  const int signals[] = {SIGSEGV, SIGILL, SIGBUS, SIGABRT, SIGTRAP, SIGFPE};
  struct sigaction action = {.sa_sigaction = report_crash, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESETHAND};
  for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) sigaction(signals[i], &action, NULL);
  pthread_t thread;
  if (loader_create_thread(&thread, execute_plan, argv)) exit_with_error("a thread cannot start");
  return pthread_join(thread, NULL);
}
