// The part of libSystem whose constants, structures or calling convention differ from glibc's.
#include "system.h"

#include <ctype.h>
#include <fcntl.h>
#include <math.h>
#include <sys/stat.h>
#include <sys/sysctl.h>
#include <sys/utsname.h>
#include <time.h>

enum { PAGE = 16384, LINUX_CREATE = 0100, LINUX_TRUNCATE = 01000, LINUX_ANONYMOUS = 0x20 };

#ifdef __arm64__
// Apple passes variadic arguments on the stack. A Linux va_list with no register arguments left reads from there.
#define FOR_GLIBC(list) (&(struct { void *stack, *general, *vector; int general_offset, vector_offset; }){list})
#else
#define FOR_GLIBC(list) list
void __bzero(void *bytes, size_t size) { memset(bytes, 0, size); }
#endif
#define WITH_LIST(last, call) ({ va_list list; va_start(list, last); call; })

FILE *__stderrp, *__stdoutp;
long __stack_chk_guard = 0x7f3a91c45be200;
_RuneLocale _DefaultRuneLocale;

static unsigned select_class_mask(int is_member, unsigned class) { return is_member ? class : 0; }

__attribute__((constructor(101))) static void initialize_libc(void) {
  extern FILE *host_stderr, *host_stdout;
  __stderrp = host_stderr, __stdoutp = host_stdout;
#define CLASS(test, class) select_class_mask(HOST(test, c), _CTYPE_##class)
  for (int c = 0; c < 128; c++) {
    _DefaultRuneLocale.__runetype[c] = CLASS(isalpha, A) | CLASS(iscntrl, C) | CLASS(isdigit, D) | CLASS(isgraph, G) |
                                       CLASS(islower, L) | CLASS(ispunct, P) | CLASS(isspace, S) | CLASS(isupper, U) |
                                       CLASS(isxdigit, X) | CLASS(isblank, B) | CLASS(isprint, R);
    _DefaultRuneLocale.__maplower[c] = __tolower(c), _DefaultRuneLocale.__mapupper[c] = __toupper(c);
  }
}

int __maskrune(int c, unsigned long classes) { return c & ~127 ? 0 : _DefaultRuneLocale.__runetype[c] & classes; }
int __tolower(int c) { return HOST(tolower, c); }
int __toupper(int c) { return HOST(toupper, c); }
int *__error(void) { return (int *)HOST(__errno_location); }

int vsnprintf(char *destination, size_t size, const char *format, va_list list) {
  return HOST(vsnprintf, destination, size, format, FOR_GLIBC(list));
}
int vasprintf(char **destination, const char *format, va_list list) { return HOST(vasprintf, destination, format, FOR_GLIBC(list)); }
int vfprintf(FILE *destination, const char *format, va_list list) { return HOST(vfprintf, destination, format, FOR_GLIBC(list)); }
int snprintf(char *destination, size_t size, const char *format, ...) {
  return WITH_LIST(format, vsnprintf(destination, size, format, list));
}
int snprintf_l(char *destination, size_t size, void *locale, const char *format, ...) {
  return WITH_LIST(format, vsnprintf(destination, size, format, list));
}
int sprintf(char *destination, const char *format, ...) { return WITH_LIST(format, HOST(vsprintf, destination, format, FOR_GLIBC(list))); }
int fprintf(FILE *destination, const char *format, ...) { return WITH_LIST(format, vfprintf(destination, format, list)); }
int printf(const char *format, ...) { return WITH_LIST(format, vfprintf(stdout, format, list)); }
int sscanf(const char *text, const char *format, ...) {
  return WITH_LIST(format, HOST(vsscanf, text, format, FOR_GLIBC(list)));
}
void vsyslog(int priority, const char *format, va_list list) {}

void emulator_stop(const char *kind, const char *format, ...) {
  char *text;
  WITH_LIST(format, vasprintf(&text, format, list));
  fprintf(stderr, "\nemulator: %s %s\n", kind, text);
  __builtin_trap();
}

void abort(void) { FAULT("It called abort()."); }
void __stack_chk_fail(void) { FAULT("A function wrote past its own stack."); }
int _Unwind_RaiseException(void *exception) { LIMIT("a C++ exception was thrown, and it cannot unwind"); }

size_t strlcpy(char *destination, const char *source, size_t size) { return snprintf(destination, size, "%s", source); }
int strerror_r(int number, char *destination, size_t size) { return HOST(__xpg_strerror_r, number, destination, size); }
void memset_pattern16(void *destination, const void *pattern, size_t size) {
  for (size_t offset = 0; offset < size; offset += 16) memcpy((char *)destination + offset, pattern, size - offset < 16 ? size - offset : 16);
}
struct __float2 __sincosf_stret(float x) { return (struct __float2){sinf(x), cosf(x)}; }
struct __double2 __sincos_stret(double x) { return (struct __double2){sin(x), cos(x)}; }
uint32_t arc4random(void) { return HOST(mrand48); }

typedef unsigned __int128 UInt128;
UInt128 __udivti3(UInt128 number, UInt128 divisor) {
  UInt128 quotient = 0;
  for (int bit = 127; bit >= 0; bit--)
    if (number >> bit >= divisor) number -= divisor << bit, quotient |= (UInt128)1 << bit;
  return quotient;
}
UInt128 __umodti3(UInt128 number, UInt128 divisor) { return number - divisor * __udivti3(number, divisor); }

int open(const char *path, int flags, ...) {
  int creation_flags = (flags & O_CREAT ? LINUX_CREATE : 0) | (flags & O_TRUNC ? LINUX_TRUNCATE : 0);
  return HOST(open, path, (flags & O_ACCMODE) | creation_flags, 0644);
}

static int get_file_status(int file, const char *path, struct stat *status) {
  int64_t mode, size;
  int result = HOST(loader_stat, file, path, &mode, &size);
  *status = (struct stat){.st_mode = mode, .st_size = size};
  return result;
}
int fstat(int file, struct stat *status) { return get_file_status(file, NULL, status); }
int stat(const char *path, struct stat *status) { return get_file_status(-1, path, status); }

void *mmap(void *address, size_t size, int access, int flags, int file, off_t offset) {
  if (offset % PAGE) return errno = EINVAL, MAP_FAILED;
  int linux_flags = (flags & (MAP_SHARED | MAP_PRIVATE | MAP_FIXED)) | (flags & MAP_ANON ? LINUX_ANONYMOUS : 0);
  return (void *)HOST(mmap, address, size, access, linux_flags, file, offset);
}
int madvise(void *address, size_t size, int advice) { return 0; }
int getpagesize(void) { return PAGE; }

int clock_gettime(clockid_t clock, struct timespec *time) { return HOST(clock_gettime, clock != CLOCK_REALTIME, time); }
uint64_t clock_gettime_nsec_np(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1000000000ull + time.tv_nsec;
}
uint64_t mach_absolute_time(void) { return clock_gettime_nsec_np(CLOCK_MONOTONIC); }

// Environment variables named text:NAME and number:NAME describe the emulated chip.
static const char *get_chip_setting(const char *kind, const char *name) {
  char key[128];
  snprintf(key, sizeof key, "%s:%s", kind, name);
  return getenv(key);
}

int sysctlbyname(const char *name, void *destination, size_t *size, void *new_value, size_t new_size) {
  const char *text = get_chip_setting("text", name), *number = get_chip_setting("number", name);
  if (!text && !number) return errno = ENOENT, -1;
  int64_t value = number ? strtoll(number, NULL, 10) : 0;
  size_t required_size = text ? strlen(text) + 1 : destination && *size == 8 ? 8 : 4;
  if (destination && *size < required_size) return errno = ENOMEM, -1;
  if (destination) memcpy(destination, text ? (const void *)text : &value, required_size);
  *size = required_size;
  return 0;
}

int sysctl(int *path, u_int length, void *destination, size_t *size, void *new_value, size_t new_size) {
  static const char *const names[HW_MAXID] = {
      [HW_NCPU] = "hw.logicalcpu_max",      [HW_CACHELINE] = "hw.cachelinesize", [HW_L1ICACHESIZE] = "hw.l1icachesize",
      [HW_L1DCACHESIZE] = "hw.l1dcachesize", [HW_L2CACHESIZE] = "hw.l2cachesize", [HW_MACHINE] = "hw.machine"};
  if (path[0] != CTL_HW || path[1] >= HW_MAXID || !names[path[1]]) return errno = ENOENT, -1;
  return sysctlbyname(names[path[1]], destination, size, NULL, 0);
}

long sysconf(int name) {
  if (name == _SC_PAGESIZE) return PAGE;
  if (name != _SC_NPROCESSORS_ONLN && name != _SC_NPROCESSORS_CONF) LIMIT("sysconf(%d)", name);
  return atoi(get_chip_setting("number", "hw.logicalcpu_max"));
}

int uname(struct utsname *names) {
  *names = (struct utsname){.sysname = "Darwin"};
  return sysctlbyname("hw.machine", names->machine, &(size_t){sizeof names->machine}, NULL, 0);
}

int __isPlatformVersionAtLeast(uint32_t platform, uint32_t major, uint32_t minor, uint32_t patch) {
  unsigned os_version[2] = {0, 0};
  sscanf(get_chip_setting("text", "kern.osproductversion"), "%u.%u", os_version, os_version + 1);
  return os_version[0] != major ? os_version[0] > major : os_version[1] >= minor;
}

bool _availability_version_check(uint32_t count, uint32_t *pair) {
  return __isPlatformVersionAtLeast(pair[0], pair[1] >> 16, pair[1] >> 8 & 255, 0);
}

void *dlsym(void *handle, const char *name) {
  // This symbol does not exist before iOS 13, so callers must use their fallback.
  if (!strcmp(name, "_availability_version_check"))
    return __isPlatformVersionAtLeast(0, 13, 0, 0) ? _availability_version_check : NULL;
  return (void *)HOST(loader_find_symbol, name);
}
void *dlopen(const char *path, int flags) { return NULL; }

void *os_log_create(const char *subsystem, const char *category) { return NULL; }
bool os_signpost_enabled(void *log) { return false; }
uint64_t os_signpost_id_generate(void *log) { return 0; }
int backtrace(void **frames, int max_frames) { return 0; }
char *setlocale(int category, const char *name) { return "C"; }
void *newlocale(int categories, const char *name, void *base) { return NULL; }
