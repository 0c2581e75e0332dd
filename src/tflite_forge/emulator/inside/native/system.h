// Declarations shared by the system shims. They are compiled for Darwin, so they all use Apple's ABI.
#pragma once
#define _FORTIFY_SOURCE 0
#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// Calls a function of glibc or of the loader. Every argument is an integer or a pointer.
#define HOST(name, ...) ({ extern long host_##name(); host_##name(__VA_ARGS__); })

// FAULT reports an error in the framework under test. LIMIT reports a feature that the emulator does not support.
_Noreturn void emulator_stop(const char *kind, const char *format, ...);
#define FAULT(...) emulator_stop("fault", __VA_ARGS__)
#define LIMIT(...) emulator_stop("limit", __VA_ARGS__)
