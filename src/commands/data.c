/* `hansa data` describes the rows, clients, columns and labels that training would see. It hands
 * sites, a schema and made-up rows to the files beside this one. */
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "commands/command.h"
#include "commands/data_request.h"
#include "data/cells/unicode.h"
#include "data/labels.h"
#include "data/summary.h"
#include "jobs/data_options.h"
#include "programs/task.h"
#include "render/terminal.h"

static const Option study_options_list[] = {
    {TEXT("schema", "FILE", NULL), FIELD(DataCommandRequest, data.schema), READS(A_FILE),
     HELP("Study", "check DATA against this schema, or make up rows that fit it")},
    {INTEGER("made-up", NULL, 1, 1e7), FIELD(DataCommandRequest, made_up_count),
     HELP("Study", "write this many random rows with the columns of the sites or the schema")},
    {TEXT("output", "FILE", NULL), FIELD(DataCommandRequest, output), WRITES(A_FILE),
     HELP("Study", "the CSV file for those rows; -o is short for this")},
    {FLAG("secure-aggregation"), FIELD(DataCommandRequest, masks),
     HELP("Execution", "mask the sites' levels and sums, even if no site demands it")},
};
static const OptionGroup study_options = {study_options_list, COUNT_OF(study_options_list)};

static const RequestPart request_parts[] = {
    {&path_options, offsetof(DataCommandRequest, data)},
    {&example_options, offsetof(DataCommandRequest, data)},
    {&reading_options, offsetof(DataCommandRequest, data)},
    {&study_options, 0},
    {&process_options, offsetof(DataCommandRequest, execution)},
    {&sites_options, offsetof(DataCommandRequest, execution)},
    {0}};

enum { LISTED_COLUMNS = 100, LISTED_CLASSES = 20, LISTED_LEVELS = 4 };

static const char *const use_names[] = {
    [COLUMN_NUMBER] = "number", [COLUMN_CATEGORY] = "category", [COLUMN_TEXT] = "text",
    [COLUMN_LABEL] = "label",   [COLUMN_CLIENT] = "client",     [COLUMN_LEFT_OUT] = "left out"};

static void draw_bar(Text *text, const char *name, size_t count, size_t most) {
  draw_name(text, name);
  text_add(text, " %9zu ", count);
  draw_share(text, most > 0 ? (double)count / (double)most : 0);
}

/* The reader takes a task's plain inputs as it takes labels. */
static const char *name_use(const Dataset *dataset, const Column *column) {
  for (size_t i = 0; i < batch_columns_input_count(&dataset->batch); i++) {
    Names sources = dataset->batch.items[i].sources;
    if (sources.count > 0 && strcasecmp(sources.items[0], column->name) == 0) return "input";
  }
  return column->use == COLUMN_NUMBER && column->is_date ? "date" : use_names[column->use];
}

static void draw_column(Text *text, const Dataset *dataset, const Column *column) {
  draw_name(text, column->name);
  text_add(text, " %-9s %8zu", name_use(dataset, column), column->missing_count);
  if (column->use == COLUMN_NUMBER && column->is_date)
    text_add(text, "  mean %s, scale %.5g days", date_spell(column->mean).text, column->scale);
  else if (column->use == COLUMN_NUMBER)
    text_add(text, "  mean %.*g, scale %.5g", column->origin != 0 ? 12 : 5, column->mean,
             column->scale);
  if (column->stray_count > 0)
    text_add(text, "  %zu stray %s", column->stray_count,
             column->stray_count == 1 ? "word" : "words");
  if (column->use == COLUMN_LEFT_OUT) text_add(text, "  %s", column->reason);
  for (size_t i = 0; i < column->level_count && i < LISTED_LEVELS; i++) {
    text_add(text, i == 0 ? "  " : " | ");
    unicode_show(text, column->levels[i], NAME_WIDTH / 2);
  }
  if (column->level_count > LISTED_LEVELS)
    text_add(text, " | %zu more", column->level_count - LISTED_LEVELS);
}

static void draw_columns(Text *text, const Dataset *dataset) {
  if (dataset->column_count == 0) return;
  text_add(text, "\n\n%-*s %-9s %8s", NAME_WIDTH + 2, "Columns", "use", "missing");
  for (size_t i = 0; i < dataset->column_count && i < LISTED_COLUMNS; i++)
    draw_column(text, dataset, &dataset->columns[i]);
  if (dataset->column_count > LISTED_COLUMNS)
    text_add(text, "\n  and %zu more, which --json lists", dataset->column_count - LISTED_COLUMNS);
}

static size_t largest_of(const size_t *counts, size_t count) {
  size_t largest = 0;
  for (size_t i = 0; i < count; i++) largest = counts[i] > largest ? counts[i] : largest;
  return largest;
}

static void draw_sizes(Text *text, const Dataset *dataset, const DataSummary *summary) {
  text_add(text, "\n\nExamples per client: smallest %zu, median %zu, largest %zu",
           summary->smallest, summary->median, summary->largest);
  for (size_t i = 0; i < SIZE_BUCKETS && dataset->client_count > LISTED_CLIENTS; i++) {
    size_t low = (size_t)1 << i, high = 2 * low - 1;
    if (high < summary->smallest || low > summary->largest) continue;
    char name[64];
    snprintf(name, sizeof name, low == high ? "clients with %zu" : "clients with %zu to %zu", low,
             high);
    draw_bar(text, name, summary->buckets[i], largest_of(summary->buckets, SIZE_BUCKETS));
  }
  text_add(text,
           dataset->client_count > LISTED_CLIENTS ? "\n\nThe largest clients" : "\n\nClients");
  for (size_t i = 0; i < summary->listed_count; i++) {
    const ClientSummary *client = &summary->listed[i];
    draw_bar(text, dataset->client_ids[client->client], client->size, summary->largest);
    if (client->labels.count > 0) text_add(text, "  mean %.5g", client->labels.mean);
    if (client->commonest_count == 0 || dataset->label_encoding != ENCODING_CLASS) continue;
    text_add(text, "  %3.0f%% ", 100.0 * (double)client->commonest_count / (double)client->size);
    unicode_show(text, dataset->class_names[client->commonest_class], NAME_WIDTH);
  }
}

/* Over the training rows. */
static Moments measure_label(const Dataset *dataset, const NumberLabel *label) {
  Moments moments = {0};
  for (size_t i = 0; i < dataset->train.count; i++)
    moments_add(&moments,
                label->mean + label->scale * labels_load_number(label, &dataset->train, i));
  return moments;
}

static void draw_number_labels(Text *text, const Dataset *dataset) {
  NumberLabel label;
  for (size_t i = 0; i < LISTED_COLUMNS && labels_number_at(dataset, i, &label); i++) {
    if (i == 0) text_add(text, "\n\nLabels, in the training rows");
    Moments moments = measure_label(dataset, &label);
    draw_name(text, label.name);
    if (label.dtype == DTYPE_BOOL)
      text_add(text, " yes in %.1f%%", 100 * moments.mean);
    else
      text_add(text, " mean %.6g, standard deviation %.6g", moments.mean,
               sqrt(moments.squares / moments.count));
  }
}

static void draw_label(Text *text, const Dataset *dataset, const DataSummary *summary) {
  if (!dataset_has_one_label(dataset)) {
    if (dataset->batch.count == 0)
      text_add(text, "\n\nAdd --label to see how the labels differ between clients.");
    draw_number_labels(text, dataset);
    return;
  }
  text_add(text, "\n\nLabel '");
  unicode_show(text, dataset->label_name, NAME_WIDTH);
  if (dataset->label_encoding == ENCODING_STANDARDISED) {
    text_add(text, "': mean %.6g, standard deviation %.6g", summary->labels.mean,
             sqrt(summary->labels.squares / summary->labels.count));
    text_add(text, "\n\nLabel skew: %.2f of the variance is between clients", summary->skew);
    return;
  }
  size_t count = dataset->class_count;
  size_t listed = dataset->label_encoding == ENCODING_CLASS ? LISTED_CLASSES : 0;
  text_add(text, "': %zu %s", count, listed > 0 ? "classes" : "characters");
  for (size_t i = 0; i < count && i < listed; i++)
    draw_bar(text, dataset->class_names[i], summary->class_counts[i],
             largest_of(summary->class_counts, count));
  if (listed > 0 && count > listed)
    text_add(text, "\n  and %zu more, which --json lists", count - listed);
  text_add(text,
           "\n\nLabel skew: %.2f, where 0 is the same mix at every client and 1 is no overlap",
           summary->skew);
}

/* An array's columns are its features. */
static size_t count_columns(const Dataset *dataset) {
  return dataset->column_count > 0 ? dataset->column_count : shape_elements(&dataset->example);
}

static void draw(Text *text, const Dataset *dataset, const DataSummary *summary) {
  text_add(text, "%zu rows, %zu clients, %zu columns\n", dataset->row_count, dataset->client_count,
           count_columns(dataset));
  text_add(
      text, "%zu examples for training and %zu for testing, each %s", dataset->train.count,
      dataset->test.count,
      shape_label(dataset_has_features(dataset) ? &dataset->example : &dataset->batch.items[0].row)
          .text);
  draw_columns(text, dataset);
  draw_sizes(text, dataset, summary);
  draw_label(text, dataset, summary);
}

static bool attach_count(json_object *parent, const char *key, size_t count, Error *error) {
  return json_attach(parent, key, json_object_new_uint64(count), error) != NULL;
}

static bool attach_columns(json_object *root, const Dataset *dataset, Error *error) {
  json_object *list = json_attach(root, "column_details", json_object_new_array(), error);
  size_t missing = 0;
  for (size_t i = 0; i < dataset->column_count; i++) {
    const Column *column = &dataset->columns[i];
    json_object *entry = json_attach(list, NULL, json_object_new_object(), error);
    missing += column->missing_count;
    if (!json_attach_text(entry, "name", column->name, error) ||
        !json_attach_text(entry, "use", name_use(dataset, column), error) ||
        !attach_count(entry, "missing", column->missing_count, error) ||
        (column->stray_count > 0 &&
         !attach_count(entry, "stray_words", column->stray_count, error)) ||
        (column->use == COLUMN_LEFT_OUT &&
         !json_attach_text(entry, "reason", column->reason, error)) ||
        (column->use == COLUMN_NUMBER &&
         (!json_attach_number(entry, "mean", column->mean, error) ||
          !json_attach_number(entry, "scale", column->scale, error))) ||
        (column->use == COLUMN_CATEGORY &&
         !json_attach_texts(entry, "levels", column->levels, column->level_count, error)))
      return false;
  }
  return list != NULL && attach_count(root, "missing", missing, error);
}

static bool attach_sizes(json_object *root, const Dataset *dataset, const DataSummary *summary,
                         Error *error) {
  json_object *sizes = json_attach(root, "client_sizes", json_object_new_object(), error);
  json_object *listed = json_attach(root, "largest_clients", json_object_new_object(), error);
  for (size_t i = 0; i < summary->listed_count; i++)
    if (!attach_count(listed, dataset->client_ids[summary->listed[i].client],
                      summary->listed[i].size, error))
      return false;
  return attach_count(sizes, "smallest", summary->smallest, error) &&
         attach_count(sizes, "median", summary->median, error) &&
         attach_count(sizes, "largest", summary->largest, error);
}

static bool attach_number_labels(json_object *root, const Dataset *dataset, Error *error) {
  NumberLabel label;
  json_object *list = NULL;
  for (size_t i = 0; labels_number_at(dataset, i, &label); i++) {
    if (i == 0) list = json_attach(root, "labels", json_object_new_array(), error);
    json_object *entry = json_attach(list, NULL, json_object_new_object(), error);
    if (!json_attach_text(entry, "name", label.name, error) ||
        !json_attach_number(entry, "mean", measure_label(dataset, &label).mean, error))
      return false;
  }
  return true;
}

static bool attach_label(json_object *root, const Dataset *dataset, const DataSummary *summary,
                         Error *error) {
  if (!dataset_has_one_label(dataset)) return attach_number_labels(root, dataset, error);
  json_object *label = json_attach(root, "label", json_object_new_object(), error);
  if (!json_attach_text(label, "name", dataset->label_name, error) ||
      !json_attach_number(label, "skew", summary->skew, error))
    return false;
  if (dataset->label_encoding == ENCODING_STANDARDISED)
    return json_attach_number(label, "mean", summary->labels.mean, error);
  json_object *classes = json_attach(label, "classes", json_object_new_object(), error);
  for (size_t i = 0; i < dataset->class_count; i++)
    if (!attach_count(classes, dataset->class_names[i], summary->class_counts[i], error))
      return false;
  return true;
}

static bool emit(Job *job, const Dataset *dataset, Error *error) {
  DataSummary summary;
  json_object *root = json_object_new_object();
  bool ok = data_summarise(dataset, &summary, error) &&
            attach_count(root, "rows", dataset->row_count, error) &&
            attach_count(root, "clients", dataset->client_count, error) &&
            attach_count(root, "columns", count_columns(dataset), error) &&
            attach_count(root, "features", shape_elements(&dataset->example), error) &&
            attach_count(root, "train_examples", dataset->train.count, error) &&
            attach_count(root, "test_examples", dataset->test.count, error) &&
            attach_sizes(root, dataset, &summary, error) &&
            attach_label(root, dataset, &summary, error) && attach_columns(root, dataset, error);
  if (ok) {
    Text text = {0};
    draw(&text, dataset, &summary);
    ok = job_result(job, &text, root, error);
  }
  json_object_put(root);
  memory_free(summary.class_counts);
  return ok;
}

static bool describe(Job *job, const DataOptions *data, Error *error) {
  Dataset *dataset = dataset_inspect(data, error);
  bool ok = dataset != NULL && emit(job, dataset, error);
  dataset_destroy(dataset);
  return ok;
}

/* The name of one that only sites give a meaning, or NULL. */
static const char *find_flag_for_sites(const Flags *flags) {
  for (size_t i = 0; i < flags->given.count; i++) {
    const Option *option = flags->given.items[i].option;
    if (flags_use(flags, option->info.name) &&
        (group_holds(&sites_options, option) ||
         strcmp(option->info.name, "secure-aggregation") == 0))
      return option->info.name;
  }
  return NULL;
}

static bool check_flags(const Flags *flags, const DataCommandRequest *request, Error *error) {
  const char *for_sites = find_flag_for_sites(flags);
  bool has_data = request->data.paths.count > 0, has_schema = request->data.schema != NULL;
  if (has_data && request->made_up_count > 0) {
    error_set(error, HANSA_USAGE_ERROR, "made-up rows follow sites or a schema, and not DATA");
    return fail_hint(error, "leave out DATA, and give --workers, --hub or --schema");
  }
  if (for_sites != NULL && (has_data || has_schema)) {
    error_set(error, HANSA_USAGE_ERROR,
              "--%s is for sites, and `data` looks either at them or at %s", for_sites,
              has_data ? "DATA" : "a --schema");
    return fail_hint(error, "leave out one of the two");
  }
  if (!has_data && !has_schema && for_sites == NULL) {
    error_set(error, HANSA_USAGE_ERROR, "--made-up needs to know the columns");
    return fail_hint(error, "give --workers, --hub or --schema");
  }
  return flags_check_needs(flags, "made-up", "output", error) &&
         flags_check_needs(flags, "output", "made-up", error) &&
         (for_sites != NULL || execution_check_flags(flags, false, error));
}

static bool run_data(Job *job, const Flags *flags, Error *error) {
  DataCommandRequest request = {0};
  DataOptions *data = &request.data;
  flags_parse(flags, &request);
  job_equip_data(job, data);

  Task task = {0};
  bool ok =
      check_flags(flags, &request, error) &&
      task_read(&task, job->types,
                &(Parts){.names[PART_TASK] = data->task, .attachments = job->attachments}, error);
  task_choose_columns(&task, data);
  if (ok && data->paths.count > 0)
    ok = (data->schema != NULL ? data_check_schema : describe)(job, data, error);
  else if (ok)
    ok = data->schema != NULL ? data_make_up(job, &request, NULL, error)
                              : data_ask_sites(job, flags, &request, error);
  arena_destroy(&task.arena);
  return ok;
}

const Command data_command = {
    {"data",
     "Show the columns of data or of sites, check a table against a schema, or make up rows",
     "hansa data patients.csv --client-column hospital --label outcome",
     COMMON("client-column", "label", "sheet", "hub", "schema")},
    request_parts,
    run_data};
