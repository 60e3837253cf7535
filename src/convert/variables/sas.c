#include "convert/variables/sas.h"

#include <string.h>
#include <unistd.h>

#include "convert/output.h"

bool sas_check_transport(const Conversion *conversion, Error *error) {
  enum { CARD_BYTES = 80 };
  static const char member[] = "HEADER RECORD*******MEMB";
  if (conversion->file_bytes % CARD_BYTES != 0)
    return refuse_damaged(conversion, error, "it is cut short");
  char cards[512 * CARD_BYTES];
  size_t members = 0;
  ssize_t count;
  for (off_t at = 0; (count = pread(conversion->file, cards, sizeof cards, at)) > 0; at += count)
    for (ssize_t card = 0; card + CARD_BYTES <= count; card += CARD_BYTES)
      members += memcmp(cards + card, member, strlen(member)) == 0;
  if (members <= 1) return true;
  error_set(error, HANSA_DATA_ERROR, "'%s' holds %zu data sets", conversion->path, members);
  return fail_hint(error, "save the one that you want in a file of its own");
}

/* 0 if it lies past the file's end. */
static uint64_t read_integer(int file, uint64_t offset, size_t size, bool is_little_endian) {
  unsigned char bytes[8];
  if (offset > INT64_MAX || pread(file, bytes, size, (off_t)offset) != (ssize_t)size) return 0;
  uint64_t integer = 0;
  for (size_t i = 0; i < size; i++)
    integer = integer << 8 | bytes[is_little_endian ? size - 1 - i : i];
  return integer;
}

/* The first page's first subheader has the sizes of rows. Its eighth word counts deleted ones. */
bool sas_check_deletions(const Conversion *conversion, Error *error) {
  enum { WORD_SIZE_AT = 32, PADDING_AT = 35, BYTE_ORDER_AT = 37, HEADER_SIZE_AT = 196, WIDE = '3' };
  const uint64_t row_sizes = 0xF7F7F7F7;
  int file = conversion->file;
  bool is_little = read_integer(file, BYTE_ORDER_AT, 1, true) == 1;
  size_t word = read_integer(file, WORD_SIZE_AT, 1, true) == WIDE ? 8 : 4;
  size_t padding = read_integer(file, PADDING_AT, 1, true) == WIDE ? 4 : 0;
  uint64_t page = read_integer(file, HEADER_SIZE_AT + padding, 4, is_little);
  uint64_t subheader = page + read_integer(file, page + 4 * word + 8, word, is_little);
  uint64_t signature = read_integer(file, subheader, word, is_little);
  uint64_t deleted = read_integer(file, subheader + 7 * word, word, is_little);
  if (((uint32_t)signature != row_sizes && signature >> 32 != row_sizes) || deleted == 0)
    return true;
  error_set(error, HANSA_DATA_ERROR, "'%s' still holds rows that were deleted in place",
            conversion->path);
  return fail_hint(error, "copy it in SAS to leave them out: data NEW; set OLD; run;");
}

bool sas_states_cp932(const Conversion *conversion) {
  enum { ENCODING_AT = 70, MS_932 = 136 };
  return read_integer(conversion->file, ENCODING_AT, 1, true) == MS_932;
}

/* Such a value is stored with every bit flipped, so the zeros that end it have become ones. */
double sas_repair_labelled_value(double value) {
  const uint64_t ones = 0xFFFFFF;
  uint64_t bits;
  memcpy(&bits, &(double){-value}, sizeof bits);
  if (!(value < 0) || (bits & ones) != ones) return value;
  memcpy(&value, &(uint64_t){~bits}, sizeof value);
  return value;
}
