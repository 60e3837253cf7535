#include "clients/own_code.h"

typedef struct {
  Packer *packer;
  LIST(Wire__Code *) code;
  Digests digests;
} OwnCode;

static bool add(OwnCode *own, Wire__Code__Kind kind, const char *name, String content) {
  Packer *packer = own->packer;
  Wire__Code *code = new_message(packer, code);
  if (code == NULL) return false;
  code->kind = kind;
  code->name = arena_copy_text(&packer->arena, name, strlen(name), packer->error);
  code->content = (ProtobufCBinaryData){
      content.length,
      (uint8_t *)arena_copy_text(&packer->arena, content.bytes, content.length, packer->error)};
  return !packer_failed(packer) && list_push(&own->code, code, packer->error);
}

static bool add_stage(void *own, String bytes, Error *error) {
  (void)error;
  return add(own, WIRE__CODE__KIND__STAGE, "", bytes);
}

static bool add_sources(OwnCode *own, const Workspace *workspace, const Flags *flags) {
  const Source *source;
  for (size_t i = 0; (source = workspace_own_source(workspace, i)) != NULL; i++)
    if (!add(own, WIRE__CODE__KIND__SOURCE, source->name, (String){source->text, source->length}))
      return false;
  for (const Flag *flag = flags->given.items; flag < flags->given.items + flags->given.count;
       flag++) {
    const char *value = flag->values.items[0];
    if (flag->option->names_part && !flag_is_of_job(flag, NULL) &&
        !add(own, WIRE__CODE__KIND__FLAG, flag->option->info.name, (String){value, strlen(value)}))
      return false;
  }
  return true;
}

static bool finish(OwnCode *own, bool ok, Wire__ClientRequest *request) {
  Packer *packer = own->packer;
  request->code = arena_take(&packer->arena, (void *)own->code.items, packer->error);
  Digest *digests = arena_take(&packer->arena, own->digests.items, packer->error);
  request->stages = packer_allocate(packer, own->digests.count, sizeof *request->stages);
  if (!ok || packer_failed(packer)) return false;
  request->n_code = own->code.count;
  for (; request->n_stages < own->digests.count; request->n_stages++)
    request->stages[request->n_stages] = digests[request->n_stages].text;
  return true;
}

bool own_code_of_training(Packer *packer, Wire__ClientRequest *request,
                          const TrainingProgram *program, const Flags *flags,
                          const Attachments *attachments) {
  const Compilation *compilation = &program->compilation;
  bool is_all_text = !parts_are_attached(attachments) && compilation->parameters.terms.count == 0;
  OwnCode own = {packer, .digests = {.take = is_all_text ? NULL : add_stage, .state = &own}};
  return finish(&own,
                (!is_all_text || add_sources(&own, compilation->workspace, flags)) &&
                    training_program_digest_stages(program, &own.digests, packer->error),
                request);
}

bool own_code_of_scoring(Packer *packer, Wire__ClientRequest *request,
                         const ScoringProgram *program, Types *types) {
  OwnCode own = {packer, .digests = {.take = add_stage, .state = &own}};
  return finish(&own, scoring_program_digest_stages(program, types, &own.digests, packer->error),
                request);
}
