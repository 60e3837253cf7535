#include "commands/disclosure.h"

#include <math.h>

#include "compiler/audit.h"
#include "compiler/expand.h"
#include "programs/digest.h"
#include "types/notation.h"

static bool attach_flow(json_object *flows, const Flow *flow, Error *error) {
  json_object *object = json_attach(flows, NULL, json_object_new_object(), error);
  Text type = {0};
  type_print(flow->type, &type);
  return json_attach_built(object, "type", &type, error) &&
         json_attach_number(object, "stage", (double)flow->stage + 1, error) &&
         json_attach_text(object, "flow", flow_kind_name(flow), error) &&
         json_attach_text(object, "through", flow->through, error) &&
         json_attach_flag(object, "secure", flow->secure, error) &&
         json_attach_flag(object, "individual", flow_is_individual(flow), error) &&
         json_attach_number(object, "bytes_per_client",
                            flow->byte_count == UNKNOWN ? NAN : (double)flow->byte_count, error) &&
         (flow->span.source == NULL ||
          json_attach_number(object, "line", (double)span_line(flow->span), error));
}

static bool add_audit(Builder *builder, const Node *lambda, bool dot, json_object *object,
                      Text *text) {
  Audit audit;
  if (!stages_possible(lambda) && !dot) {
    text_add(text,
             "It passes functions around or has other placements, so it has no stages to list.\n");
    return true;
  }
  if (!audit_create(builder, lambda, &audit)) return false;
  json_object *flows = json_attach(object, "flows", json_object_new_array(), builder->error);
  for (size_t i = 0; i < audit.count; i++)
    if (!attach_flow(flows, &audit.flows[i], builder->error)) return false;
  (dot ? audit_draw : audit_print)(&audit, text);
  return flows != NULL;
}

/* A worker is sent a stage at a time, so these are what its --allow takes. */
static bool add_stage_digests(Builder *builder, const Node *lambda, bool says, json_object *object,
                              Text *text) {
  Error *error = builder->error;
  Digests digests = {0};
  json_object *list = json_attach(object, "stage_digests", json_object_new_array(), error);
  bool ok = list != NULL && digest_stages(builder->types, lambda, &digests, error);
  for (size_t i = 0; ok && i < digests.count; i++) {
    ok = json_attach_text(list, NULL, digests.items[i].text, error);
    if (says)
      text_add(text, "a worker, or a site that trusts its coordinator, runs it with --allow %s\n",
               digests.items[i].text);
  }
  memory_free(digests.items);
  return ok;
}

static bool describe(Builder *builder, const char *name, const Node *lambda, json_object *object) {
  Digest digest;
  Text type = {0};
  type_print(lambda->type, &type);
  return json_attach_built(object, "type", &type, builder->error) &&
         digest_node(builder->types, lambda, &digest, builder->error) &&
         (name == NULL || json_attach_text(object, "function", name, builder->error)) &&
         json_attach_text(object, "digest", digest.text, builder->error);
}

bool disclosure_emit(Job *job, Compilation *compilation, const char *name, const Node *lambda,
                     DisclosureForm form) {
  bool dot = form.is_drawing;
  Builder *builder = &compilation->builder;
  /* What cannot be differentiated shows only when `grad` is expanded. */
  const Node *expanded = compile_expand(builder, lambda);
  if (expanded == NULL) return false;
  json_object *object = json_object_new_object();
  Text text = {0};
  bool ok = describe(builder, name, lambda, object);
  if (ok && !dot)
    text_add(&text, "%s%s%s\ndigest %s (of the whole; those for --allow are below)\n",
             name != NULL ? name : "", name != NULL ? ": " : "", json_member_text(object, "type"),
             json_member_text(object, "digest"));
  ok = ok && add_audit(builder, expanded, dot, object, &text) &&
       (dot || add_stage_digests(builder, lambda, !form.hides_stages, object, &text)) &&
       (form.job == NULL || json_attach_text(object, "job_digest", form.job->text, builder->error));
  if (ok && form.job != NULL)
    text_add(&text, "a site's owner approves this whole job with --allow %s\n", form.job->text);
  ok = ok && job_result(job, &text, object, builder->error);
  memory_free(text.items);
  json_object_put(object);
  return ok;
}

void disclosure_explain(Job *job) {
  job_emit(
      job,
      &(HansaEvent){
          .kind = HANSA_EVENT_RESULT,
          .text =
              "This is a report on data flow. It proves nothing about privacy: a total can still "
              "reveal what went into it, and \"secure\" only marks what a backend is asked to "
              "hide. With sites, --secure-aggregation masks every sum however it is marked, and "
              "what is returned at the clients stays there."});
}
