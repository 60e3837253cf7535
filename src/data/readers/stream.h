/* Reads a file from start to end, as bytes or as UTF-8 text. A gzipped file is decompressed on the
 * way. */
#ifndef HANSA_DATA_READERS_STREAM_H
#define HANSA_DATA_READERS_STREAM_H

#include <iconv.h>

#include "values/value.h"

typedef struct {
  const char *path; /* borrowed */
  struct gzFile_s *file;
  String rest; /* with no file, what is left of the bytes in memory */
} Stream;

bool stream_open(Stream *stream, const char *path, Error *error);
/* Gives fewer bytes than asked for only at the end of the file. */
bool stream_read(Stream *stream, void *bytes, size_t wanted, size_t *count, Error *error);
/* Takes a stream that failed to open too. */
void stream_close(Stream *stream);

enum { TEXT_CHUNK_BYTES = 1024 * 1024 };

/* The same as UTF-8 with no byte-order mark, a chunk at a time. */
typedef struct {
  const char *chunk;
  size_t length;
  bool ended;   /* nothing follows the chunk */
  bool invalid; /* what follows it is not in the encoding */

  Stream bytes;
  iconv_t converter;
  char *buffer; /* for the bytes, and after them their text */
  size_t held;  /* bytes that are not yet converted */
} TextStream;

/* Reads the tensor's bytes in place of the file, unless it is NULL. A NULL encoding is UTF-8. Close
 * the stream even if this fails. */
bool text_stream_open(TextStream *stream, const char *path, const Value *tensor,
                      const char *encoding, Error *error);
bool text_stream_next(TextStream *stream, Error *error);
void text_stream_close(TextStream *stream);

#endif
