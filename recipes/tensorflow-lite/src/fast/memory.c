// Large allocations on Linux and Android. patches/xnnpack-memory.patch calls these.

#include <malloc.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define HUGE_PAGE (2 << 20)
#define MAX_HUGE_PAGE_BYTES (128 << 20)
#define POPULATE_WRITE 23  // Requires Linux 5.14. Older kernels reject it, which is harmless.
#define MIN_CHECKED_BYTES (256 << 20)

// The kernel overcommits memory and kills the process that then uses it, so a large `size` is checked in advance.
bool memory_is_available(size_t size) {
  FILE* file = size < MIN_CHECKED_BYTES ? NULL : fopen("/proc/meminfo", "re");
  if (!file) return true;
  unsigned long long kilobytes = 0;
  for (char line[128]; fgets(line, sizeof(line), file);) {
    if (!strncmp(line, "MemAvailable:", 13) || !strncmp(line, "SwapFree:", 9)) {
      kilobytes += strtoull(strchr(line, ':') + 1, NULL, 10);
    }
  }
  fclose(file);
  return !kilobytes || size / 1024 <= kilobytes;
}

#ifdef __ANDROID__
void* memory_allocate(size_t alignment, size_t size) { return memory_is_available(size) ? memalign(alignment, size) : NULL; }
void memory_forget(void* start) {}
#else
static _Atomic size_t allocated_bytes;

// Page faults dominate the load time of a large model. Huge pages avoid most of them, but cost three times as much in
// a virtual machine that returns free memory to its host, so MAX_HUGE_PAGE_BYTES limits their use.
void* memory_allocate(size_t alignment, size_t size) {
  void* start = NULL;
  const bool is_large = size >= HUGE_PAGE, is_huge = is_large && allocated_bytes + size <= MAX_HUGE_PAGE_BYTES;
  if (!memory_is_available(size) || posix_memalign(&start, is_huge ? HUGE_PAGE : alignment, size)) return NULL;
  allocated_bytes += malloc_usable_size(start);
  if (is_huge) madvise(start, size - size % HUGE_PAGE, MADV_HUGEPAGE);
  else if (is_large && size < MIN_CHECKED_BYTES) madvise((char*)start - (size_t)start % getpagesize(), size, POPULATE_WRITE);
  return start;
}

void memory_forget(void* start) { allocated_bytes -= malloc_usable_size(start); }
#endif
