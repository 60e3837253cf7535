/* Clients fall into blocks by position. Threads take blocks as they come free, and the blocks'
 * accumulators are merged in order of index. Where order cannot matter, a thread keeps one
 * accumulator for all its blocks. */
#include "runtime/stage/pass.h"

#include <limits.h>
#include <math.h>
#include <pthread.h>
#include <string.h>

#include "ir/captures.h"

/* What one thread needs to run clients and to merge. */
typedef struct {
  Routine *work, *merge;
  View *views;    /* the leaves of A, S and C; `work` reads S and C, and `merge` A and S */
  Value **values; /* the loaded members, and then the leaves of K */
} Worker;

struct PassRunner {
  const Pass *pass;
  Team *team;
  const Type *state, *shared, *columns, *kept;
  Worker *workers;
  size_t thread_count;
  View *zero;
  unsigned *unread; /* for each column, a bit for each field that `work` never reads */
  size_t window;    /* how far the blocks in progress may run ahead of those merged */
  Carry *carries;
  bool has_run;

  /* The call in progress. The lock guards all from `idle` on. */
  PassCall *call;
  Activity activity;
  size_t block_size, block_count;
  pthread_mutex_t lock;
  pthread_cond_t merged_more;
  Carry **idle, **finished; /* a stack, and a ring by block */
  size_t idle_count, next_block, merged_count, ended_count;
  Carry *total;
  bool merging;
  size_t failed_block; /* or SIZE_MAX */
  Error *error;
};

/* Where accumulators are small, a wider window keeps one large client from holding others up. */
static size_t window_for(const Type *state, size_t thread_count) {
  enum { FEWEST = 2, MOST = 16, BYTES_A_THREAD = 1024 * 1024 };
  size_t byte_count = 1;
  for (size_t i = 0; i < state->leaf_count && byte_count < BYTES_A_THREAD; i++) {
    const Type *leaf = type_leaf(state, i);
    byte_count += type_is_fixed(leaf) ? shape_bytes(&leaf->shape) : BYTES_A_THREAD;
  }
  size_t each = BYTES_A_THREAD / byte_count;
  return thread_count * (each < FEWEST ? FEWEST : each > MOST ? MOST : each);
}

static bool find_unread(PassRunner *runner, Error *error) {
  const Node *work = runner->pass->planned;
  size_t first = work->type->parameter->fields[2].first_leaf;
  CaptureList read = {0};
  runner->unread = memory_allocate(runner->columns->count, sizeof(unsigned), error);
  bool ok = runner->unread != NULL && captures_find(work->lambda.body, &read, error);
  for (size_t i = 0; ok && i < runner->columns->count; i++) {
    const Field *column = &runner->columns->fields[i];
    for (size_t j = 0; j < column->type->count && j < CHAR_BIT * sizeof(unsigned); j++) {
      const Field *field = &column->type->fields[j];
      size_t start = first + column->first_leaf + field->first_leaf, at = 0;
      while (at < read.count && read.items[at].leaf - start >= field->type->leaf_count) at++;
      runner->unread[i] |= (unsigned)(at == read.count) << j;
    }
  }
  memory_free(read.items);
  return ok;
}

PassRunner *pass_runner_create(const Pass *pass, Team *team, Error *error) {
  PassRunner *runner = memory_allocate(1, sizeof *runner, error);
  if (runner == NULL) return NULL;
  const Field *fields = pass->work->type->parameter->fields;
  size_t thread_count = pool_thread_count(team->pool),
         window = window_for(fields[0].type, thread_count);
  *runner = (PassRunner){.pass = pass,
                         .team = team,
                         .state = fields[0].type,
                         .shared = fields[1].type,
                         .columns = fields[2].type,
                         .kept = pass->work->type->result->fields[1].type,
                         .thread_count = thread_count,
                         .window = window};
  pthread_mutex_init(&runner->lock, NULL);
  pthread_cond_init(&runner->merged_more, NULL);
  runner->workers = memory_allocate(thread_count, sizeof(Worker), error);
  runner->zero = memory_allocate(runner->state->leaf_count, sizeof(View), error);
  runner->carries = memory_allocate(window + 1, sizeof(Carry), error);
  runner->idle = memory_allocate(window + 1, sizeof(Carry *), error);
  runner->finished = memory_allocate(window, sizeof(Carry *), error);
  if (runner->workers != NULL && runner->zero != NULL && runner->carries != NULL &&
      runner->idle != NULL && runner->finished != NULL && find_unread(runner, error))
    return runner;
  pass_runner_destroy(runner);
  return NULL;
}

void pass_runner_destroy(PassRunner *runner) {
  if (runner == NULL) return;
  for (size_t i = 0; runner->workers != NULL && i < runner->thread_count; i++) {
    memory_free(runner->workers[i].views);
    memory_free((void *)runner->workers[i].values);
  }
  for (size_t i = 0; runner->carries != NULL && i <= runner->window; i++)
    carry_destroy(&runner->carries[i]);
  pthread_cond_destroy(&runner->merged_more);
  pthread_mutex_destroy(&runner->lock);
  memory_free(runner->workers);
  memory_free(runner->zero);
  memory_free(runner->unread);
  memory_free(runner->carries);
  memory_free((void *)runner->idle);
  memory_free((void *)runner->finished);
  memory_free(runner);
}

static bool prepare_worker(PassRunner *runner, size_t thread, Error *error) {
  Worker *worker = &runner->workers[thread];
  const Pass *pass = runner->pass;
  size_t carried = runner->state->leaf_count;
  /* Aligned, so that no two threads write to one cache line. */
  size_t view_count = pass->work->type->parameter->leaf_count + 2;
  if (worker->views == NULL)
    worker->views = memory_allocate_aligned(view_count, sizeof(View), error);
  if (worker->values == NULL)
    worker->values = memory_allocate_aligned(runner->columns->count + runner->kept->leaf_count + 8,
                                             sizeof(Value *), error);
  if (worker->views == NULL || worker->values == NULL) return false;
  memset(worker->views, 0, view_count * sizeof(View));
  worker->work = team_routine(runner->team, thread, pass->planned, carried, error);
  worker->merge = team_routine(runner->team, thread, pass->merge, carried, error);
  if (worker->work != NULL && runner->team->rounds) routine_round_products(worker->work);
  value_views(runner->call->shared, runner->shared, worker->views + carried);
  return worker->work != NULL && worker->merge != NULL;
}

/* Takes the leaves, also on failure. */
static bool keep(const PassRunner *runner, Value *const *leaves, size_t client, Error *error) {
  bool ok = true;
  for (size_t i = 0; i < runner->kept->count; i++) {
    const Field *field = &runner->kept->fields[i];
    Value *member = value_from_leaves(field->type, leaves + field->first_leaf, error);
    runner->call->kept[i]->items[client] = member;
    ok = ok && member != NULL;
  }
  return ok;
}

/* That client's member of the first column that holds sequences in memory, or NULL. */
static const Value *listed_batches(const PassRunner *runner, size_t client) {
  for (size_t i = 0; i < runner->columns->count; i++) {
    const Value *column = runner->call->columns[i];
    if (column->items != NULL && client < column->count &&
        type_contains(runner->columns->fields[i].type, TYPE_SEQUENCE))
      return column->items[client];
  }
  return NULL;
}

static Value *load_member(const PassRunner *runner, size_t index, size_t client, View *views,
                          Error *error) {
  const Value *column = runner->call->columns[index];
  const Type *type = runner->columns->fields[index].type;
  bool in_part = column->items == NULL && column->backing->load_fields != NULL;
  Value *member =
      in_part ? column->backing->load_fields(column->state, client, runner->unread[index], error)
              : value_member(column, client, error);
  if (member != NULL && !in_part) value_views(member, type, views);
  for (size_t i = 0; member != NULL && in_part && i < type->count; i++)
    if (member->items[i] != NULL)
      value_views(member->items[i], type->fields[i].type, views + type->fields[i].first_leaf);
  return member;
}

static bool run_client(const PassRunner *runner, Worker *worker, Carry *carry, size_t client,
                       Error *error) {
  const Type *columns = runner->columns;
  View *inputs = worker->views + runner->state->leaf_count;
  Value **members = worker->values, **outputs = members + columns->count;
  size_t loaded = 0;
  for (; loaded < columns->count; loaded++) {
    View *views = inputs + runner->shared->leaf_count + columns->fields[loaded].first_leaf;
    if ((members[loaded] = load_member(runner, loaded, client, views, error)) == NULL) break;
  }
  sequence_expect(listed_batches(runner, client + 1));
  bool prints = runner->pass->work->prints;
  if (prints) activity_enter_client(client);
  bool ok = loaded == columns->count && routine_step(worker->work, carry, inputs, outputs, error) &&
            keep(runner, outputs, client, error);
  if (prints) activity_leave_client();
  sequence_expect(NULL);
  for (size_t i = 0; i < loaded; i++) value_release(members[i]);
  return ok || fail_note(error, "at client %zu", client);
}

static bool clear_carry(const PassRunner *runner, Carry *carry, Error *error) {
  if (carry->bytes == NULL) {
    carry_destroy(carry);
    if (!carry_create(carry, runner->state, error)) return false;
  }
  return carry_load(carry, runner->zero, error);
}

static bool run_block(const PassRunner *runner, Worker *worker, Carry *carry, size_t block,
                      Error *error) {
  if (!check_cancelled(runner->team->cancelled, error)) return false;
  size_t first = block * runner->block_size, left = runner->call->client_count - first;
  for (size_t i = 0; i < left && i < runner->block_size; i++)
    if (!run_client(runner, worker, carry, first + i, error)) return false;
  return true;
}

static void note_failure(PassRunner *runner, size_t block, const Error *error) {
  if (block < runner->failed_block) *runner->error = *error;
  if (block < runner->failed_block) runner->failed_block = block;
  pthread_cond_broadcast(&runner->merged_more);
}

/* With the lock held, which it gives up while it merges. */
static void merge_finished(PassRunner *runner, Worker *worker, Error *error) {
  while (!runner->merging && runner->merged_count < runner->failed_block) {
    Carry **place = &runner->finished[runner->merged_count % runner->window], *next = *place;
    if (next == NULL) return;
    *place = NULL;
    if (runner->total == NULL) {
      runner->total = next;
    } else {
      runner->merging = true;
      pthread_mutex_unlock(&runner->lock);
      for (size_t i = 0; i < runner->state->leaf_count; i++) worker->views[i] = next->leaves[i];
      bool ok = routine_step(worker->merge, runner->total, worker->views, NULL, error);
      pthread_mutex_lock(&runner->lock);
      runner->merging = false;
      runner->idle[runner->idle_count++] = next;
      if (!ok) note_failure(runner, runner->merged_count, error);
    }
    runner->merged_count++;
    pthread_cond_broadcast(&runner->merged_more);
  }
}

static void run_blocks(void *state, size_t thread) {
  PassRunner *runner = state;
  Worker *worker = &runner->workers[thread];
  Error error = {0};
  bool ready = prepare_worker(runner, thread, &error);
  pthread_mutex_lock(&runner->lock);
  if (!ready) note_failure(runner, 0, &error);
  while (runner->next_block < runner->block_count && runner->failed_block == SIZE_MAX) {
    if (runner->next_block - runner->merged_count == runner->window) {
      pthread_cond_wait(&runner->merged_more, &runner->lock);
      continue;
    }
    size_t block = runner->next_block++;
    Carry *carry = runner->idle[--runner->idle_count];
    pthread_mutex_unlock(&runner->lock);
    bool ok = clear_carry(runner, carry, &error) && run_block(runner, worker, carry, block, &error);
    pthread_mutex_lock(&runner->lock);
    if (ok)
      runner->finished[block % runner->window] = carry;
    else
      note_failure(runner, block, &error);
    merge_finished(runner, worker, &error);
  }
  pthread_mutex_unlock(&runner->lock);
}

/* The threads' accumulators take the places of blocks, in the order that the threads end. */
static void run_blocks_unordered(PassRunner *runner, size_t thread) {
  Worker *worker = &runner->workers[thread];
  Carry *carry = &runner->carries[thread];
  Error error = {0};
  bool ok = prepare_worker(runner, thread, &error) && clear_carry(runner, carry, &error);
  size_t block = 0;
  pthread_mutex_lock(&runner->lock);
  while (ok && runner->next_block < runner->block_count && runner->failed_block == SIZE_MAX) {
    block = runner->next_block++;
    pthread_mutex_unlock(&runner->lock);
    ok = run_block(runner, worker, carry, block, &error);
    pthread_mutex_lock(&runner->lock);
  }
  if (ok) {
    runner->finished[runner->ended_count++] = carry;
    merge_finished(runner, worker, &error);
  } else {
    note_failure(runner, block, &error);
  }
  pthread_mutex_unlock(&runner->lock);
}

static void run_thread(void *state, size_t thread) {
  Activity own = *activity();
  *activity() = ((PassRunner *)state)->activity;
  HansaSpan span = trace_open("Stage", "Thread");
  if (((PassRunner *)state)->pass->is_unordered)
    run_blocks_unordered(state, thread);
  else
    run_blocks(state, thread);
  trace_close(&span, true);
  *activity() = own;
}

/* Large enough that merging costs little, and small enough that threads end together. */
static size_t block_size_for(size_t client_count) {
  size_t size = (size_t)sqrt((double)client_count) / 4;
  return size > 0 ? size : 1;
}

static Value *fold_blocks(PassRunner *runner, PassCall *call, Value *zero, Error *error) {
  if (call->client_count == 0) return value_retain(zero);
  value_views(zero, runner->state, runner->zero);
  runner->call = call;
  runner->error = error;
  runner->block_size = block_size_for(call->client_count);
  runner->block_count = (call->client_count - 1) / runner->block_size + 1;
  runner->next_block = runner->merged_count = runner->ended_count = 0;
  runner->failed_block = SIZE_MAX;
  runner->total = NULL;
  runner->idle_count = runner->pass->is_unordered ? 0 : runner->window + 1;
  for (size_t i = 0; i < runner->idle_count; i++) runner->idle[i] = &runner->carries[i];
  for (size_t i = 0; i < runner->window; i++) runner->finished[i] = NULL;
  runner->activity = *activity();
  bool limited = call->thread_limit > 0 && call->thread_limit < runner->block_count;
  pool_run(runner->team->pool, limited ? call->thread_limit : runner->block_count, run_thread,
           runner);
  return runner->failed_block == SIZE_MAX ? carry_value(runner->total, error) : NULL;
}

static Value *make_zero(const PassRunner *runner, Value *shared, Error *error) {
  Routine *routine = team_routine(runner->team, 0, runner->pass->zero, 0, error);
  return routine != NULL ? routine_call_closed(routine, NULL, shared->items, error) : NULL;
}

Value *pass_load_client(const Pass *pass, const PassCall *call, size_t client, Error *error) {
  size_t count = pass_column_count(pass);
  Value *columns = value_container(VALUE_STRUCT, count, error);
  for (size_t i = 0; columns != NULL && i < count; i++)
    columns = value_fill(columns, i, value_member(call->columns[i], client, error));
  return columns;
}

bool pass_drop_kept(PassCall *call, size_t count) {
  for (size_t i = 0; i < count; i++) value_release(call->kept[i]);
  return false;
}

bool pass_make_kept(const Pass *pass, PassCall *call, Error *error) {
  for (size_t i = 0; i < pass_kept_count(pass); i++)
    if ((call->kept[i] = value_federated(&placement_clients, call->client_count, error)) == NULL)
      return pass_drop_kept(call, i);
  return true;
}

bool pass_run(PassRunner *runner, PassCall *call, Error *error) {
  if (!pass_make_kept(runner->pass, call, error)) return false;
  Value *zero = make_zero(runner, call->shared, error);
  call->accumulator = zero != NULL ? fold_blocks(runner, call, zero, error) : NULL;
  value_release(zero);
  /* A pass that has run only once may never run again, so it keeps no accumulators. */
  for (size_t i = 0; !runner->has_run && i <= runner->window; i++)
    carry_destroy(&runner->carries[i]);
  runner->has_run = true;
  return call->accumulator != NULL || pass_drop_kept(call, runner->kept->count);
}
