/* Between bytes and messages. */
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "formats/wire/wire.h"

void *wire_refuse(Error *error, const char *format, ...) {
  char cause[sizeof error->message];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(cause, sizeof cause, format, arguments);
  va_end(arguments);
  error_set(error, HANSA_DATA_ERROR, "malformed protobuf: %s", cause);
  return NULL;
}

static bool refuse_bytes(const ProtobufCMessageDescriptor *kind, Error *error) {
  wire_refuse(error, "a %s is cut short, or is not one", kind->short_name);
  return fail_hint(error, "it must be one whole serialized message, in binary");
}

static bool check_size(size_t length, Error *error) {
  if (length <= MAX_PROTOBUF_BYTES) return true;
  error_set(error, HANSA_LIMIT_ERROR, "a protobuf message may have at most 2 GB, not %zu bytes",
            length);
  return fail_hint(error, "send large values in parts");
}

static bool take_varint(WireBytes *bytes, uint64_t *number) {
  *number = 0;
  for (int shift = 0; shift < 64 && bytes->at < bytes->end; shift += 7) {
    *number |= (uint64_t)(*bytes->at & 0x7f) << shift;
    if (*bytes->at++ < 0x80) return true;
  }
  return false;
}

bool wire_take_field(WireBytes *bytes, uint64_t *key, WireBytes *contents) {
  if (!take_varint(bytes, key) || *key > UINT32_MAX) return false;
  uint64_t form = *key & 7, length = form == WIRE_FIXED_64 ? 8 : 4;
  if (form == WIRE_VARINT || form == WIRE_DELIMITED) {
    if (!take_varint(bytes, &length)) return false;
    if (form == WIRE_VARINT) length = 0;
  } else if (form != WIRE_FIXED_64 && form != WIRE_FIXED_32) {
    return false;
  }
  if (length > (size_t)(bytes->end - bytes->at)) return false;
  *contents = (WireBytes){bytes->at, bytes->at + length};
  bytes->at += length;
  return true;
}

static bool is_name(WireBytes text) {
  size_t length = (size_t)(text.end - text.at);
  return memchr(text.at, 0, length) == NULL && text_is_utf8((const char *)text.at, length);
}

/* protobuf-c recurses without limit, cuts a string at a NUL, and takes quadratic time to merge a
 * message that occurs again and again. This refuses all three. */
static bool inspect(const ProtobufCMessageDescriptor *kind, WireBytes bytes, int depth,
                    Error *error) {
  if (depth > MAX_PROTOBUF_DEPTH)
    return fail(error, HANSA_LIMIT_ERROR, "protobuf messages may nest at most %d deep",
                MAX_PROTOBUF_DEPTH);
  for (uint64_t seen = 0, key; bytes.at < bytes.end;) {
    WireBytes contents;
    if (!wire_take_field(&bytes, &key, &contents)) return refuse_bytes(kind, error);
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(kind, (unsigned)(key >> 3));
    if (field == NULL || (key & 7) != WIRE_DELIMITED) continue;
    if (field->type == PROTOBUF_C_TYPE_STRING && !is_name(contents))
      return wire_refuse(error, "the %s of a %s is not text", field->name, kind->short_name);
    if (field->type != PROTOBUF_C_TYPE_MESSAGE) continue;
    uint64_t bit = UINT64_C(1) << (field - kind->fields);
    if (field->label != PROTOBUF_C_LABEL_REPEATED && (seen & bit) != 0)
      return wire_refuse(error, "a %s has its %s twice", kind->short_name, field->name);
    seen |= bit;
    if (!inspect(field->descriptor, contents, depth + 1, error)) return false;
  }
  return true;
}

static void *allocate(void *error, size_t size) { return memory_resize(NULL, size + 1, 1, error); }

static void release(void *error, void *block) {
  (void)error;
  memory_free(block);
}

void *wire_unpack(const ProtobufCMessageDescriptor *kind, const void *bytes, size_t length,
                  Error *error) {
  const uint8_t *start = length > 0 ? bytes : "";
  if (!check_size(length, error) || !inspect(kind, (WireBytes){start, start + length}, 1, error))
    return NULL;
  ProtobufCAllocator allocator = {allocate, release, error};
  void *message = protobuf_c_message_unpack(kind, &allocator, length, start);
  if (message == NULL && error->status != HANSA_NO_MEMORY) refuse_bytes(kind, error);
  return message;
}

void wire_free(void *message) {
  if (message != NULL)
    protobuf_c_message_free_unpacked(message, &(ProtobufCAllocator){allocate, release, NULL});
}

bool wire_read_digest(const char *text, Digest *digest, Error *error) {
  size_t length = sizeof digest->text - 1;
  if (strspn(text, "0123456789abcdef") != length || text[length] != '\0')
    return wire_refuse(error, "a digest is not %zu hexadecimal digits", length), false;
  memcpy(digest->text, text, sizeof digest->text);
  return true;
}

void *packer_allocate(Packer *packer, size_t count, size_t size) {
  return packer_failed(packer) ? NULL : arena_allocate(&packer->arena, count, size, packer->error);
}

void *packer_message(Packer *packer, const ProtobufCMessageDescriptor *kind) {
  void *message = packer_allocate(packer, 1, kind->sizeof_message);
  if (message != NULL) protobuf_c_message_init(kind, message);
  return message;
}

char *packer_pack(Packer *packer, const void *message, size_t *length) {
  if (packer_failed(packer)) return NULL;
  *length = protobuf_c_message_get_packed_size(message);
  if (!check_size(*length, packer->error)) return NULL;
  char *bytes = allocate(packer->error, *length);
  if (bytes != NULL) protobuf_c_message_pack(message, (uint8_t *)bytes);
  return bytes;
}

char *packer_finish(Packer *packer, const void *message, size_t *length) {
  char *bytes = packer_pack(packer, message, length);
  packer_destroy(packer);
  return bytes;
}

void packer_destroy(Packer *packer) {
  arena_destroy(&packer->arena);
  map_destroy(&packer->types);
}
