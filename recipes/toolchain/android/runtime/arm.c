// Helpers of the 32-bit Arm ABI, which the system has for apps only from API 24 on.

#ifdef __arm__
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EVERY_ALIGNMENT(name, parameters, body) \
  void __aeabi_##name parameters { body; }      \
  void __aeabi_##name##4 parameters { body; }   \
  void __aeabi_##name##8 parameters { body; }

EVERY_ALIGNMENT(memcpy, (void *to, const void *from, size_t size), memcpy(to, from, size))
EVERY_ALIGNMENT(memmove, (void *to, const void *from, size_t size), memmove(to, from, size))
EVERY_ALIGNMENT(memset, (void *to, size_t size, int value), memset(to, value, size))
EVERY_ALIGNMENT(memclr, (void *to, size_t size), memset(to, 0, size))

// Abseil calls this function, which is private to Bionic.
void *__mmap2(void *start, size_t size, int protection, int flags, int file, size_t page) {
  return (void *)syscall(__NR_mmap2, start, size, protection, flags, file, page);
}

// The unwind tables reference these. No exception is thrown, so each returns _URC_FAILURE (9).
int __aeabi_unwind_cpp_pr0(void) { return 9; }
int __aeabi_unwind_cpp_pr1(void) { return 9; }
#endif
