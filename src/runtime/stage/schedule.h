/* Prepares all the stages of a program for running: a closed function for each step, and the
 * registers that carry values between them. A register holds a server's value without its
 * placement, or a whole value at the clients. */
#ifndef HANSA_RUNTIME_STAGE_SCHEDULE_H
#define HANSA_RUNTIME_STAGE_SCHEDULE_H

#include "compiler/stages.h"
#include "ir/captures.h"
#include "runtime/stage/pass.h"

enum { NO_REGISTER = 0 };

typedef LIST(size_t) Registers;

typedef struct {
  const Node *function; /* (<P,<reads>> -> R) */
  Registers reads;
} Piece;

typedef struct {
  const Exchange *exchange;
  bool keys_vary;
  size_t operands[3]; /* the keys, the largest key and the value */
  Piece selector;
  size_t result;
} Selection;

/* The members of one register become the elements of a sequence in another. */
typedef struct {
  size_t members, sequence;
} Collection;

/* What an exchange moves in one direction. */
typedef struct {
  const Op *op;
  bool to_clients;
  const Type *member;
  size_t value; /* NO_REGISTER if the type alone gives its size */
  bool varies;  /* the register holds a value at the clients */
} Transfer;

/* A stage, in the order that its parts run. */
typedef struct {
  Piece server; /* its result is a struct, with a field for each of `written` */
  Registers written;
  LIST(Selection) selections;
  Pass pass;            /* all NULL if the clients have nothing to do */
  CaptureList captures; /* what the fields of its S stand for */
  size_t shared, accumulator;
  Registers columns, kept;
  LIST(Collection) collections;
  LIST(Transfer) transfers;
  Registers released; /* nothing later reads them */
} Phase;

typedef struct {
  const Stages *stages;
  Registers inputs, outputs; /* by port */
  Phase *phases;             /* by stage */
  size_t register_count;
} Schedule;

/* Transfers are listed only if `observed`. The builder's arena owns the result. */
const Schedule *schedule_create(Builder *builder, const Stages *stages, bool observed);

#endif
