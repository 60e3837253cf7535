#include "formats/onnx/model.h"

#include <string.h>

#include "base/mapping.h"
#include "base/text.h"

/* The numbers of the fields that lead to the bytes: graph, initializer and raw_data. */
static const uint64_t route[] = {7, 5, 9};
enum { IN_MODEL, IN_GRAPH, IN_INITIALIZER };

typedef struct {
  const uint8_t *file;
  LIST(OnnxExtent) extents;
  Error *error;
} Thinning;

static void add_varint(Text *text, uint64_t number) {
  for (; number >= 0x80; number >>= 7) text_add_bytes(text, &(uint8_t){(uint8_t)number | 0x80}, 1);
  text_add_bytes(text, &(uint8_t){(uint8_t)number}, 1);
}

static bool thin(Thinning *thinning, WireBytes bytes, int level, Text *out);

static bool thin_part(Thinning *thinning, uint64_t key, WireBytes contents, int level, Text *out) {
  Text part = {0};
  bool ok = (level != IN_INITIALIZER ||
             list_push(&thinning->extents, (OnnxExtent){0}, thinning->error)) &&
            thin(thinning, contents, level, &part);
  add_varint(out, key);
  add_varint(out, part.count);
  if (part.count > 0) text_add_bytes(out, part.items, part.count);
  out->failed |= part.failed;
  memory_free(part.items);
  return ok;
}

/* Copies a message without its large raw_data. What is malformed is left for wire_unpack to refuse.
 */
static bool thin(Thinning *thinning, WireBytes bytes, int level, Text *out) {
  while (bytes.at < bytes.end) {
    const uint8_t *start = bytes.at;
    uint64_t key;
    WireBytes contents;
    if (!wire_take_field(&bytes, &key, &contents))
      return text_add_bytes(out, start, (size_t)(bytes.end - start)), true;
    bool is_on_route = key == (route[level] << 3 | WIRE_DELIMITED);
    OnnxExtent extent = {(size_t)(contents.at - thinning->file),
                         (size_t)(contents.end - contents.at)};
    if (is_on_route && level < IN_INITIALIZER) {
      if (!thin_part(thinning, key, contents, level + 1, out)) return false;
    } else if (is_on_route && extent.byte_count >= PARAMETER_FROM_BYTES) {
      thinning->extents.items[thinning->extents.count - 1] = extent;
    } else {
      text_add_bytes(out, start, (size_t)(bytes.at - start));
    }
  }
  return true;
}

static Wire__OnnxModel *unpack_thinned(const char *path, Thinning *thinning, Error *error) {
  Arena mapping = {0};
  size_t length = 0;
  const uint8_t *file = thinning->file = (const uint8_t *)mapping_create(
      path, MAPPED_DATA, MAX_PROTOBUF_BYTES, &mapping, &length, error);
  Text text = {0};
  bool ok = file != NULL && thin(thinning, (WireBytes){file, file + length}, IN_MODEL, &text);
  ok = mappings_check(NULL, NULL, error) && ok;
  arena_destroy(&mapping);
  length = text.count;
  char *bytes = ok ? text_finish(&text, error) : NULL;
  Wire__OnnxModel *message =
      bytes != NULL ? wire_unpack(&wire__onnx_model__descriptor, bytes, length, error) : NULL;
  memory_free(text.items);
  memory_free(bytes);
  return message;
}

bool onnx_is_standard_domain(const char *domain) {
  return domain[0] == '\0' || strcmp(domain, "ai.onnx") == 0;
}

static int64_t opset_of(const Wire__OnnxModel *message) {
  for (size_t i = 0; i < message->n_opset_import; i++)
    if (onnx_is_standard_domain(message->opset_import[i]->domain))
      return message->opset_import[i]->version;
  return ONNX_LATEST_OPSET;
}

bool onnx_read_model(const char *path, Arena *arena, OnnxModel *model, Error *error) {
  Thinning thinning = {.error = error};
  Wire__OnnxModel *message = unpack_thinned(path, &thinning, error);
  bool ok = message != NULL && arena_adopt(arena, wire_free, message, error);
  if (!ok) return memory_free(thinning.extents.items), false;
  if (!arena_adopt(arena, memory_free, thinning.extents.items, error)) return false;
  if (message->graph == NULL || message->graph->n_output == 0)
    return wire_refuse(error, "the model has no graph with an output"), false;
  *model = (OnnxModel){arena_copy_text(arena, path, strlen(path), error), message->graph,
                       thinning.extents.items, opset_of(message)};
  return model->path != NULL;
}
