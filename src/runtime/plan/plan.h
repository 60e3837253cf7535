/* A plan: a local function compiled, for one set of argument shapes, into steps over slots.
 *
 * Structs are gone; each leaf has a slot. Every slot is written by one step, until the layout lets
 * results share memory. */
#ifndef HANSA_RUNTIME_PLAN_PLAN_H
#define HANSA_RUNTIME_PLAN_PLAN_H

#include "base/list.h"
#include "base/map.h"
#include "ir/captures.h"
#include "ir/op.h"
#include "kernels/product.h"
#include "runtime/routine.h"

/* Slot 0 stands for an operand whose data is not read. The inputs follow it. */
enum { NO_SLOT = 0, FIRST_INPUT = 1 };
/* Elements that a chain handles at a time: few enough to stay in the first cache. A tile
 * is whole rows, so with long rows or a product it is larger. */
enum { TILE = 1024 };

typedef enum {
  SLOT_INPUT,
  SLOT_CONSTANT,
  SLOT_ARENA,
  SLOT_BOX /* a value that a step makes: a string, a sequence, or a size known only then */
} SlotKind;

typedef struct {
  SlotKind kind;
  size_t byte_count, offset; /* in the arena, or for a tile in the scratch space */
  Value *constant;
  struct Step *producer;
  size_t reads;
  bool escapes;     /* it is an output */
  bool tiled;       /* only one chain sees it, so it holds one tile */
  size_t next_done; /* see Step.first_done */
} Slot;

/* A slot seen under a shape. */
typedef struct {
  size_t slot;
  DType dtype;
  int rank; /* UNKNOWN if only the run can tell, and for strings and sequences */
  const int64_t *dims;
  bool reshaped; /* the slot's value, if it has one, has another shape */
  /* In a chain. The stride is the bytes to the next row, or 0 to stay. For a total, it is those to
   * the next segment's. */
  bool is_tile;
  size_t stride, tile_offset;
} Operand;

typedef enum {
  STEP_KERNEL,
  STEP_ELEMENTS, /* a loop whose operands are each as long as the result, or one element */
  /* The commonest such loops over one element, which take less than a call would. Only the last
   * pass makes them. A word is any 32 bits. */
  STEP_ADD_FLOATS,
  STEP_ADD_WORDS,
  STEP_SELECT_WORD,
  STEP_PRODUCT,
  STEP_UPDATE, /* a kernel's run_update, with its operands and then those of UPDATE_START */
  STEP_LOSS,   /* cross-entropy and its gradient: logits, labels and cotangent give both */
  STEP_COPY,
  STEP_TENSOR, /* a tensor operation whose shapes are unknown */
  STEP_VALUE,  /* any other row, or an external */
  STEP_IF,     /* the condition, then each branch's captures */
  STEP_WHILE,  /* the state, then the captures of the condition and of the body */
  STEP_LOOP    /* the sequence, the carry, then the body's captures */
} StepKind;

enum { PRODUCT_SCALE = PRODUCT_SUBTRAHEND + 1, PRODUCT_ADDEND_SCALE, PRODUCT_OPERANDS };
enum { UPDATE_START = 3, UPDATE_SCALE, UPDATE_OPERANDS };

enum { MOST_STREAMS = 8 };

/* Steps that run a tile of rows at a time. The rows fall into periods, which no call may cross. A
 * period falls into segments, which have totals of their own, and a segment into tiles. All of
 * these follow from the shapes, so no bit depends on which thread takes which segment. */
typedef struct {
  size_t step_count;
  size_t rows, period, segment, tile; /* in rows */
  size_t segment_count;               /* in a period */
  size_t cost;                        /* see Work */
  size_t tile_bytes, scratch_bytes;   /* the second includes the first */
  /* The large tensors that it passes over, and how many of its steps run for every tile. */
  const Operand *streams[MOST_STREAMS];
  size_t stream_count, busy_count;
} Chain;

typedef struct Step {
  StepKind kind;
  Operand *operands, *results;
  size_t operand_count, result_count;
  size_t count; /* elements, or for a copy bytes */
  Chain *chain; /* the one that it starts, or NULL */
  RowSplit rows;
  size_t rows_in_one; /* of its chain's rows, or 0 outside a chain */
  ElementLoop *loop;
  unsigned repeated;
  const Kernel *kernel;
  Product product;
  ProductKernel *small_kernel;
  double sign; /* of a product or an update */
  Routine *routines[2];
  const Node *call;
  size_t first_done; /* starts a list of the boxes that no later step reads, or is NO_SLOT */

  /* Only for compiling. */
  ElementFunction element;
  size_t scratch_bytes;
  size_t index, anchor; /* its place as traced, and that of the step it runs beside */
  bool dead;
} Step;

typedef struct {
  Arena arena; /* holds all that the plan points to */
  LIST(Slot) slots;
  LIST(Step *) steps;
  Operand *outputs;
  size_t arena_bytes, scratch_bytes;
  bool nests;  /* it runs other routines */
  View *views; /* by slot */
  LIST(size_t) boxes;
  char *linked;       /* the memory that `views` point into */
  const int64_t *key; /* the ranks and sizes of the open inputs */
} Plan;

/* Its inputs are the parameter's leaves, and then its captures. */
struct Routine {
  Machine *machine;
  const Node *lambda;
  size_t carried, parameter_count, input_count, output_count;
  CaptureList captures;
  const Type **input_types;
  View *inputs;    /* the caller sets these */
  bool *wanted;    /* by input: whether its data is read; valid once there is a plan */
  Value **outputs; /* see routine_advance */
  LIST(size_t) open_inputs, open_carried;
  Cursor cursor;
  bool rounds; /* see routine_round_products */

  Plan *plan; /* the one that ran last */
  Map plans_by_key;
  LIST(Plan *) plans;
  size_t cached_bytes;
  LIST(int64_t) key;
  Scratch memory;   /* its plans never run at once, so they share it */
  Scratch borrowed; /* in place of that, while a large plan runs */
  Routine *sibling; /* the same lambda, carrying another count */
};

bool machine_check_cancelled(const Machine *machine, Error *error);
Spares *machine_spares(const Machine *machine);
Unit *machine_unit(const Machine *machine);

/* The passes, in order. */
bool plan_trace(Plan *plan, Routine *routine, Error *error);
bool plan_rewrite(Plan *plan, const Routine *routine, Error *error);
/* These are parts of plan_rewrite. The last two may leave steps that nothing reads. */
bool plan_hasten_updates(Plan *plan, const Routine *routine, Error *error);
bool plan_remake(Plan *plan, const Routine *routine, Error *error);
bool plan_part_stretches(Plan *plan, Error *error);
bool plan_form_chains(Plan *plan, Error *error);
bool plan_lay_out(Plan *plan, const Routine *routine, Error *error);
void plan_shorten_calls(Plan *plan);

/* Orders the steps by their anchors, and then by their indices. */
void plan_sort_steps(Plan *plan);
/* Appends a step whose operands and results are still to be set. */
Step *plan_add_step(Plan *plan, StepKind kind, size_t operand_count, size_t result_count,
                    Error *error);
/* Gives result `index` of the step a new slot, of the shape that the result already has. */
bool plan_add_result(Plan *plan, Step *step, size_t index, SlotKind kind, Error *error);
Shape operand_shape(const Operand *operand);
size_t operand_elements(const Operand *operand);

/* Whether a tile of the step needs only the same tile of that operand. */
static inline bool step_reads_rows(const Step *step, size_t operand) {
  return operand < MAX_PARAMETERS && (step->rows.operands >> operand & 1) != 0;
}

/* A product that can make a small result from the rows of a large matrix. It belongs in the chain
 * that makes those rows, and so must not wait for whatever meets its result. */
static inline bool step_contracts(const Step *step) {
  const Product *product = &step->product;
  if (step->kind != STEP_PRODUCT) return false;
  RowSplit rows = product_rows(product);
  return rows.adds ||
         (rows.count > 0 && !product->transpose_left && product->depth >= 4 * product->columns &&
          rows.count * product->depth > LONGEST_ROW);
}

static inline bool step_is_kernel_of(const Step *step, const Op *op) {
  return step->kind == STEP_KERNEL && node_called_op(step->call) == op;
}

static inline bool step_adds_onto(const Step *step) {
  return step->kind == STEP_KERNEL && step->kernel->run == step->kernel->run_onto;
}

static inline View operand_view(const Plan *plan, const Operand *operand) {
  const View *view = &plan->views[operand->slot];
  if (operand->rank == UNKNOWN) return *view;
  return (View){view->data, operand->dims, operand->rank, operand->reshaped ? NULL : view->value};
}

static inline double read_scale(const View *views, const Operand *scale) {
  if (scale->slot == NO_SLOT) return 1;
  const void *number = views[scale->slot].data;
  return scale->dtype == DTYPE_FLOAT32 ? *(const float *)number : *(const double *)number;
}

static inline Scales step_scales(const View *views, const Step *step) {
  return (Scales){step->sign * read_scale(views, &step->operands[PRODUCT_SCALE]),
                  read_scale(views, &step->operands[PRODUCT_ADDEND_SCALE])};
}

void plan_run_chain(const Plan *plan, Step *const *steps, char *scratch);
bool plan_run(Plan *plan, char *scratch, Error *error);
bool plan_run_control(Plan *plan, const Step *step, Error *error);

/* Runs the routine on its `inputs`. Its plan's outputs stay valid until routine_finish, which must
 * follow a success. */
bool routine_run(Routine *routine, Error *error);
void routine_finish(Routine *routine);
/* One step in place: carried `inputs` that are not fixed own their values, which it replaces. The
 * caller takes the routine's `outputs` after the carried ones. */
bool routine_advance(Routine *routine, Error *error);
void routine_forget_plans(Routine *routine);

bool iterable_is_mapped_lazily(const Value *iterable);
/* For such an iterable, and the body of a sequence_map whose captures are set. The iterable of
 * results needs neither the routine nor its machine. */
Value *routine_map_iterable(const Routine *routine, Value *iterable, Error *error);

#endif
