#include "runs/metrics/tensorboard.h"

#include <string.h>
#include <time.h>

/* Protobuf keys, each a field's number times 8 plus its wire type. */
enum {
  EVENT_WALL_TIME = 1 * 8 + 1,
  EVENT_STEP = 2 * 8,
  EVENT_FILE_VERSION = 3 * 8 + 2,
  EVENT_SUMMARY = 5 * 8 + 2,
  SUMMARY_VALUE = 1 * 8 + 2,
  VALUE_TAG = 1 * 8 + 2,
  VALUE_NUMBER = 2 * 8 + 5
};
enum { MAX_TAG_BYTES = 256 };

typedef struct {
  unsigned char bytes[MAX_TAG_BYTES + 64];
  size_t length;
} Message;

static void put_varint(Message *message, uint64_t number) {
  for (; number >= 128; number >>= 7) message->bytes[message->length++] = (number & 127) | 128;
  message->bytes[message->length++] = (unsigned char)number;
}

static void put_field(Message *message, unsigned key, const void *bytes, size_t length) {
  put_varint(message, key);
  if (key % 8 == 2) put_varint(message, length);
  memcpy(message->bytes + message->length, bytes, length);
  message->length += length;
}

/* A record's parts each end with a CRC-32C, rotated and offset as TFRecord asks. */
static void write_checked(FILE *file, const void *bytes, size_t length) {
  uint32_t crc = UINT32_MAX;
  for (size_t i = 0; i < length; i++) {
    crc ^= ((const unsigned char *)bytes)[i];
    for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0x82F63B78 : 0);
  }
  uint32_t masked = (~crc >> 15 | ~crc << 17) + 0xA282EAD8;
  fwrite(bytes, 1, length, file);
  fwrite(&masked, sizeof masked, 1, file);
}

static void write_event(FILE *file, uint64_t step, unsigned key, const void *bytes, size_t length) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  double seconds = (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
  Message event = {0};
  put_field(&event, EVENT_WALL_TIME, &seconds, sizeof seconds);
  put_varint(&event, EVENT_STEP);
  put_varint(&event, step);
  put_field(&event, key, bytes, length);
  write_checked(file, &(uint64_t){event.length}, sizeof(uint64_t));
  write_checked(file, event.bytes, event.length);
}

void tensorboard_begin(FILE *file) {
  static const char version[] = "brain.Event:2";
  write_event(file, 0, EVENT_FILE_VERSION, version, strlen(version));
}

void tensorboard_add_round(FILE *file, const Metrics *metrics) {
  uint64_t step = (uint64_t)metrics->items[METRIC_ROUND].value;
  for (size_t i = METRIC_SECONDS; i < metrics->measured; i++) {
    const HansaMetric *metric = &metrics->items[i];
    Message value = {0}, summary = {0};
    put_field(&value, VALUE_TAG, metric->name, strnlen(metric->name, MAX_TAG_BYTES));
    put_field(&value, VALUE_NUMBER, &(float){(float)metric->value}, sizeof(float));
    put_field(&summary, SUMMARY_VALUE, value.bytes, value.length);
    write_event(file, step, EVENT_SUMMARY, summary.bytes, summary.length);
  }
}
