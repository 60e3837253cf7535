#include "site/offers.h"

#include <string.h>
#include <sys/stat.h>

#include "data/identifiers.h"
#include "data/public_schema.h"
#include "site/settings.h"
#include "site/spelling_check.h"

enum { MOST_OFFERED_LEVELS = 100 };

typedef struct {
  Review review;
  const Policy *policy;
  Offers *offers;
  IdentifyingNames identifying;
} Offering;

/* A column that is empty here may be of use at other sites. */
static bool withhold_the_unused(Offering *offering, Table *table, size_t row_count, Error *error) {
  IdentifierSearch search = {&offering->identifying, table, row_count, offering->policy->min_rows};
  for (size_t i = 0; i < table->column_count; i++)
    table->columns[i].withheld |= table->columns[i].about.use != COLUMN_LABEL;
  for (size_t slot = 0; slot < table->stored.count; slot++) {
    TableColumn *column = table->stored.items[slot];
    column->withheld =
        (column->about.use == COLUMN_LEFT_OUT && table_column_count_cells(column) > 0) ||
        (!column->chosen &&
         (column->about.is_date ||
          column->stored.words.texts.count >
              (name_is_id(column->about.name) ? FEW_LEVELS : MOST_OFFERED_LEVELS)));
    if (!column->withheld && !column->chosen &&
        !column_identifies(&search, slot, &column->withheld, error))
      return false;
  }
  return true;
}

static bool list_offered(Review *review, Table *table, Examples *examples, Dataset *dataset,
                         Error *error) {
  (void)dataset;
  Offering *offering = (Offering *)review;
  Offers *offers = offering->offers;
  const Policy *policy = offering->policy;
  const char **names =
      arena_allocate(&offers->arena, 2 * table->column_count, sizeof *names, error);
  if (names == NULL || (policy->min_rows > 0 && policy->own->offered.count == 0 &&
                        !withhold_the_unused(offering, table, examples->count, error)))
    return false;
  offers->columns.items = names;
  offers->kept.items = names + table->column_count;
  for (const TableColumn *column = table->columns;
       column != NULL && column < table->columns + table->column_count; column++) {
    if (table_column_is_padding(column)) continue;
    size_t place =
        column->withheld ? table->column_count + offers->kept.count++ : offers->columns.count++;
    names[place] =
        arena_copy_text(&offers->arena, column->about.name, strlen(column->about.name), error);
    if (names[place] == NULL) return false;
  }
  return true;
}

static bool check_own_schema(Review *review, const Table *table, const Examples *examples,
                             const Dataset *dataset, Error *error) {
  return spelling_check(((Offering *)review)->policy, false, table, examples, dataset, error);
}

/* What the owner has named for use. */
static Names list_named(const SiteOptions *own, Arena *arena, Error *error) {
  const Names naming[] = {own->offered, own->data.features, own->data.categorical,
                          own->data.numeric};
  size_t count = 0;
  for (size_t i = 0; i < COUNT_OF(naming); i++) count += naming[i].count;
  const char **names = arena_allocate(arena, count, sizeof *names, error);
  count = 0;
  for (size_t i = 0; names != NULL && i < COUNT_OF(naming); i++)
    for (size_t j = 0; j < naming[i].count; j++) names[count++] = naming[i].items[j];
  return (Names){names, count};
}

/* With a schema and no --label, the label is the schema's "label", as it is for arrays. */
static bool note_if_unlabelled(Offers *offers, const DataOptions *data, Error *error) {
  PublicSchema schema;
  if (data->schema == NULL || data->labels.count > 0 || data->task != NULL) return true;
  if (!public_schema_read(data->schema, &offers->arena, &schema, error)) return false;
  offers->lacks_label = public_schema_find(&schema, "label") == NULL;
  return true;
}

static bool inspect_data(Offering *offering, SiteJob *job, Error *error) {
  const Policy *policy = offering->policy;
  const SiteOptions *own = policy->own;
  Offers *offers = offering->offers;
  if (!settings_merge(policy, &(Wire__ClientRequest)WIRE__CLIENT_REQUEST__INIT, job, error))
    return false;
  SiteLimits site = {policy->name,
                     own->data.drop,
                     list_named(own, &offers->arena, error),
                     own->offered.count + own->data.features.count > 0,
                     own->data.labels,
                     job->own_filter_count,
                     job->own_filter_count,
                     .review = &offering->review};
  DataOptions request = job->merged.train.data;
  task_choose_columns(&job->task, &request);
  request.site = &site;
  BatchColumns features = site_named_arrays(own, policy->serve->attachments);
  if (features.count == 0 && !note_if_unlabelled(offers, &request, error)) return false;
  if (offers->lacks_label) features = batch_columns_usual(ENCODING_NONE);
  site.only_checks = features.count > 0;
  if (site.only_checks) request.batch = &features, request.task = usual_task(ENCODING_NONE);
  if (site.offered.items == NULL || (job->dataset = dataset_load(&request, error)) == NULL)
    return false;
  offers->row_count = job->dataset->row_count;
  offers->integer_limit = batch_columns_find(&job->dataset->batch, ENCODING_PLAIN) != NULL
                              ? INT64_MAX
                              : (int64_t)job->dataset->class_count;
  return true;
}

static Digest stamp_of(Names paths) {
  Hash hash;
  hash_begin(&hash);
  for (size_t i = 0; i < paths.count; i++) {
    struct stat status = {0};
    stat(paths.items[i], &status);
    uint64_t facts[] = {status.st_ino, (uint64_t)status.st_size, (uint64_t)status.st_ctim.tv_sec,
                        (uint64_t)status.st_ctim.tv_nsec};
    hash_add(&hash, facts, sizeof facts);
  }
  return hash_finish(&hash);
}

bool offers_update(Offers *offers, const Policy *policy, Error *error) {
  const SiteOptions *own = policy->own;
  Digest stamp = stamp_of(own->data.paths);
  if (strcmp(stamp.text, offers->stamp.text) == 0) return true;
  offers_destroy(offers);
  Offering offering = {
      {own->data.schema != NULL ? check_own_schema : NULL, list_offered}, policy, .offers = offers};
  if (!identifying_names_open(&offering.identifying, error)) return false;
  SiteJob job = {0};
  bool ok = inspect_data(&offering, &job, error);
  identifying_names_close(&offering.identifying);
  dataset_destroy(job.dataset);
  settings_destroy(&job);
  if (ok) offers->stamp = stamp;
  return ok;
}

void offers_destroy(Offers *offers) {
  arena_destroy(&offers->arena);
  *offers = (Offers){0};
}
