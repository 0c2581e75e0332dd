// The two symbols that Debian's Compute Library imports from a glibc newer than the sysroot's. They are not exported.

#include <stdlib.h>

// Zero means that the process may have several threads, which is always safe to assume.
char __libc_single_threaded = 0;

// C23's strtol differs only in reading "0b" as a prefix in bases 0 and 2, and the library uses neither.
long __isoc23_strtol(const char* text, char** end, int base) { return strtol(text, end, base); }
