// Message dispatch, reference counting and blocks. Object memory is never reused, so every use after release is
// detected.
#include "objects.h"

typedef struct { uint32_t entry_size, count; } MethodList;
typedef struct { uint32_t flags, start, size, unused; void *layout; const char *name; MethodList *methods; } ClassData;
typedef struct ClassRecord { struct ClassRecord *isa, *parent; void *cache[2]; ClassData *data; } ClassRecord;
typedef struct { int references, size; long is_deallocating; } Header;

enum { HEAP_SIZE = 1 << 30, POOL_SIZE = 1 << 20, RELATIVE_METHODS = 1u << 31 };

void *_objc_empty_cache;
static char *heap;
static Count heap_used;

__attribute__((constructor)) static void create_heap(void) {
  heap = mmap(NULL, HEAP_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
}

static ClassRecord *get_class(id object) { return *(ClassRecord **)object; }

// Returns NULL for nil, classes and constants, which have no reference count.
static Header *get_header(id object) {
  if ((Count)((char *)object - heap) >= HEAP_SIZE) return NULL;
  Header *header = (Header *)object - 1;
  if (header->references <= 0 && !header->is_deallocating)
    FAULT("An object of %s was used after its release.", get_class(object)->data->name);
  return header;
}

static void *resolve_relative_pointer(int32_t *offset) { return (char *)offset + *offset; }

static void *find_declared_method(ClassRecord *class, const char *selector) {
  MethodList *list = class->data->methods;
  for (uint32_t index = 0; list && index < list->count; index++) {
    int32_t *relative_entry = (int32_t *)(list + 1) + 3 * index;
    void **absolute_entry = (void **)(list + 1) + 3 * index;
    bool is_relative = list->entry_size & RELATIVE_METHODS;
    if (!strcmp(is_relative ? *(char **)resolve_relative_pointer(relative_entry) : absolute_entry[0], selector))
      return is_relative ? resolve_relative_pointer(relative_entry + 2) : absolute_entry[2];
  }
  return NULL;
}

static void *find_inherited_method(ClassRecord *class, const char *selector) {
  for (ClassRecord *ancestor = class; ancestor; ancestor = ancestor->parent) {
    void *method = find_declared_method(ancestor, selector);
    if (method) return method;
  }
  char delimited_selector[256];
  snprintf(delimited_selector, sizeof delimited_selector, " %s ", selector);
  if (strstr(getenv("ABSENT_SELECTORS"), delimited_selector))
    FAULT("The selector %s of %s came with a later system than %s.", selector, class->data->name, getenv("text:kern.osproductversion"));
  fprintf(stderr, "\nemulator: selector %s %lx %s\n", selector, (Count)class, class->data->name);
  __builtin_trap();
}

static Count return_zero(void) { return 0; }

void *find_method(id object, const char *selector) {
  get_header(object);
  return object ? find_inherited_method(get_class(object), selector) : return_zero;
}
void *find_struct_method(void *result, id object, const char *selector) { return find_method(object, selector); }
void *find_super_method(ClassRecord **pair, const char *selector) { return find_inherited_method(pair[1]->parent, selector); }

id objc_alloc(Class class) {
  if (!class) return nil;
  int size = sizeof(Header) + (((ClassRecord *)class)->data->size + 15) / 16 * 16;
  Count heap_offset = __sync_fetch_and_add(&heap_used, size);
  if (heap_offset + size > HEAP_SIZE) LIMIT("room for more than a gigabyte of objects");
  Header *header = (Header *)(heap + heap_offset);
  *header = (Header){1, size};
  *(Class *)(header + 1) = class;
  return (id)(header + 1);
}
id objc_alloc_init(Class class) { return [objc_alloc(class) init]; }
id objc_opt_new(Class class) { return objc_alloc_init(class); }

id objc_retain(id object) {
  Header *header = get_header(object);
  if (header) __sync_fetch_and_add(&header->references, 1);
  return object;
}

void objc_release(id object) {
  Header *header = get_header(object);
  if (!header || __sync_sub_and_fetch(&header->references, 1) || header->is_deallocating) return;
  header->is_deallocating = true;
  [object dealloc];
  header->is_deallocating = false;
}

// Without a pool, an autoreleased object lives until its thread exits. On a long-lived thread that is a leak.
static __thread id *pool, last_returned;
static __thread Count pool_count, pool_depth;

id objc_autorelease(id object) {
  last_returned = nil;
  if (!get_header(object) || !pool_depth) return object;
  if (pool_count == POOL_SIZE) LIMIT("room for more than a million objects in a pool");
  return pool[pool_count++] = object;
}

void *objc_autoreleasePoolPush(void) {
  if (!pool) pool = malloc(POOL_SIZE * sizeof *pool);
  pool_depth++, last_returned = nil;
  return pool + pool_count;
}

void objc_autoreleasePoolPop(void *mark) {
  while (pool + pool_count > (id *)mark) objc_release(pool[--pool_count]);
  pool_depth--, last_returned = nil;
}

id objc_autoreleaseReturnValue(id object) { return last_returned = objc_autorelease(object); }

// As in Apple's runtime, a value that ARC code returns directly to ARC code bypasses the autorelease pool.
id objc_retainAutoreleasedReturnValue(id object) {
  bool is_transferred = object == last_returned && get_header(object);
  last_returned = nil;
  if (!is_transferred) return objc_retain(object);
  if (pool_depth) pool_count--;
  return object;
}

id objc_unsafeClaimAutoreleasedReturnValue(id object) {
  objc_release(objc_retainAutoreleasedReturnValue(object));
  return object;
}

id objc_retainAutorelease(id object) { return objc_autorelease(objc_retain(object)); }
id objc_retainAutoreleaseReturnValue(id object) { return objc_autoreleaseReturnValue(objc_retain(object)); }

void objc_storeStrong(id *location, id object) {
  id old = *location;
  *location = objc_retain(object);
  objc_release(old);
}

id objc_claimAutoreleasedReturnValue(id object) { return objc_retainAutoreleasedReturnValue(object); }

void emulator_report_leaks(void) {
  metal_wait_until_idle();
  for (Header *header = (Header *)heap; (char *)header < heap + heap_used; header = (void *)header + header->size)
    if (header->references) fprintf(stderr, "emulator: leak %s\n", get_class((id)(header + 1))->data->name);
}

@implementation NSObject
+ (id)alloc { return objc_alloc(self); }
+ (id)new { return objc_alloc_init(self); }
- (id)init { return self; }
- (id)retain { return objc_retain(self); }
- (void)release { objc_release(self); }
- (id)autorelease { return objc_autorelease(self); }
- (void)dealloc {
  for (ClassRecord *class = get_class(self); class; class = class->parent) {
    void (*destruct)(id) = find_declared_method(class, ".cxx_destruct");
    if (destruct) destruct(self);
  }
}
@end

// Blocks, as Clang's Block Implementation Specification lays them out.
enum { ON_HEAP = 1 << 24, HAS_HELPERS = 1 << 25, FIELD_IS_OBJECT = 3, FIELD_IS_VARIABLE = 8 };
typedef struct { Count unused, size; void (*copy)(void *, const void *), (*dispose)(const void *); } BlockDescriptor;
typedef struct { void *isa; int flags, unused; void *invoke; BlockDescriptor *descriptor; } Block;
typedef struct Variable { void *isa; struct Variable *current; int flags, size; } Variable;

void *_NSConcreteStackBlock[32], *_NSConcreteGlobalBlock[32];

void *_Block_copy(const void *original) {
  const Block *block = original;
  Block *copy = memcpy(malloc(block->descriptor->size), block, block->descriptor->size);
  if (block->flags & HAS_HELPERS) block->descriptor->copy(copy, block);
  return copy;
}

void _Block_release(const void *copy) {
  const Block *block = copy;
  if (block->flags & HAS_HELPERS) block->descriptor->dispose(block);
  free((void *)block);
}

// A captured variable is moved to the heap and is never freed.
void _Block_object_assign(void *destination, void *source, int kind) {
  Variable *variable = source;
  if (kind == FIELD_IS_OBJECT) return (void)(*(id *)destination = objc_retain(source));
  if (kind != FIELD_IS_VARIABLE || variable->flags & HAS_HELPERS) LIMIT("a block that captures a field of kind %d", kind);
  if (!(variable->current->flags & ON_HEAP)) {
    Variable *moved = memcpy(malloc(variable->size), variable, variable->size);
    moved->flags |= ON_HEAP;
    variable->current = moved->current = moved;
  }
  *(Variable **)destination = variable->current;
}

void _Block_object_dispose(void *field, int kind) {
  if (kind == FIELD_IS_OBJECT) objc_release(field);
}
