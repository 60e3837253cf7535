#include "base/threads/sharing.h"

#include <sched.h>
#include <string.h>

/* More pieces let threads end together, and fewer let a task prepare less often. */
enum { PIECES_A_THREAD = 4 };

/* Its owner takes pieces from the front and helpers from the back, so that from one kernel to the
 * next each tends to find its rows in its own cache. The board's lock guards all but `helpers`. */
typedef struct Offer {
  const Work *work;
  size_t piece_count, front, back;
  atomic_size_t helpers;
  struct Offer *next;
} Offer;

static _Thread_local Board *own_board;

Board *board_join(Board *board) {
  Board *earlier = own_board;
  own_board = board;
  return earlier;
}

/* It is held for a few instructions, and a mutex would put a thread to sleep for far longer. */
static void lock(Board *board) {
  while (atomic_exchange_explicit(&board->locked, true, memory_order_acquire)) sched_yield();
}

static void unlock(Board *board) {
  atomic_store_explicit(&board->locked, false, memory_order_release);
}

/* The offer leaves the board with its last piece. */
static bool take_piece(Board *board, Offer *offer, bool is_owner, size_t *piece) {
  lock(board);
  bool found = offer->front < offer->back;
  if (found) *piece = is_owner ? offer->front++ : --offer->back;
  if (found && offer->front == offer->back) {
    Offer **link = &board->offers;
    while (*link != offer) link = &(*link)->next;
    *link = offer->next;
    board->open_count--;
  }
  unlock(board);
  return found;
}

static void run_pieces(Board *board, Offer *offer, bool is_owner, void *scratch) {
  const Work *work = offer->work;
  Board *own = board_join(NULL);
  for (size_t piece; take_piece(board, offer, is_owner, &piece);)
    work->task(work->state, work->part_count * piece / offer->piece_count,
               work->part_count * (piece + 1) / offer->piece_count, scratch);
  board_join(own);
}

void share_with_helpers(const Work *work, void *scratch) {
  Board *board = own_board;
  size_t idle = board != NULL ? atomic_load_explicit(&board->idle_count, memory_order_relaxed) : 0;
  if (idle == 0) {
    work->task(work->state, 0, work->part_count, scratch);
    return;
  }
  size_t count = (idle + 1) * PIECES_A_THREAD, worthwhile = 2 * (work->cost / LEAST_SHARED_COST);
  if (count > worthwhile) count = worthwhile;
  if (count > work->part_count) count = work->part_count;
  Offer offer = {.work = work, .piece_count = count, .back = count};
  lock(board);
  offer.next = board->offers;
  board->offers = &offer;
  board->open_count++;
  unlock(board);
  if (board->sleeper_count > 0) board->wake(board->state);
  run_pieces(board, &offer, true, scratch);
  while (offer.helpers > 0) sched_yield();
}

enum { COPIED_AT_ONCE = 256 * 1024 };

typedef struct {
  char *target;
  const char *source;
  size_t byte_count;
} Copy;

static void copy_parts(const void *state, size_t first, size_t end, void *scratch) {
  (void)scratch;
  const Copy *copy = state;
  size_t start = first * COPIED_AT_ONCE, stop = end * COPIED_AT_ONCE;
  memcpy(copy->target + start, copy->source + start,
         (stop < copy->byte_count ? stop : copy->byte_count) - start);
}

void shared_copy(void *target, const void *source, size_t byte_count) {
  if (byte_count >= 2 * COPIED_AT_ONCE)
    share_with_helpers(&(Work){copy_parts, &(Copy){target, source, byte_count},
                               (byte_count - 1) / COPIED_AT_ONCE + 1, .cost = byte_count / 8},
                       NULL);
  else if (byte_count > 0)
    memcpy(target, source, byte_count);
}

bool board_help(Board *board, Scratch *scratch) {
  if (board->open_count == 0) return false;
  lock(board);
  Offer *offer = board->offers;
  for (Offer *other = offer; other != NULL; other = other->next)
    if (other->helpers < offer->helpers) offer = other;
  if (offer != NULL) offer->helpers++;
  unlock(board);
  if (offer == NULL) return false;
  /* Without the memory, it leaves the work to its owner. */
  bool helps = scratch_reserve(scratch, offer->work->scratch_bytes, &(Error){0});
  if (helps) run_pieces(board, offer, false, scratch->bytes);
  offer->helpers--;
  return helps;
}
