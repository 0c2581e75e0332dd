// Android has no native thread-local storage before API 29, so the compiler calls __emutls_get_address for each
// variable.

#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  size_t size, alignment, slot;  // `slot` is zero until get_slot assigns it.
  const void *initial;
} Variable;

typedef struct {
  size_t count, is_deferred;
  void *values[];
} Thread;

static pthread_mutex_t slot_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_key_t key;
static size_t slot_count;

static void *require_allocation(void *memory) {
  if (!memory) abort();
  return memory;
}

// Another key's destructor may still use a variable, so deallocation is deferred to the second destructor iteration.
static void destroy_thread_storage(void *data) {
  Thread *thread = data;
  if (!thread->is_deferred++) {
    pthread_setspecific(key, thread);
    return;
  }
  for (size_t index = 0; index < thread->count; index++) free(thread->values[index]);
  free(thread);
}

// A thread that outlives the library must not call into it.
__attribute__((destructor(0))) static void delete_key(void) {
  if (slot_count) pthread_key_delete(key);
}

static size_t get_slot(Variable *variable) {
  if (!__atomic_load_n(&variable->slot, __ATOMIC_ACQUIRE)) {
    pthread_mutex_lock(&slot_mutex);
    if (!slot_count && pthread_key_create(&key, destroy_thread_storage)) abort();
    if (!variable->slot) __atomic_store_n(&variable->slot, ++slot_count, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&slot_mutex);
  }
  return variable->slot;
}

void *__emutls_get_address(Variable *variable) {
  const size_t slot = get_slot(variable);
  Thread *thread = pthread_getspecific(key);
  const size_t count = thread ? thread->count : 0;
  if (count < slot) {
    thread = require_allocation(realloc(thread, sizeof(Thread) + slot * sizeof(void *)));
    memset(thread->values + count, 0, (slot - count) * sizeof(void *));
    thread->count = slot;
    thread->is_deferred = 0;
    pthread_setspecific(key, thread);
  }
  void **value = &thread->values[slot - 1];
  if (!*value) {
    *value = require_allocation(memalign(variable->alignment, variable->size));
    variable->initial ? memcpy(*value, variable->initial, variable->size) : memset(*value, 0, variable->size);
  }
  return *value;
}
