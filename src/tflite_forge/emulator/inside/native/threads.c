// Darwin's threads and Grand Central Dispatch, on glibc's threads.
#include "system.h"

#include <time.h>

enum { MUTEX = 0x32AAABA7, CONDITION = 0x3CB0B1BB, ONCE = 0x30B1BCBA, HOST_OBJECT_BYTES = 64 };

// Each Darwin object starts with `signature`. Here the next word points to the zero-initialized glibc object.
static void *get_host_object(void *object, long signature) {
  long *words = object;
  if (words[0] != signature) FAULT("A lock or condition was used before it was made, or after it was destroyed.");
  if (!__atomic_load_n(words + 1, __ATOMIC_ACQUIRE)) {
    void *host_object = calloc(1, HOST_OBJECT_BYTES);
    if (!__sync_bool_compare_and_swap(words + 1, 0, (long)host_object)) free(host_object);
  }
  return (void *)words[1];
}

static int initialize_object(void *object, long signature) { return memcpy(object, (long[]){signature, 0}, 16), 0; }
static int destroy_object(void *object, long signature) { return free(get_host_object(object, signature)), initialize_object(object, 0); }

int pthread_mutex_init(pthread_mutex_t *mutex, const pthread_mutexattr_t *unused) { return initialize_object(mutex, MUTEX); }
int pthread_mutex_destroy(pthread_mutex_t *mutex) { return destroy_object(mutex, MUTEX); }
int pthread_mutex_lock(pthread_mutex_t *mutex) { return HOST(pthread_mutex_lock, get_host_object(mutex, MUTEX)); }
int pthread_mutex_trylock(pthread_mutex_t *mutex) { return HOST(pthread_mutex_trylock, get_host_object(mutex, MUTEX)); }
int pthread_mutex_unlock(pthread_mutex_t *mutex) { return HOST(pthread_mutex_unlock, get_host_object(mutex, MUTEX)); }
int pthread_cond_init(pthread_cond_t *cond, const pthread_condattr_t *unused) { return initialize_object(cond, CONDITION); }
int pthread_cond_destroy(pthread_cond_t *cond) { return destroy_object(cond, CONDITION); }
int pthread_cond_signal(pthread_cond_t *cond) { return HOST(pthread_cond_signal, get_host_object(cond, CONDITION)); }
int pthread_cond_broadcast(pthread_cond_t *cond) { return HOST(pthread_cond_broadcast, get_host_object(cond, CONDITION)); }
int pthread_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex) {
  return HOST(pthread_cond_wait, get_host_object(cond, CONDITION), get_host_object(mutex, MUTEX));
}
int pthread_cond_timedwait(pthread_cond_t *cond, pthread_mutex_t *mutex, const struct timespec *deadline) {
  return (int)HOST(pthread_cond_timedwait, get_host_object(cond, CONDITION), get_host_object(mutex, MUTEX), deadline) ? ETIMEDOUT : 0;
}
int pthread_cond_timedwait_relative_np(pthread_cond_t *cond, pthread_mutex_t *mutex, const struct timespec *duration) {
  uint64_t end = clock_gettime_nsec_np(CLOCK_REALTIME) + duration->tv_sec * 1000000000ull + duration->tv_nsec;
  return pthread_cond_timedwait(cond, mutex, &(struct timespec){end / 1000000000, end % 1000000000});
}
int pthread_once(pthread_once_t *once, void (*function)(void)) { return HOST(pthread_once, get_host_object(once, ONCE), function); }
int pthread_key_create(pthread_key_t *key, void (*destructor)(void *)) {
  *key = 0;  // glibc writes only the low 32 bits of `key`.
  return HOST(pthread_key_create, key, destructor);
}
int pthread_create(pthread_t *thread, const pthread_attr_t *unused, void *(*function)(void *), void *argument) {
  return HOST(loader_create_thread, thread, function, argument);
}
int pthread_threadid_np(pthread_t thread, uint64_t *id) { return *id = (uint64_t)(thread ?: pthread_self()), 0; }
mach_port_t pthread_mach_thread_np(pthread_t thread) { return (uintptr_t)thread >> 12; }
int pthread_getschedparam(pthread_t thread, int *policy, struct sched_param *parameters) { return ENOTSUP; }
int pthread_sigmask(int how, const sigset_t *mask, sigset_t *old) { return 0; }
void _tlv_atexit(void *function, void *object) {
  extern char host_stderr;  // Any address in glibc is a valid DSO handle.
  HOST(__cxa_thread_atexit_impl, function, object, &host_stderr);
}

void *dispatch_semaphore_create(long count) {
  void *semaphore = malloc(HOST_OBJECT_BYTES);
  HOST(sem_init, semaphore, 0, count);
  return semaphore;
}
long dispatch_semaphore_signal(void *semaphore) { return HOST(sem_post, semaphore), 0; }
long dispatch_semaphore_wait(void *semaphore, uint64_t timeout) {
  if (timeout != UINT64_MAX) LIMIT("dispatch_semaphore_wait with a timeout");
  while ((int)HOST(sem_wait, semaphore)) continue;
  return 0;
}
void dispatch_release(void *semaphore) { free(semaphore); }

// The API does not guarantee concurrency, so the iterations run sequentially.
void dispatch_apply_f(size_t count, void *queue, void *context, void (*work)(void *, size_t)) {
  for (size_t index = 0; index < count; index++) work(context, index);
}
