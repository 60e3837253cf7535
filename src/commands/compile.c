/* `hansa compile` writes one function of a program as a Computation or a form, or prints it. */

#include "commands/command.h"
#include "commands/program_options.h"
#include "compiler/expand.h"
#include "formats/bundle_folder.h"
#include "ir/print.h"
#include "types/notation.h"

typedef struct {
  ProgramChoice program;
  const char *output;
} CompileRequest;

static const RequestPart request_parts[] = {{&program_options, offsetof(CompileRequest, program)},
                                            {&form_options, offsetof(CompileRequest, program)},
                                            {&output_options, offsetof(CompileRequest, output)},
                                            {0}};

static bool print_lambda(Job *job, const Node *lambda, json_object *object, Error *error) {
  Text text = {0};
  node_print(lambda, &text);
  if (!json_attach_built(object, "computation", &text, error)) return false;
  text_add(&text, "%s", json_object_get_string(json_object_object_get(object, "computation")));
  return job_result(job, &text, object, error);
}

static bool write_lambda(Job *job, const CompileRequest *request, const Node *lambda,
                         json_object *object, Error *error) {
  const char *path = request->output;
  if (!protobuf_save_program(path, job->types, lambda, error) ||
      !json_attach_text(object, "output", path, error))
    return false;
  Text text = {0};
  text_add(&text, "%s: ", path);
  type_print(lambda->type, &text);
  return job_result(job, &text, object, error);
}

static bool compile_entry(Job *job, const CompileRequest *request, ProgramFile *file,
                          Error *error) {
  const Node *lambda = program_file_entry(file, request->program.function);
  /* Expanding finds the last errors, but a backend wants each intrinsic as it was written. */
  if (lambda == NULL || compile_expand(&file->compilation.builder, lambda) == NULL) return false;
  json_object *object = json_object_new_object();
  Text type = {0};
  type_print(lambda->type, &type);
  bool ok = json_attach_built(object, "type", &type, error) &&
            (request->output != NULL ? write_lambda(job, request, lambda, object, error)
                                     : print_lambda(job, lambda, object, error));
  json_object_put(object);
  return ok;
}

static bool compile_form(Job *job, const CompileRequest *request, ProgramFile *file, Error *error) {
  const char *folder = request->output;
  Bundle form;
  if (!program_file_split(file, request->program.function, request->program.form, &form) ||
      (folder != NULL && !bundle_save(job->types, &form, folder, error)))
    return false;
  json_object *object = json_object_new_object(), *parts = NULL;
  bool ok = json_attach_text(object, "form", form.kind->name, error) &&
            (folder == NULL || json_attach_text(object, "output", folder, error)) &&
            (parts = json_attach(object, "parts", json_object_new_object(), error)) != NULL;
  Text text = {0};
  for (size_t i = 0; ok && i < MAX_PARTS; i++) {
    if (form.parts[i] == NULL) continue;
    Text type = {0};
    type_print(form.parts[i]->type, &type);
    ok = json_attach_built(parts, form.kind->parts[i], &type, error);
    text_add(&text, "%s: %s\n", form.kind->parts[i], json_member_text(parts, form.kind->parts[i]));
  }
  ok = ok && job_result(job, &text, object, error);
  memory_free(text.items);
  json_object_put(object);
  return ok;
}

static bool run_compile(Job *job, const Flags *flags, Error *error) {
  CompileRequest request = {0};
  flags_parse(flags, &request);

  ProgramFile file;
  bool ok =
      program_file_open(&file, job->types, request.program.path, request.program.settings, error) &&
      (request.program.form != NULL ? compile_form : compile_entry)(job, &request, &file, error);
  program_file_close(&file);
  return ok;
}

const Command compile_command = {
    {"compile", "Compile a function of a program to a Computation, or to a deployment form",
     "hansa compile examples/spread.hansa -o spread.pb", COMMON("output", "form", "set")},
    request_parts,
    run_compile};
