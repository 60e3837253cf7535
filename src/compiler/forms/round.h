/* What the forms of a round, (<S@SERVER,{D}@CLIENTS> -> ...), share. */
#ifndef HANSA_COMPILER_FORMS_ROUND_H
#define HANSA_COMPILER_FORMS_ROUND_H

#include "compiler/forms.h"
#include "compiler/passes.h"

/* Checks the parameter, keeps the names, and gives the stages of the normalised lambda. A third
 * result that holds nothing is dropped. */
const Stages *round_stages(Builder *builder, const Node *lambda, Bundle *form);
/* Checks that the result is <state,output> at the server, and perhaps an output at the clients. */
void round_check_result(Builder *builder, const Stages *stages, bool with_client_output);
/* Refuses whatever must wait for an aggregation, or for the clients' keys. */
void round_check_one_trip(Builder *builder, const Stages *stages);
/* Refuses the first exchange in the list that the filter, which may be NULL, does not pass. */
void round_allow_only(Builder *builder, const Bundle *form, const ExchangeList *exchanges,
                      bool (*filter)(const Exchange *exchange));

/* What the node and the first stage's client work read from the server. The caller frees it. */
CaptureList round_context(Builder *builder, const Stages *stages, const Node *wanted);
/* (S -> C), and then (<D,C> -> wanted) or (<C,D> -> wanted). */
const Node *round_prepare(Cut *cut, const Stages *stages, const CaptureList *context);
const Node *round_work(Builder *builder, const Stages *stages, const CaptureList *context,
                       const Node *wanted, bool data_first);

/* Opens the round's lambda, from the members of its two parameters. */
const Node *round_open(Builder *builder, Scope *scope, const Bundle *form, const Type *state,
                       const Type *data);
/* Refuses parts that are not local functions. */
void round_check_local(Builder *builder, const Bundle *form);

#endif
