/* What moves between the server and a client. It reports data flow, and proves nothing. */
#ifndef HANSA_COMPILER_AUDIT_H
#define HANSA_COMPILER_AUDIT_H

#include "base/text.h"
#include "compiler/stages.h"

typedef enum {
  FLOW_BROADCAST,
  FLOW_SELECTED,
  FLOW_KEYS,
  FLOW_AGGREGATED,
  FLOW_COLLECTED,
  FLOW_RETURNED
} FlowKind;

typedef struct {
  FlowKind kind;
  size_t stage;        /* counting from 0 */
  const char *through; /* the operation, or "the result" */
  bool secure;
  const Type *type;   /* of one client's value */
  int64_t byte_count; /* or UNKNOWN */
  Span span;
} Flow;

typedef struct {
  Flow *flows; /* by stage */
  size_t count, stage_count;
} Audit;

static inline bool flow_reaches_client(const Flow *flow) { return flow->kind <= FLOW_SELECTED; }
/* Whether the server sees one client's value, and not only a total. */
static inline bool flow_is_individual(const Flow *flow) {
  return flow->kind >= FLOW_COLLECTED || (flow->kind == FLOW_KEYS && !flow->secure);
}

/* The lambda is closed and of any form. The builder's arena owns the flows. */
bool audit_create(Builder *builder, const Node *lambda, Audit *audit);
/* What one client receives or sends in all, as far as types tell. Its own results do not count. */
int64_t audit_bytes(const Audit *audit, bool to_client);
/* A word, such as "aggregated". */
const char *flow_kind_name(const Flow *flow);
void audit_print(const Audit *audit, Text *text);
/* In Graphviz's language. */
void audit_draw(const Audit *audit, Text *text);

#endif
