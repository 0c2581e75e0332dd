// Implements the function that Clang calls for `@available(...)`. Xcode links it from compiler-rt, which this
// toolchain lacks.
#include <TargetConditionals.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/sysctl.h>

typedef struct {
  uint32_t platform;
  uint32_t version;
} PlatformVersion;

typedef bool (*SystemCheck)(uint32_t count, PlatformVersion versions[]);

static pthread_once_t once = PTHREAD_ONCE_INIT;
static SystemCheck system_check;
static uint32_t running_version;

// Uses the encoding of Mach-O load commands: 16 bits for `major`, and 8 bits each for `minor` and `patch`.
static uint32_t pack_version(uint32_t major, uint32_t minor, uint32_t patch) {
  return (major & 0xffff) << 16 | (minor & 0xff) << 8 | (patch & 0xff);
}

// Parses `text` such as "12.4.1" or "12.4". Returns 0 if it does not start with a number.
static uint32_t parse_version(const char *text) {
  uint32_t parts[3] = {0, 0, 0};
  for (int part = 0; text && part < 3; ++part) {
    for (; *text >= '0' && *text <= '9'; ++text) parts[part] = parts[part] * 10 + (uint32_t)(*text - '0');
    if (*text++ != '.') break;
  }
  return pack_version(parts[0], parts[1], parts[2]);
}

static uint32_t read_os_version(void) {
#if TARGET_OS_SIMULATOR
  // The kernel is the Mac's, and would give the version of macOS.
  return parse_version(getenv("SIMULATOR_RUNTIME_VERSION"));
#else
  char text[32] = {0};
  size_t size = sizeof text - 1;
  return sysctlbyname("kern.osproductversion", text, &size, NULL, 0) == 0 ? parse_version(text) : 0;
#endif
}

static void initialize_version_check(void) {
  // From iOS 13 and macOS 10.15 the system provides this check, which is also correct for an iOS app on a Mac.
  system_check = (SystemCheck)dlsym(RTLD_DEFAULT, "_availability_version_check");
  if (!system_check) running_version = read_os_version();
}

// Clang checks only versions above the deployment target, so returning false is safe when the version is unknown.
__attribute__((visibility("hidden"))) int32_t __isPlatformVersionAtLeast(uint32_t platform, uint32_t major,
                                                                         uint32_t minor, uint32_t patch) {
  pthread_once(&once, initialize_version_check);
  PlatformVersion required_version = {platform, pack_version(major, minor, patch)};
  return system_check ? system_check(1, &required_version) : running_version >= required_version.version;
}
