#include "runs/findings.h"

#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/claims.h"
#include "base/digest.h"
#include "render/page.h"
#include "runs/record.h"

static const Option findings_options_list[] = {
    {TEXT("out", "DIR", NULL), .field = FIELD_TEXT, WRITES(A_RUN), .recording = RECORD_NOTHING,
     HELP("Results", "save a report, the tables as CSV and the method in this folder")},
};
const OptionGroup findings_options = {findings_options_list, COUNT_OF(findings_options_list)};

static const char record_name[] = "run.json", digest_key[] = "digest";

bool findings_emit_tables(const Sheet *sheets, size_t count, Job *job, Error *error) {
  for (const Sheet *sheet = sheets; sheet < sheets + count; sheet++) {
    if (sheet->name == NULL) continue;
    json_object *table = sheet_to_json(sheet, error);
    HansaEvent event = {.kind = HANSA_EVENT_TABLE, .text = sheet->name};
    if (table != NULL && (event.json = json_text(table, false, error)) != NULL)
      job_emit(job, &event);
    json_object_put(table);
    if (event.json == NULL) return false;
  }
  return true;
}

bool findings_open_folder(const char *path, RunFolder **folder, Error *error) {
  *folder = NULL;
  return path == NULL || (*folder = run_folder_open(path, FOLDER_FOR_ANALYSIS, error)) != NULL;
}

/* ---- The digest ---- */

/* It is of the values, so that laying the file out anew does not count as changing it. */
static void hash_json(Hash *hash, json_object *value) {
  json_type type = json_object_get_type(value);
  if (type == json_type_int || type == json_type_double) {
    double number = json_object_get_double(value) + 0.0;
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    hash_add_text(hash, isfinite(number) ? "number" : "null");
    if (isfinite(number)) hash_add_count(hash, bits);
    return;
  }
  hash_add_text(hash, json_type_to_name(type));
  if (type == json_type_boolean) hash_add_count(hash, json_object_get_boolean(value));
  if (type == json_type_string) hash_add_text(hash, json_object_get_string(value));
  for (size_t i = 0; i < json_count(value); i++) hash_json(hash, json_item(value, i));
  for (struct lh_entry *member = json_first_member(value); member != NULL; member = member->next) {
    hash_add_text(hash, lh_entry_k(member));
    hash_json(hash, lh_entry_v(member));
  }
  if (type == json_type_array || type == json_type_object) hash_add_text(hash, "end");
}

static Digest digest_of(json_object *record) {
  Hash hash;
  hash_begin(&hash);
  hash_json(&hash, record);
  return hash_finish(&hash);
}

/* ---- Saving ---- */

static void add_sentences(Text *page, const char *heading, const json_object *sentences) {
  if (json_count(sentences) == 0) return;
  text_add(page, "<aside>");
  page_add(page, "strong", heading);
  for (size_t i = 0; i < json_count(sentences); i++)
    page_add(page, "p", json_object_get_string(json_item(sentences, i)));
  text_add(page, "</aside>\n");
}

static bool add_report(const Findings *findings, const json_object *record, Text *page,
                       Error *error) {
  page_begin(page, findings->title);
  add_sentences(page, "Withheld by the sites",
                json_object_object_get(findings->result, "withheld"));
  add_sentences(page, "Notes", json_object_object_get(findings->result, "notes"));
  page->failed |= findings->body->failed;
  text_add(page, "%s", findings->body->count > 0 ? findings->body->items : "");
  page_add(page, "h2", "Method");
  page_add(page, "p", findings->method);
  bool ok = record_add_to_page(record, findings->command, findings->flags, page, error);
  page_end(page);
  return ok;
}

/* `written` gets the name once the file is ours. The text is emptied. */
static bool write_new(const RunFolder *folder, const char *name, Text *text, json_object *written,
                      Error *error) {
  Path path = file_path(folder->path, name);
  bool is_free = lstat(path.text, &(struct stat){0}) != 0;
  if (!is_free) {
    error_set(error, HANSA_DATA_ERROR, "'%s' already holds %s", folder->path, name);
    error_set_hint(error, "give --out a new folder, or remove what is there");
  }
  bool ok = is_free && json_attach_text(written, NULL, name, error) &&
            file_replace_text(path.text, text, error);
  memory_free(text->items);
  *text = (Text){0};
  return ok;
}

static bool write_files(const Findings *findings, const RunFolder *folder, json_object *record,
                        json_object *written, Error *error) {
  Text text = {0};
  for (size_t i = 0; i < findings->sheet_count; i++) {
    if (findings->sheets[i].name == NULL) continue;
    Label name;
    snprintf(name.text, sizeof name.text, "%s.csv", findings->sheets[i].name);
    sheet_add_csv(&findings->sheets[i], &text);
    if (!write_new(folder, name.text, &text, written, error)) return false;
  }
  text_add(&text, "%s\n", findings->method);
  bool ok = write_new(folder, "method.txt", &text, written, error) &&
            add_report(findings, record, &text, error) &&
            write_new(folder, "report.html", &text, written, error);
  memory_free(text.items);
  return ok;
}

bool findings_save(const Findings *findings, RunFolder *folder, Job *job, Error *error) {
  json_object *record = record_create_for_analysis(findings->command, findings->flags, error),
              *written = NULL;
  /* The record comes last, so a folder that has one is whole. */
  bool ok = record != NULL && record_attach_working_folder(record, folder->path, error) &&
            json_attach(record, "result", json_object_get(findings->result), error) != NULL &&
            (findings->model == NULL ||
             json_attach(record, "model", json_object_get(findings->model), error) != NULL) &&
            (written = json_attach(record, "files", json_object_new_array(), error)) != NULL &&
            write_files(findings, folder, record, written, error) &&
            json_attach_text(record, digest_key, digest_of(record).text, error) &&
            json_write_file(folder->paths[RUN_RECORD], record, error);
  for (size_t i = 0; !ok && i < json_count(written); i++)
    unlink(file_path(folder->path, json_object_get_string(json_item(written, i))).text);
  json_object_put(record);
  if (ok) job_say(job, HANSA_EVENT_NOTE, "The report is '%s'.", folder->paths[RUN_REPORT]);
  return ok;
}

/* ---- Reading ---- */

static bool check_record(json_object *record, const char *folder, Error *error) {
  Digest saved;
  snprintf(saved.text, sizeof saved.text, "%s", json_member_text(record, digest_key));
  json_object_object_del(record, digest_key);
  if (strcmp(saved.text, digest_of(record).text) != 0) {
    error_set(error, HANSA_DATA_ERROR, "'%s' is damaged, or has been edited since it was saved",
              file_path(folder, record_name).text);
    return fail_hint(error, "restore it, or save it again with the command in its report.html");
  }
  const json_object *files = json_object_object_get(record, "files");
  for (size_t i = 0; i < json_count(files); i++) {
    const char *name = json_object_get_string(json_item(files, i));
    if (name != NULL && !claims_check_input(&(Claim){.path = file_path(folder, name).text}, error))
      return false;
  }
  return record_check_inputs(record, file_path(folder, record_name).text, error);
}

bool findings_read_fit(const char *folder, json_object **record, Error *error) {
  *record = NULL;
  Path path = file_path(folder, record_name);
  if (access(path.text, F_OK) != 0) return true;
  json_object *found = record_read_any(path.text, error);
  bool ok = found != NULL && (!record_is_of_analysis(found) || check_record(found, folder, error));
  if (ok && record_is_of_analysis(found) && strcmp(json_member_text(found, "command"), "fit") == 0)
    *record = json_object_get(found);
  json_object_put(found);
  return ok;
}
