#pragma once
#include <alloca.h>
#include <malloc.h>

#define EXIT_FAILURE 1
#define EXIT_SUCCESS 0
#define RAND_MAX 0x7fffffff
#define MB_CUR_MAX __ctype_get_mb_cur_max()

typedef struct { int quot, rem; } div_t;
typedef struct { long quot, rem; } ldiv_t;
typedef struct { long long quot, rem; } lldiv_t;

__BEGIN_DECLS
size_t __ctype_get_mb_cur_max(void);
__attribute__((noreturn)) void abort(void);
int abs(int);
int atexit(void (*)(void));
int atoi(const char *);
void *bsearch(const void *, const void *, size_t, size_t, int (*)(const void *, const void *));
__attribute__((noreturn)) void exit(int);
char *getenv(const char *);
long labs(long);
ldiv_t ldiv(long, long);
long long llabs(long long);
lldiv_t lldiv(long long, long long);
int mbtowc(wchar_t *, const char *, size_t);
int posix_memalign(void **, size_t, size_t);
void qsort(void *, size_t, size_t, int (*)(const void *, const void *));
int rand(void);
double strtod(const char *, char **);
float strtof(const char *, char **);
long strtol(const char *, char **, int);
long double strtold(const char *, char **);
long double strtold_l(const char *, char **, locale_t);
long long strtoll(const char *, char **, int);
long long strtoll_l(const char *, char **, int, locale_t);
unsigned long strtoul(const char *, char **, int);
unsigned long long strtoull(const char *, char **, int);
unsigned long long strtoull_l(const char *, char **, int, locale_t);

// Bionic has these two from API 26. Every Android locale parses numbers identically.
static inline double strtod_l(const char *text, char **end, locale_t locale) { return strtod(text, end); }
static inline float strtof_l(const char *text, char **end, locale_t locale) { return strtof(text, end); }
__END_DECLS
