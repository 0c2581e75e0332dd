// The definitions that the NDK's start-up files and headers would provide to a shared library.

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

int __cxa_atexit(void (*)(void *), void *, void *);
void __cxa_finalize(void *);

void *__dso_handle = &__dso_handle;

__attribute__((destructor(0))) static void finalize_library(void) { __cxa_finalize(&__dso_handle); }

static void call_exit_handler(void *function) { ((void (*)(void))function)(); }

int atexit(void (*function)(void)) { return __cxa_atexit(call_exit_handler, function, &__dso_handle); }

static FILE *streams[3];

// Bionic exports the stream symbols from API 23. Before that, locating them requires the size of its private FILE.
static void find_streams(void) {
  static const char *const names[] = {"stdin", "stdout", "stderr"};
  for (int descriptor = 0; descriptor < 3; descriptor++) {
    FILE **exported_stream = dlsym(RTLD_DEFAULT, names[descriptor]);
    streams[descriptor] = exported_stream ? *exported_stream : fdopen(descriptor, descriptor ? "w" : "r");
    if (!streams[descriptor]) streams[descriptor] = fopen("/dev/null", "r+");
    if (!exported_stream) setbuf(streams[descriptor], NULL);
  }
}

FILE *__standard_stream(int descriptor) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, find_streams);
  return streams[descriptor];
}
