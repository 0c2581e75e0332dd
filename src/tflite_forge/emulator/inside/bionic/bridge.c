// Implements the Bionic functions that differ from glibc's. same-as-glibc.txt lists the others.
// Each type is written at its full Android size, so a library that declares it too small has its memory corrupted.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <wchar.h>

#define IS_64 (sizeof(long) == 8)
#define WITH_LIST(last, call) ({ va_list list; va_start(list, last); int result = call; va_end(list); result; })

// bionic_NAME is exported as NAME, with the symbol version LIBC.
#define BRIDGE(name) bionic_##name

static _Noreturn void stop_emulator(const char *kind, const char *description, long number) {
  fprintf(stderr, "\nemulator: %s %s %ld\n", kind, description, number);
  _exit(1);
}

int *BRIDGE(__errno)(void) { return &errno; }
int BRIDGE(__open_2)(const char *path, int flags) { return open(path, flags); }
size_t BRIDGE(__strlen_chk)(const char *text, size_t capacity) { return strlen(text); }
int __xpg_strerror_r(int, char *, size_t);
int BRIDGE(strerror_r)(int error, char *text, size_t capacity) { return __xpg_strerror_r(error, text, capacity); }
int BRIDGE(stat)(const char *path, void *status) { return stat64(path, status); }
int BRIDGE(fstat)(int file, void *status) { return fstat64(file, status); }
long BRIDGE(__stack_chk_guard) = 0x5a3c9600;

long BRIDGE(sysconf)(int name) {
  if (name == 0x27 || name == 0x28) return getpagesize();
  if (name == 0x60 || name == 0x61) return sysconf(name == 0x60 ? _SC_NPROCESSORS_CONF : _SC_NPROCESSORS_ONLN);
  stop_emulator("limit", "the sysconf", name);
}

int BRIDGE(__system_property_get)(const char *name, char *value) {
  const char *property = strcmp(name, "ro.build.version.sdk") ? "" : getenv("ANDROID_API") ?: "21";
  return strlen(strcpy(value, property));
}

// Logs

int BRIDGE(__android_log_vprint)(int priority, const char *tag, const char *format, va_list list) {
  fputs(priority <= 4 ? "INFO: " : priority == 5 ? "WARNING: " : "ERROR: ", stderr);
  vfprintf(stderr, format, list);
  return fputc('\n', stderr);
}

int BRIDGE(__android_log_print)(int priority, const char *tag, const char *format, ...) {
  return WITH_LIST(format, bionic___android_log_vprint(priority, tag, format, list));
}

void BRIDGE(android_set_abort_message)(const char *message) { fprintf(stderr, "%s\n", message); }

void BRIDGE(__assert2)(const char *file, int line, const char *function, const char *condition) {
  fprintf(stderr, "%s:%d: %s\n", file, line, condition);
  abort();
}

// Streams. A library built with the NDK accesses the standard streams through the array __sF.

char BRIDGE(__sF)[3][IS_64 ? 152 : 84];
void *BRIDGE(stderr) = bionic___sF[2];

static FILE *get_host_stream(void *file) {
  return file == bionic___sF[0] ? stdin : file == bionic___sF[1] ? stdout : file == bionic___sF[2] ? stderr : file;
}

int BRIDGE(fflush)(void *file) { return fflush(get_host_stream(file)); }
int BRIDGE(fputc)(int character, void *file) { return fputc(character, get_host_stream(file)); }
int BRIDGE(fputs)(const char *text, void *file) { return fputs(text, get_host_stream(file)); }
size_t BRIDGE(fwrite)(const void *data, size_t size, size_t count, void *file) { return fwrite(data, size, count, get_host_stream(file)); }
int BRIDGE(vfprintf)(void *file, const char *format, va_list list) { return vfprintf(get_host_stream(file), format, list); }
int BRIDGE(fprintf)(void *file, const char *format, ...) { return WITH_LIST(format, vfprintf(get_host_stream(file), format, list)); }

// Libraries

void *BRIDGE(dlopen)(const char *name, int flags) {
  const int now = IS_64 ? 2 : 0, global = IS_64 ? 0x100 : 2;
  if (flags & ~(1 | now | global)) stop_emulator("fault", "Android's dlopen has no flags", flags);
  return dlopen(name, (flags & 1 ? RTLD_LAZY : RTLD_NOW) | (flags & global ? RTLD_GLOBAL : 0));
}

// RTLD_DEFAULT lookups return NULL. The symbols requested that way would resolve to glibc's, and are absent at API 21.
void *BRIDGE(dlsym)(void *library, const char *name) {
  if (library == (IS_64 ? NULL : (void *)-1)) return NULL;
  if (!library) stop_emulator("fault", "It gave dlsym the handle", 0);
  return dlsym(library, name);
}

// Threads. After its first use, a Bionic mutex or condition variable stores a handle to an element of `objects`.

enum { FIRST_HANDLE = 1 << 16, MAX_OBJECTS = 1 << 22, TYPE_SHIFT = 14 };
static union { pthread_mutex_t mutex; pthread_cond_t condition; } objects[MAX_OBJECTS];
static int object_count;

static void *get_host_object(int *storage) {
  int handle = __atomic_load_n(storage, __ATOMIC_ACQUIRE);
  if (handle < FIRST_HANDLE) {
    const int new_index = __atomic_fetch_add(&object_count, 1, __ATOMIC_RELAXED);
    if (new_index >= MAX_OBJECTS) stop_emulator("limit", "more mutexes than", MAX_OBJECTS);
    if (handle >> TYPE_SHIFT == 1) objects[new_index].mutex = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    if (__atomic_compare_exchange_n(storage, &handle, FIRST_HANDLE + new_index, 0, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) handle = FIRST_HANDLE + new_index;
  }
  return &objects[handle - FIRST_HANDLE];
}

int BRIDGE(pthread_mutexattr_init)(long *attributes) { return *attributes = 0; }
int BRIDGE(pthread_mutexattr_settype)(long *attributes, int type) { return *attributes = type, 0; }
int BRIDGE(pthread_mutexattr_destroy)(long *attributes) { return 0; }

int BRIDGE(pthread_mutex_init)(int *mutex, const long *attributes) {
  memset(mutex, 0, IS_64 ? 40 : 4);
  *mutex = attributes ? *attributes << TYPE_SHIFT : 0;
  return 0;
}

int BRIDGE(pthread_mutex_lock)(int *mutex) { return pthread_mutex_lock(get_host_object(mutex)); }
int BRIDGE(pthread_mutex_trylock)(int *mutex) { return pthread_mutex_trylock(get_host_object(mutex)); }
int BRIDGE(pthread_mutex_unlock)(int *mutex) { return pthread_mutex_unlock(get_host_object(mutex)); }
int BRIDGE(pthread_mutex_destroy)(int *mutex) { return 0; }

int BRIDGE(pthread_cond_init)(int *condition, const long *attributes) {
  if (attributes) stop_emulator("limit", "a condition with the attributes", *attributes);
  memset(condition, 0, IS_64 ? 48 : 4);
  return 0;
}

int BRIDGE(pthread_cond_broadcast)(int *condition) { return pthread_cond_broadcast(get_host_object(condition)); }
int BRIDGE(pthread_cond_signal)(int *condition) { return pthread_cond_signal(get_host_object(condition)); }
int BRIDGE(pthread_cond_wait)(int *condition, int *mutex) { return pthread_cond_wait(get_host_object(condition), get_host_object(mutex)); }
int BRIDGE(pthread_cond_destroy)(int *condition) { return 0; }

int BRIDGE(pthread_cond_timedwait)(int *condition, int *mutex, const struct timespec *end) {
  return pthread_cond_timedwait(get_host_object(condition), get_host_object(mutex), end);
}

int BRIDGE(pthread_create)(pthread_t *thread, const int *attributes, void *(*start)(void *), void *argument) {
  if (attributes) stop_emulator("limit", "a thread with the attributes", *attributes);
  pthread_attr_t host_attributes;
  pthread_attr_init(&host_attributes);
  pthread_attr_setstacksize(&host_attributes, 1 << 20);  // As on Android, and an eighth of glibc's.
  return pthread_create(thread, &host_attributes, start, argument);
}

int BRIDGE(sigfillset)(unsigned long *set) { return *set = -1, 0; }

int BRIDGE(pthread_sigmask)(int how, const unsigned long *set, unsigned long *previous_set) {
  sigset_t host_set = {{set ? *set : 0}}, host_previous_set;
  const int error = pthread_sigmask(how, set ? &host_set : NULL, &host_previous_set);
  if (previous_set) *previous_set = host_previous_set.__val[0];
  return error;
}

// On x86_64, Android's long double has 128 bits and glibc's has 80.
#ifdef __x86_64__
__float128 BRIDGE(strtold)(const char *text, char **end) { return strtod(text, end); }
__float128 BRIDGE(strtold_l)(const char *text, char **end, locale_t locale) { return strtod(text, end); }
__float128 BRIDGE(wcstold)(const wchar_t *text, wchar_t **end) { return wcstod(text, end); }
#else
long double BRIDGE(strtold)(const char *text, char **end) { return strtold(text, end); }
long double BRIDGE(strtold_l)(const char *text, char **end, locale_t locale) { return strtold(text, end); }
long double BRIDGE(wcstold)(const wchar_t *text, wchar_t **end) { return wcstold(text, end); }
#endif
