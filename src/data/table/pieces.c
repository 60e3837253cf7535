#include "data/table/pieces.h"

#include <locale.h>

#include "data/records/relay.h"
#include "data/table/store.h"

/* The lanes follow these, and the last leg hands in. */
enum { LEG_CUT, LEG_ROWS, LEG_FIRST_LANE };
_Static_assert(LEG_FIRST_LANE + MAX_LANES < MAX_LEGS, "each lane is a leg");

typedef struct {
  Relay relay;
  Reading *reading;
  TableFile *file;
  CellReader reader; /* for each thread to copy */
  locale_t locale;
  atomic_size_t piece_count, first_failed;
  bool is_all_cut;
  bool ok;
  Error *error;
} Work;

/* What one thread has of its piece. */
typedef struct {
  Piece piece;
  KeptRows rows;
  LIST(Cell) cells;
  CellReader reader;
  Arena arena;
  Faults faults;
  Error error;
} Hand;

static bool add_rows(Work *work, Hand *hand) {
  Reading *reading = work->reading;
  Error *error = &hand->error;
  reading->reader.faults = &hand->faults;
  hand->rows.count = 0;
  if (!table_file_enter(work->file, &hand->piece, error)) return false;
  for (Record row;;) {
    bool is_kept;
    if (!table_file_next(work->file, &hand->piece, &row, error)) return false;
    if (row.count == 0) break;
    if (!reading_add_row(reading, &row, &is_kept, error) ||
        (is_kept && !list_push(&hand->rows, row, error)))
      return false;
  }
  hand->cells.count =
      reading->request->frame == NULL ? hand->rows.count * reading->table->stored.count : 0;
  return list_reserve(&hand->cells, hand->cells.count, error);
}

static bool hand_in(Table *table, Hand *hand) {
  size_t count = hand->cells.count;
  if (!list_reserve(&table->cells, table->cells.count + count, &hand->error)) return false;
  if (count > 0)
    memcpy(table->cells.items + table->cells.count, hand->cells.items, count * sizeof(Cell));
  table->cells.count += count;
  return faults_move(&table->faults, &hand->faults, &hand->error);
}

static bool run_leg(Work *work, Hand *hand, size_t leg, size_t last) {
  Table *table = work->reading->table;
  if (leg == LEG_ROWS) return add_rows(work, hand);
  if (leg == last) return hand_in(table, hand);
  return store_lane(&hand->reader, table, leg - LEG_FIRST_LANE, &hand->rows, hand->cells.items,
                    &hand->error);
}

static void note_failure(Work *work, size_t piece) {
  size_t known = work->first_failed;
  while (piece < known && !atomic_compare_exchange_weak(&work->first_failed, &known, piece))
    continue;
}

/* Gives false if there was none to take. The pieces before one that fails still run to their end,
 * since an error of theirs would come first. Those after it only pass their turns. */
static bool take_piece(Work *work, Hand *hand) {
  size_t piece = work->piece_count++,
         last = LEG_FIRST_LANE + table_count_lanes(work->reading->table);
  relay_enter(&work->relay, LEG_CUT, piece);
  bool is_over = work->is_all_cut || work->first_failed < piece,
       ok = is_over || table_file_cut(work->file, &hand->piece, &hand->error);
  work->is_all_cut = is_over || !ok || hand->piece.end != PIECE_GOES_ON;
  relay_leave(&work->relay, LEG_CUT);
  if (is_over) return false;
  ok = ok && table_file_split(work->file, &hand->piece, &hand->error);
  for (size_t leg = LEG_ROWS; leg <= last; leg++) {
    relay_enter(&work->relay, leg, piece);
    ok = ok && (work->first_failed < piece || run_leg(work, hand, leg, last));
    if (!ok) note_failure(work, piece);
    if (!ok && leg == last && work->ok) work->ok = false, *work->error = hand->error;
    relay_leave(&work->relay, leg);
  }
  return true;
}

static void take_pieces(void *state, size_t thread) {
  (void)thread;
  Work *work = state;
  locale_t own = uselocale(work->locale);
  Hand hand = {.reader = work->reader, .faults.is_draft = true};
  hand.faults.flags.arena = &hand.arena;
  hand.reader.faults = &hand.faults;
  while (take_piece(work, &hand)) continue;
  records_destroy(&hand.piece.records);
  memory_free(hand.rows.items);
  memory_free(hand.cells.items);
  cell_reader_destroy(&hand.reader);
  faults_clear(&hand.faults);
  arena_destroy(&hand.arena);
  uselocale(own);
}

bool pieces_read(Reading *reading, TableFile *file, Error *error) {
  /* A converter's own process sets its pace, and lent columns each have one place for their text.
   */
  bool is_shared =
      file->head.end == PIECE_GOES_ON && file->kind == TABLE_DELIMITED && file->lent.items == NULL;
  if (is_shared && reading->table->pool == NULL &&
      (reading->table->pool = pool_create(reading->request->options->thread_count, error)) == NULL)
    return false;
  const CellReader *reader = &reading->reader;
  Work work = {RELAY_START,
               reading,
               file,
               {reader->request, file, .most_remembered = reader->most_remembered},
               uselocale((locale_t)0),
               .first_failed = SIZE_MAX,
               .ok = true,
               .error = error};
  pool_run(reading->table->pool, is_shared ? MAX_LEGS : 1, take_pieces, &work);
  relay_destroy(&work.relay);
  reading->reader.faults = &reading->table->faults;
  return work.ok;
}
