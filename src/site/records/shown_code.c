#include "site/records/shown_code.h"

#include "ir/print.h"
#include "jobs/train_request.h"
#include "site/records/requests.h"

static bool refuse(const char *why, const json_object *request, Error *error) {
  error_set_code(error, CODE_DENIED, "the job has code of its own, which %s", why);
  return fail_hint(error,
                   "use parts that `hansa show` lists, or show the code to the site's owner, who "
                   "can start the site with --allow %s",
                   json_member_text(request, "job"));
}

/* A lone CR ends a comment too, so it must show as the end of a line. */
static bool attach_lines(json_object *parent, const char *key, String source, Error *error) {
  Text text = {0};
  for (size_t i = 0; i < source.length; i++)
    if (source.bytes[i] != '\r' || i + 1 == source.length || source.bytes[i + 1] != '\n')
      text_add_bytes(&text, source.bytes[i] == '\r' ? "\n" : &source.bytes[i], 1);
  return json_attach_built(parent, key, &text, error);
}

static bool attach_sources(const Wire__ClientRequest *asked, json_object *request, Error *error) {
  json_object *sources = json_attach(request, "sources", json_object_new_object(), error),
              *parts = json_attach(request, "parts", json_object_new_object(), error);
  for (size_t i = 0; i < asked->n_code; i++) {
    const Wire__Code *code = asked->code[i];
    if (code->kind != WIRE__CODE__KIND__STAGE &&
        !attach_lines(code->kind == WIRE__CODE__KIND__SOURCE ? sources : parts, code->name,
                      bytes_of(code->content), error))
      return false;
  }
  return sources != NULL && parts != NULL;
}

static bool attach_stage(Types *types, String bytes, json_object *stages, Error *error) {
  Arena arena = {0};
  const Node *node = protobuf_to_node(&(Builder){.arena = &arena, .types = types, .error = error},
                                      bytes.bytes, bytes.length, &(Resolver){.only_shows = true});
  Text text = {0};
  if (node != NULL) node_print(node, &text);
  arena_destroy(&arena);
  return node != NULL && json_attach_built(stages, NULL, &text, error);
}

static bool attach_stages(Types *types, const Wire__ClientRequest *asked, json_object *request,
                          Error *error) {
  json_object *stages = json_attach(request, "stages", json_object_new_array(), error);
  if (asked->n_code != asked->n_stages) return refuse("was not all sent", request, error);
  for (size_t i = 0; i < asked->n_code; i++) {
    String bytes = bytes_of(asked->code[i]->content);
    if (strcmp(digest_bytes(bytes.bytes, bytes.length).text, asked->stages[i]) != 0)
      return refuse("is not the code that it lists", request, error);
    if (!attach_stage(types, bytes, stages, error)) return false;
  }
  return stages != NULL;
}

bool shown_code_attach(Types *types, const Wire__ClientRequest *asked, json_object *request,
                       Error *error) {
  size_t byte_count = 0;
  bool has_source = false;
  for (size_t i = 0; i < asked->n_code; i++) {
    byte_count += asked->code[i]->content.len + strlen(asked->code[i]->name);
    has_source |= asked->code[i]->kind == WIRE__CODE__KIND__SOURCE;
  }
  if (byte_count > MAX_SHOWN_BYTES) return refuse("is too large to show", request, error);
  /* Nothing would check the source of a scoring. */
  return has_source && !asked->only_scores ? attach_sources(asked, request, error)
                                           : attach_stages(types, asked, request, error);
}

/* Each such flag fills one of the parts' names, but for the task's, which is the data's. */
static void name_part(const char *flag, const char *value, Parts *parts) {
  const Option *option = option_named(train_request_parts, flag);
  if (option == NULL || !option->names_part) return;
  size_t first = offsetof(TrainRequest, program.parts.names);
  parts->names[strcmp(flag, "task") == 0 ? PART_TASK
                                         : (option->offset - first) / sizeof *parts->names] = value;
}

bool shown_code_recall(const char *state, const Digest *job, Arena *arena, Parts *parts,
                       Error *error) {
  json_object *request = requests_read(state, job, error);
  if (request == NULL || !arena_adopt(arena, json_release, request, error)) return false;
  json_object *texts = json_object_object_get(request, "sources");
  if (!json_object_is_type(texts, json_type_object)) return true;
  Sources *sources = arena_allocate(arena, 1, sizeof *sources, error);
  Source *items =
      arena_allocate(arena, (size_t)json_object_object_length(texts), sizeof *items, error);
  if (sources == NULL || (sources->items = items) == NULL) return false;
  for (struct lh_entry *each = json_first_member(texts); each != NULL; each = each->next) {
    const char *text = json_member_text(texts, each->k);
    items[sources->count++] = (Source){each->k, text, .length = strlen(text)};
  }
  json_object *flags = json_object_object_get(request, "parts");
  for (struct lh_entry *each = json_first_member(flags); each != NULL; each = each->next)
    name_part(each->k, json_member_text(flags, each->k), parts);
  parts->sources = sources;
  return true;
}
