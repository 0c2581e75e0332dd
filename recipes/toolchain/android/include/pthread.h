#pragma once
#include <limits.h>
#include <sched.h>
#include <time.h>

#define PTHREAD_MUTEX_RECURSIVE 1
#define PTHREAD_COND_INITIALIZER {{0}}
#define PTHREAD_MUTEX_INITIALIZER {{0}}
#define PTHREAD_ONCE_INIT 0

typedef long pthread_t;
typedef int pthread_key_t;
typedef int pthread_once_t;
typedef long pthread_mutexattr_t;

#ifdef __LP64__
typedef struct { int __private[10]; } pthread_mutex_t;
typedef struct { int __private[12]; } pthread_cond_t;
#else
typedef struct { int __private[1]; } pthread_mutex_t;
typedef struct { int __private[1]; } pthread_cond_t;
#endif

__BEGIN_DECLS
// Threads and conditions take no attributes here.
struct __no_attributes;
int pthread_cond_broadcast(pthread_cond_t *);
int pthread_cond_destroy(pthread_cond_t *);
int pthread_cond_init(pthread_cond_t *, const struct __no_attributes *);
int pthread_cond_signal(pthread_cond_t *);
int pthread_cond_timedwait(pthread_cond_t *, pthread_mutex_t *, const struct timespec *);
int pthread_cond_wait(pthread_cond_t *, pthread_mutex_t *);
int pthread_create(pthread_t *, const struct __no_attributes *, void *(*)(void *), void *);
int pthread_detach(pthread_t);
int pthread_equal(pthread_t, pthread_t);
int pthread_getschedparam(pthread_t, int *, struct sched_param *);
void *pthread_getspecific(pthread_key_t);
int pthread_join(pthread_t, void **);
int pthread_key_create(pthread_key_t *, void (*)(void *));
int pthread_key_delete(pthread_key_t);
int pthread_mutex_destroy(pthread_mutex_t *);
int pthread_mutex_init(pthread_mutex_t *, const pthread_mutexattr_t *);
int pthread_mutex_lock(pthread_mutex_t *);
int pthread_mutex_trylock(pthread_mutex_t *);
int pthread_mutex_unlock(pthread_mutex_t *);
int pthread_mutexattr_destroy(pthread_mutexattr_t *);
int pthread_mutexattr_init(pthread_mutexattr_t *);
int pthread_mutexattr_settype(pthread_mutexattr_t *, int);
pthread_t pthread_self(void);
int pthread_setspecific(pthread_key_t, const void *);

// Implemented by this toolchain, so that its state is never passed to Bionic.
static inline int pthread_once(pthread_once_t *state, void (*function)(void)) {
  if (!__atomic_load_n(state, __ATOMIC_RELAXED) && __sync_bool_compare_and_swap(state, 0, 1)) {
    function();
    __atomic_store_n(state, 2, __ATOMIC_RELEASE);
  }
  while (__atomic_load_n(state, __ATOMIC_ACQUIRE) != 2) sched_yield();
  return 0;
}
__END_DECLS
