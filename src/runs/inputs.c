#include "runs/inputs.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "data/cells/number.h"
#include "data/description.h"
#include "data/levels.h"
#include "ir/walk.h"
#include "ops/core.h"
#include "programs/digest.h"
#include "programs/model_file.h"
#include "programs/parts.h"
#include "runs/first_weights.h"
#include "runs/record.h"

static bool digest_model(const Inputs *inputs, Digest *digest, Error *error) {
  Arena arena = {0};
  const Type *type = inputs->program->model;
  const NamedTensor *tensors = tensors_of(inputs->model, type, &arena, error);
  if (tensors != NULL) *digest = digest_tensors(tensors, type->leaf_count);
  arena_destroy(&arena);
  return tensors != NULL;
}

static bool digest_programs(const Inputs *inputs, Digest *digest, Error *error) {
  const Compilation *compilation = &inputs->program->compilation;
  *digest = parameters_extend_digest(&compilation->parameters,
                                     workspace_digest_files(compilation->workspace));
  return !parts_are_attached(inputs->request->program.parts.attachments) ||
         digest_node(compilation->builder.types, training_lambda(inputs->program, TRAINING_NEXT),
                     digest, error);
}

bool inputs_find_description(const TrainRequest *request, const json_object *previous, Arena *arena,
                             json_object **description, Error *error) {
  json_object *saved = json_object_object_get(previous, "data");
  if (saved == NULL)
    return first_weights_find_description(request->program.first_weights, arena, description,
                                          error);
  if (description_has_earlier_rules(saved) || request->program.first_weights != NULL)
    *description = saved;
  return true;
}

bool inputs_keep_description(Dataset *dataset, const json_object *previous, Error *error) {
  json_object *saved = json_object_object_get(previous, "data");
  if (saved == NULL) return true;
  json_object *migrated = description_migrate(saved, error);
  if (migrated == NULL) return false;
  if (json_object_equal(migrated, dataset->description)) dataset->description = saved;
  json_object_put(migrated);
  return true;
}

/* Where a task has no labels, version 1 described its outputs as classes, and gave each row the
 * first. */
static bool digest_rows(const Dataset *dataset, Digest *digest, Error *error) {
  const json_object *classes =
      json_object_object_get(json_object_object_get(dataset->description, "label"), "classes");
  if (classes == NULL || batch_columns_have_labels(&dataset->batch))
    return *digest = digest_dataset(dataset), true;
  Arena arena = {0};
  Dataset labelled = *dataset;
  labelled.class_names = spell_numbers(labelled.class_count = json_count(classes), &arena, error);
  labelled.train.columns[STORED_LABELS] = labelled.test.columns[STORED_LABELS] =
      arena_allocate(&arena, dataset->row_count, sizeof(int32_t), error);
  labelled.layout.fields[labelled.layout.count++] =
      (BatchField){.stored = STORED_LABELS, .row_bytes = sizeof(int32_t)};
  if (error->status == HANSA_OK) *digest = digest_dataset(&labelled);
  arena_destroy(&arena);
  return error->status == HANSA_OK;
}

bool inputs_have_rows(const json_object *record, Dataset *dataset, bool *are_same, Error *error) {
  Digest digest;
  if (!inputs_keep_description(dataset, record, error) || !digest_rows(dataset, &digest, error))
    return false;
  *are_same =
      strcmp(digest.text, json_member_text(json_object_object_get(record, "digests"), "data")) == 0;
  return true;
}

static bool holds_table(const Dataset *dataset) {
  return !dataset->is_remote && strcmp(dataset->format, "table") == 0;
}

static Spelling spell_unordered_rows(const Dataset *dataset) {
  Spelling spelling;
  snprintf(spelling.text, sizeof spelling.text, "%016" PRIx64, digest_unordered_rows(dataset));
  return spelling;
}

bool inputs_have_same_rows_in_any_order(const json_object *record, const Dataset *dataset) {
  const char *saved = json_member_text(json_object_object_get(record, "digests"), "rows");
  return *saved != '\0' && holds_table(dataset) &&
         strcmp(saved, spell_unordered_rows(dataset).text) == 0;
}

static bool refuse(const char *what, const char *name, Error *error) {
  error_set(error, HANSA_DATA_ERROR, "--resume needs the run's own inputs, and %s '%s' has changed",
            what, name);
  return fail_hint(error, "restore it, or start a new run from this one's model with --init");
}

static bool same_member(const json_object *first, const json_object *second, const char *key) {
  return strcmp(json_member_text(first, key), json_member_text(second, key)) == 0;
}

static bool is_scan(const Node *node) { return node_called_op(node) == &op_sequence_scan; }

/* A host's parts are known only by the program that they compile to. Since version 1, that has
 * changed for a PyTorch module, a batch norm and the gradient of a loop, which is a scan. */
static bool compiles_unlike_version_1(const Inputs *inputs) {
  const Type *model = inputs->program->model;
  return inputs->program->is_imported ||
         (model->count > 1 && model->fields[1].type->leaf_count > 0) ||
         node_search(training_lambda(inputs->program, TRAINING_NEXT), is_scan) != NULL;
}

/* A PyTorch module is imported for the native engine and called for the other, so a run that moves
 * between them has another round. Its test is the same, and covers the module and its loss. */
#define CALLS_OUT "calls_external"
#define TEST_PROGRAM "test_program"

static bool attach_for_other_engine(const Inputs *inputs, json_object *digests, Error *error) {
  const TrainingProgram *program = inputs->program;
  Digest parts[] = {workspace_digest_files(program->compilation.workspace), {{0}}};
  return digest_node(program->compilation.builder.types, training_lambda(program, TRAINING_TEST),
                     &parts[1], error) &&
         json_attach_text(digests, TEST_PROGRAM, digest_bytes(parts, sizeof parts).text, error) &&
         json_attach_flag(
             digests, CALLS_OUT,
             node_search(training_lambda(program, TRAINING_NEXT), node_is_external) != NULL, error);
}

static bool has_only_moved(const json_object *now, const json_object *before) {
  return json_member_flag(now, CALLS_OUT) != json_member_flag(before, CALLS_OUT) &&
         *json_member_text(now, TEST_PROGRAM) != '\0' && same_member(now, before, TEST_PROGRAM);
}

/* Version 1 had a host's frozen weights inside its program. Where its digest cannot be made again,
 * the run is held only to its checkpoint's shapes. */
static bool matches_version_1(const Inputs *inputs, const char *saved, Error *error) {
  Digest digest;
  return compiles_unlike_version_1(inputs) ||
         (digest_node_embedding(inputs->program->compilation.builder.types,
                                training_lambda(inputs->program, TRAINING_NEXT), &digest, error) &&
          strcmp(digest.text, saved) == 0);
}

static bool check_same_programs(const Inputs *inputs, const json_object *now,
                                const json_object *previous, Error *error) {
  const json_object *before = json_object_object_get(previous, "digests");
  if (same_member(now, before, "programs") || has_only_moved(now, before)) return true;
  if (json_member_number(previous, "format_version") == 1 &&
      parts_are_attached(inputs->request->program.parts.attachments) &&
      matches_version_1(inputs, json_member_text(before, "programs"), error))
    return true;
  if (error->status != HANSA_OK) return false;
  return refuse(node_has_parameters(training_lambda(inputs->program, TRAINING_NEXT))
                    ? "a frozen weight, or the code behind --model or another part of"
                    : "the code behind --task, --model, --algorithm or another part of",
                inputs->request->saving.folder, error);
}

static bool refuse_data(const Inputs *inputs, Error *error) {
  const TrainRequest *request = inputs->request;
  return inputs->dataset->is_remote
             ? refuse("the data or the list of sites at",
                      request->execution.hub != NULL ? request->execution.hub
                                                     : request->execution.workers.items[0],
                      error)
             : refuse(request->data.test_paths.count > 0 ? "--test or the data" : "the data",
                      request->data.paths.items[0], error);
}

/* A digest of the rows would confirm a guess at one of them, so a private run keeps it out of its
 * folder, in the user's own state. A run that has been moved resumes without this check, and so
 * does one whose user has no such state. */
static bool check_rows_in_secret(const Inputs *inputs, const json_object *previous, Error *error) {
  Error ignored = {0};
  char *run = realpath(inputs->request->saving.folder, NULL),
       *folder = file_in_state_folder(".runs", &ignored), *saved = NULL;
  Digest rows = digest_dataset(inputs->dataset);
  if (run != NULL && folder != NULL) {
    Path path = file_path(folder, digest_bytes(run, strlen(run)).text);
    if (previous != NULL) saved = file_read(path.text, sizeof rows.text, &(size_t){0}, &ignored);
    if (saved == NULL && file_make_private_folders(folder, &ignored))
      file_replace(path.text, rows.text, strlen(rows.text), &ignored);
  }
  bool is_same = saved == NULL || strcmp(saved, rows.text) == 0;
  free(run);
  memory_free(folder);
  memory_free(saved);
  if (ignored.status == HANSA_NO_MEMORY) return *error = ignored, false;
  return is_same || refuse_data(inputs, error);
}

static bool check_same(const Inputs *inputs, const json_object *record, const json_object *previous,
                       Error *error) {
  const TrainRequest *request = inputs->request;
  const json_object *now = json_object_object_get(record, "digests");
  const json_object *before = json_object_object_get(previous, "digests");
  if (!same_member(now, before, "data")) return refuse_data(inputs, error);
  if (!check_same_programs(inputs, now, previous, error)) return false;
  const ProgramSettings *program = &request->program;
  if (!same_member(now, before, "init"))
    return refuse("the first weights, from",
                  program->first_weights != NULL ? program->first_weights
                                                 : program->parts.names[PART_MODEL],
                  error);
  if (request->cohorts == NULL) return true;
  /* The file may have grown, to give more rounds. */
  size_t rounds = json_object_get_uint64(record_option(previous, "rounds"));
  return (rounds <= cohorts_round_count(inputs->cohorts) &&
          strcmp(digest_cohorts(inputs->cohorts, rounds).text,
                 json_member_text(before, "cohorts")) == 0) ||
         refuse("--cohorts", request->cohorts, error);
}

bool inputs_check_sites(const TrainRequest *request, const Dataset *dataset,
                        const json_object *previous, Error *error) {
  if (previous == NULL ||
      strcmp(digest_dataset(dataset).text,
             json_member_text(json_object_object_get(previous, "digests"), "data")) == 0)
    return true;
  refuse_data(&(Inputs){request, .dataset = dataset}, error);
  return fail_hint(error, "restore it, with each site's --min-rows or --trust-coordinator as when "
                          "the run began, or start a new run from this one's model with --init");
}

bool inputs_record(const Inputs *inputs, json_object *record, const json_object *previous,
                   Error *error) {
  const TrainRequest *request = inputs->request;
  json_object *digests = json_attach(record, "digests", json_object_new_object(), error);
  bool hides_rows = inputs->is_private && !inputs->dataset->is_remote;
  const char *description = json_text(inputs->dataset->description, false, error);
  if (description == NULL) return false;
  Digest digest = digest_bytes(description, strlen(description));
  bool ok = (hides_rows || digest_rows(inputs->dataset, &digest, error)) &&
            json_attach_text(digests, "data", digest.text, error) &&
            digest_programs(inputs, &digest, error) &&
            json_attach_text(digests, "programs", digest.text, error);
  if (ok && !hides_rows && holds_table(inputs->dataset))
    ok = json_attach_text(digests, "rows", spell_unordered_rows(inputs->dataset).text, error);
  if (ok && inputs->program->is_imported) ok = attach_for_other_engine(inputs, digests, error);
  if (ok && (request->program.first_weights != NULL ||
             file_has_suffix(request->program.parts.names[PART_MODEL], ".onnx")))
    ok = digest_model(inputs, &digest, error) &&
         json_attach_text(digests, "init", digest.text, error);
  if (ok && request->cohorts != NULL) {
    digest = digest_cohorts(inputs->cohorts, request->rounds);
    ok = json_attach_text(digests, "cohorts", digest.text, error);
  }
  return ok && (previous == NULL || check_same(inputs, record, previous, error)) &&
         (!hides_rows || check_rows_in_secret(inputs, previous, error));
}
