#include "programs/digest.h"
#include "base/map.h"
#include "formats/json.h"
#include "runtime/program.h"

Digest digest_tensors(const NamedTensor *tensors, size_t count) {
  unsigned char total[crypto_generichash_BYTES] = {0}, one[crypto_generichash_BYTES];
  for (const NamedTensor *tensor = tensors; tensor < tensors + count; tensor++) {
    Hash hash;
    hash_begin(&hash);
    hash_add_text(&hash, tensor->name);
    hash_add(&hash, tensor->bytes, shape_bytes(&tensor->shape));
    crypto_generichash_final(&hash, one, sizeof one);
    sodium_add(total, one, sizeof total);
  }
  return digest_bytes(total, sizeof total);
}

static String stored_bytes(const Rows *rows, const BatchField *field, size_t position) {
  bool is_made = rows->maker != NULL && rows->columns[field->stored] == NULL;
  size_t size = is_made ? rows->maker->source_row_bytes : field->row_bytes;
  return (String){(const char *)(is_made ? rows->maker->source : rows->columns[field->stored]) +
                      rows_at(rows, position) * size,
                  size};
}

static void add_rows(Hash *hash, const BatchLayout *layout, const Rows *rows, RowRange range) {
  hash_add_count(hash, range.count);
  /* Rows that follow from the seed have test rows that do too. */
  const RowMaker *maker = rows->maker;
  for (size_t i = 0; i < range.count && (maker == NULL || maker->source != NULL); i++)
    for (const BatchField *field = layout->fields; field < layout->fields + layout->count;
         field++) {
      String bytes = stored_bytes(rows, field, range.first + i);
      hash_add(hash, bytes.bytes, bytes.length);
    }
}

Digest digest_dataset(const Dataset *dataset) {
  Hash hash;
  hash_begin(&hash);
  if (dataset->is_remote) hash_add_text(&hash, json_object_to_json_string(dataset->description));
  hash_add_count(&hash, dataset->class_count);
  for (size_t i = 0; i < dataset->class_count; i++) hash_add_text(&hash, dataset->class_names[i]);
  for (size_t client = 0; client < dataset->client_count; client++) {
    hash_add_text(&hash, dataset->client_ids[client]);
    add_rows(&hash, &dataset->layout, &dataset->train, dataset->train.ranges[client]);
  }
  add_rows(&hash, &dataset->layout, &dataset->test, range_of_all(&dataset->test));
  return hash_finish(&hash);
}

uint64_t digest_unordered_rows(const Dataset *dataset) {
  uint64_t total = 0;
  const BatchLayout *layout = &dataset->layout;
  for (int part = 0; part < 2; part++) {
    const Rows *rows = part == 0 ? &dataset->train : &dataset->test;
    for (size_t i = 0; i < rows->count; i++) {
      uint64_t own = 0;
      for (const BatchField *field = layout->fields; field < layout->fields + layout->count;
           field++) {
        String bytes = stored_bytes(rows, field, i);
        own = own * 3 + hash_bytes(bytes.bytes, bytes.length);
      }
      total += hash_bytes(&own, sizeof own);
    }
  }
  return total;
}

Digest digest_cohorts(Cohorts *cohorts, size_t round_count) {
  Hash hash;
  hash_begin(&hash);
  for (size_t round = 0, count; round < round_count; round++) {
    const uint32_t *cohort = cohorts_round(cohorts, round, &count);
    hash_add_count(&hash, count);
    hash_add(&hash, cohort, count * sizeof *cohort);
  }
  return hash_finish(&hash);
}

/* Frees the bytes. NULL fails. */
static bool digest_serialised(char *bytes, size_t length, Digest *digest) {
  if (bytes == NULL) return false;
  *digest = digest_bytes(bytes, length);
  memory_free(bytes);
  return true;
}

bool digest_node(Types *types, const Node *node, Digest *digest, Error *error) {
  size_t length = 0;
  char *bytes = protobuf_from_node(types, node, &length, error);
  return digest_serialised(bytes, length, digest);
}

bool digest_node_embedding(Types *types, const Node *node, Digest *digest, Error *error) {
  size_t length = 0;
  char *bytes = protobuf_from_node_embedding(types, node, &length, error);
  return digest_serialised(bytes, length, digest);
}

typedef struct {
  Types *types;
  Digests *digests;
} StageDigests;

static bool add_stage(void *state, Value *partial, Error *error) {
  const StageDigests *found = state;
  Digests *digests = found->digests;
  size_t length = 0;
  char *bytes = protobuf_from_node(found->types, computation_node(partial), &length, error);
  bool ok =
      bytes != NULL && list_push(digests, digest_bytes(bytes, length), error) &&
      (digests->take == NULL || digests->take(digests->state, (String){bytes, length}, error));
  memory_free(bytes);
  return ok;
}

bool digest_stages(Types *types, const Node *lambda, Digests *digests, Error *error) {
  Program *program = program_create(types, lambda, &(ProgramOptions){0}, error);
  bool ok = program != NULL &&
            program_visit_partials(program, add_stage, &(StageDigests){types, digests}, error);
  program_destroy(program);
  return ok;
}
