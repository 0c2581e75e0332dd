// Declarations for compiling app.m as C on Linux, where it loads a Linux library, or an Android one through bridge.c.
#pragma once
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define emulator_stop(kind, format, ...) (fprintf(stderr, "\nemulator: " kind " " format "\n", __VA_ARGS__), _exit(1))
#define FAULT(...) emulator_stop("fault", __VA_ARGS__)

static void *library;

static void report_crash(int signal_number, siginfo_t *signal_info, void *context) {
  emulator_stop("signal", "%d %lx", signal_number, (unsigned long)signal_info->si_addr);
}

__attribute__((constructor)) static void load_library(void) {
  const int signals[] = {SIGSEGV, SIGILL, SIGBUS, SIGABRT, SIGTRAP, SIGFPE};
  struct sigaction action = {.sa_sigaction = report_crash, .sa_flags = SA_SIGINFO};
  for (size_t index = 0; index < sizeof signals / sizeof *signals; index++) sigaction(signals[index], &action, NULL);
  if (!(library = dlopen(getenv("TESTED_LIBRARY"), RTLD_NOW))) emulator_stop("limit", "what loading needs: %s", dlerror());
}
