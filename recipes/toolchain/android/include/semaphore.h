// Abseil references this type but does not use it: it waits on futexes.
#pragma once
#include <sys/cdefs.h>

typedef struct { int __private[sizeof(long) == 8 ? 4 : 1]; } sem_t;
