/* `hansa compile` writes one function of a program as a Computation or a form, or prints it. */
#include <sys/stat.h>

#include "base/file.h"
#include "commands/command.h"
#include "compiler/expand.h"
#include "compiler/forms.h"
#include "formats/bundle_folder.h"
#include "ir/print.h"
#include "programs/program_file.h"
#include "types/notation.h"

static bool print_lambda(Job *job, const Node *lambda, json_object *object, Error *error) {
  Text text = {0};
  node_print(lambda, &text);
  if (!json_attach_built(object, "computation", &text, error)) return false;
  text_add(&text, "%s", json_object_get_string(json_object_object_get(object, "computation")));
  return job_result(job, &text, object, error);
}

static bool write_lambda(Job *job, ProgramFile *file, const Node *lambda, json_object *object,
                         Error *error) {
  const char *path = option_text(job->options, OPTION_OUTPUT);
  if (!job_check_output(job, (Names){&file->path, 1}, error)) return false;
  if (!protobuf_save_program(path, job->types, lambda, error) ||
      !json_attach_text(object, "output", path, error))
    return false;
  Text text = {0};
  text_add(&text, "%s: ", path);
  type_print(lambda->type, &text);
  return job_result(job, &text, object, error);
}

static bool compile_entry(Job *job, ProgramFile *file, Error *error) {
  const Node *lambda = program_file_entry(file, option_text(job->options, OPTION_FUNCTION));
  /* Expanding finds the last errors, but a backend wants each intrinsic as it was written. */
  if (lambda == NULL || compile_expand(&file->compilation.builder, lambda) == NULL) return false;
  json_object *object = json_object_new_object();
  Text type = {0};
  type_print(lambda->type, &type);
  bool ok =
      json_attach_built(object, "type", &type, error) &&
      (option_given(job->options, OPTION_OUTPUT) ? write_lambda(job, file, lambda, object, error)
                                                 : print_lambda(job, lambda, object, error));
  json_object_put(object);
  return ok;
}

bool job_split_form(Job *job, ProgramFile *file, const char *name, Bundle *form) {
  Builder *builder = &file->compilation.builder;
  const Node *lambda = program_file_entry(file, name), *initialize = NULL;
  const BundleKind *kind =
      bundle_find_kind(builder, bundle_kinds, option_text(job->options, OPTION_FORM));
  if (kind == &mapreduce_form && program_file_has_entry(file, "initialize"))
    initialize = program_file_entry(file, "initialize");
  return form_split(builder, kind, lambda, initialize != lambda ? initialize : NULL, form);
}

static bool compile_form(Job *job, ProgramFile *file, Error *error) {
  const char *folder = option_text(job->options, OPTION_OUTPUT);
  Bundle form;
  if (!job_split_form(job, file, option_text(job->options, OPTION_FUNCTION), &form) ||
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

bool run_compile(Job *job, Error *error) {
  ProgramFile file;
  bool ok =
      job_open_program(job, &file, error) &&
      (option_given(job->options, OPTION_FORM) ? compile_form : compile_entry)(job, &file, error);
  program_file_close(&file);
  return ok;
}
