/* Reads a file from start to end, as bytes or as UTF-8 text. A gzipped file is decompressed on the
 * way. */
#ifndef HANSA_DATA_READERS_STREAM_H
#define HANSA_DATA_READERS_STREAM_H

#include <iconv.h>

#include "values/value.h"

/* A file may unpack to this many bytes, or to that many times its own size if that is more. */
enum { UNPACKED_BYTES_ALWAYS = 256 * 1024 * 1024, MAX_UNPACKED_RATIO = 200 };

uint64_t unpacked_limit(uint64_t file_bytes);
/* Says that the file passes that limit, and gives false. */
bool refuse_unpacked_size(const char *path, const char *cure, Error *error);

typedef struct {
  const char *path; /* borrowed */
  struct gzFile_s *file;
  uint64_t room; /* before the limit on its unpacked size */
  String rest;   /* with no file, what is left of the bytes in memory */
} Stream;

bool stream_open(Stream *stream, const char *path, Error *error);
/* The same for a file that is open, which it takes over. `file` may be a failure's -1. */
bool stream_adopt(Stream *stream, int file, const char *path, Error *error);
/* The same for a uint8 tensor's bytes, which it borrows. */
bool stream_of_tensor(Stream *stream, const Value *tensor, const char *path, Error *error);
/* Gives fewer bytes than asked for only at the end of the file. */
bool stream_read(Stream *stream, void *bytes, size_t wanted, size_t *count, Error *error);
/* Takes a stream that failed to open too. */
void stream_close(Stream *stream);

/* From that encoding to UTF-8, for iconv_close. NULL on failure. */
iconv_t open_decoder(const char *encoding, Error *error);

enum { TEXT_CHUNK_BYTES = 1024 * 1024 };

/* The same as UTF-8 with no byte-order mark, a chunk at a time. */
typedef struct {
  const char *chunk;
  size_t length;
  bool ended;   /* nothing follows the chunk */
  bool invalid; /* what follows it is not in the encoding */

  Stream bytes;
  iconv_t decoder;
  bool is_utf8;
  char *buffer;         /* for the bytes, and after them their text */
  size_t held, held_at; /* bytes that are not yet converted */
} TextStream;

/* Takes over the bytes. A NULL encoding is UTF-8. Close the stream even if this fails. */
bool text_stream_start(TextStream *stream, Stream bytes, const char *encoding, Error *error);
bool text_stream_next(TextStream *stream, Error *error);
void text_stream_close(TextStream *stream);

#endif
