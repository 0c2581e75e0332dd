// Runs consecutive operators together, a few rows at a time. The input of an ADD, PRELU or PAD is then still in the L1
// cache, and the threads synchronize once per chain instead of once per operator. The results are bit-identical.

#include "stage.h"

#define MAX_STAGES 8
#define BLOCK_BYTES 8192
#define BLOCKS_PER_THREAD 4

struct chain {
  struct stage stages[MAX_STAGES];
  size_t count, block;
};

// XNNPACK reuses a tensor's memory for a later tensor. In a chain, that is safe only if each row keeps its address.
static bool spans_conflict(struct span a, struct span b) {
  const bool is_same = a.start == b.start && a.row_bytes && a.row_bytes == b.row_bytes;
  return a.start < b.end && b.start < a.end && !is_same;
}

static bool can_follow(const struct stage* earlier, const struct stage* later) {
  for (size_t i = 0; i < 2; i++) {
    if (spans_conflict(earlier->inputs[i], later->output) || spans_conflict(earlier->output, later->inputs[i])) return false;
  }
  return !spans_conflict(earlier->output, later->output) && earlier->rows == later->rows;
}

static bool can_append(const struct chain* chain, const struct stage* next) {
  for (size_t i = 0; i < chain->count; i++) {
    const struct stage* existing_stage = &chain->stages[i];
    const size_t unit = max(existing_stage->unit, next->unit), tile = max(existing_stage->tile, next->tile);
    const bool is_wasteful = unit > 1 && (round_up(unit, tile) - unit) * 16 > unit;
    if (!can_follow(existing_stage, next) || unit % existing_stage->unit || unit % next->unit || is_wasteful) return false;
  }
  return true;
}

static size_t compute_block_rows(const struct chain* chain, size_t thread_count) {
  size_t unit = 1, tile = 1, row_bytes = 1;
  for (size_t i = 0; i < chain->count; i++) {
    unit = max(unit, chain->stages[i].unit);
    tile = max(tile, chain->stages[i].tile);
    row_bytes = max(row_bytes, chain->stages[i].output.row_bytes);
  }
  const size_t step = unit > 1 ? unit : tile;
  const size_t rows_per_task = thread_count > 1 ? chain->stages[0].rows / (BLOCKS_PER_THREAD * thread_count) : SIZE_MAX;
  return max(1, min(BLOCK_BYTES / row_bytes, rows_per_task) / step) * step;
}

static void run_blocks(const struct chain* chain, size_t first, size_t count) {
  for (const size_t end = first + count; first < end; first += chain->block) {
    for (const struct stage* current_stage = chain->stages; current_stage < chain->stages + chain->count; current_stage++) {
      current_stage->run(current_stage, first, min(chain->block, end - first));
    }
  }
}

// patches/xnnpack-fast.patch calls this before each operator. Returns the number of operators run, starting at
// `first`.
size_t fast_run(const struct xnn_runtime* runtime, size_t first) {
  struct chain chain;
  size_t end = first;
  for (chain.count = 0; end < runtime->num_ops && chain.count < MAX_STAGES; end++) {
    const struct xnn_operator_data* data = &runtime->opdata[end];
    struct stage* next = &chain.stages[chain.count];
    if (!data->operator_objects[0] && chain.count) continue;  // XNNPACK has fused this operator into another.
    if (!fast_init_stage(runtime, data, next) || !can_append(&chain, next)) break;
    chain.count++;
  }
  if (chain.count == 0 || (chain.count == 1 && !chain.stages[0].is_faster_alone)) return 0;

  const size_t thread_count = pthreadpool_get_threads_count(runtime->threadpool), rows = chain.stages[0].rows;
  chain.block = compute_block_rows(&chain, thread_count);
  if (thread_count > 1 && rows < 2 * thread_count * chain.block) return 0;  // XNNPACK can also parallelize over columns.
  const bool is_last = runtime->opdata[end - 1].flags & XNN_FLAG_DONT_SPIN_WORKERS;
  pthreadpool_parallelize_1d_tile_1d_dynamic(
      runtime->threadpool, (pthreadpool_task_1d_tile_1d_dynamic_t)run_blocks, &chain, rows, chain.block,
      PTHREADPOOL_FLAG_DISABLE_DENORMALS | (is_last ? PTHREADPOOL_FLAG_YIELD_WORKERS : 0));
  return end - first;
}
