#include "data/readers/stream.h"

#include <errno.h>
#include <string.h>
#include <zlib.h>

#include "base/file.h"
#include "base/memory.h"

enum { BUFFER_BYTES = 64 * 1024 };

bool stream_open(Stream *stream, const char *path, Error *error) {
  *stream = (Stream){path, .file = gzopen(path, "rbe")};
  if (stream->file == NULL) return fail_file("open", path, error);
  gzbuffer(stream->file, BUFFER_BYTES);
  return true;
}

bool stream_read(Stream *stream, void *bytes, size_t wanted, size_t *count, Error *error) {
  if (stream->file == NULL) {
    *count = wanted < stream->rest.length ? wanted : stream->rest.length;
    memcpy(bytes, stream->rest.bytes, *count);
    stream->rest = (String){stream->rest.bytes + *count, stream->rest.length - *count};
    return true;
  }
  *count = gzfread(bytes, 1, wanted, stream->file);
  int status;
  gzerror(stream->file, &status);
  if (status == Z_OK) return true;
  if (status == Z_ERRNO) return fail_file("read", stream->path, error);
  if (status == Z_MEM_ERROR)
    return fail(error, HANSA_NO_MEMORY, "out of memory while reading '%s'", stream->path);
  error_set(error, HANSA_DATA_ERROR, "the gzip file '%s' is %s", stream->path,
            status == Z_BUF_ERROR ? "cut short" : "damaged");
  return fail_hint(error, "copy or download it again");
}

void stream_close(Stream *stream) {
  if (stream->file != NULL) gzclose(stream->file);
}

bool text_stream_open(TextStream *stream, const char *path, const Value *tensor,
                      const char *encoding, Error *error) {
  *stream = (TextStream){0};
  iconv_t converter = iconv_open("UTF-8", encoding != NULL ? encoding : "UTF-8");
  if ((intptr_t)converter == -1) {
    error_set(error, HANSA_USAGE_ERROR, "there is no encoding '%s'",
              encoding != NULL ? encoding : "UTF-8");
    return fail_hint(error, "`iconv --list` names them; windows-1252 and utf-16 are common");
  }
  stream->converter = converter;
  stream->buffer = memory_resize(NULL, 2, TEXT_CHUNK_BYTES, error);
  if (stream->buffer == NULL) return false;
  if (tensor == NULL) return stream_open(&stream->bytes, path, error);
  stream->bytes = (Stream){path, .rest = {tensor->data, tensor->count}};
  return tensor->dtype == DTYPE_UINT8 ||
         fail(error, HANSA_USAGE_ERROR, "the table '%s' must be attached as uint8 bytes", path);
}

bool text_stream_next(TextStream *stream, Error *error) {
  char *in = stream->buffer, *text = in + TEXT_CHUNK_BYTES, *out = text;
  size_t wanted = TEXT_CHUNK_BYTES - stream->held, count, room = TEXT_CHUNK_BYTES;
  if (!stream_read(&stream->bytes, in + stream->held, wanted, &count, error)) return false;
  stream->held += count;
  if (iconv(stream->converter, &in, &stream->held, &out, &room) == (size_t)-1)
    stream->invalid = errno == EILSEQ || (errno == EINVAL && count < wanted);
  memmove(stream->buffer, in, stream->held);
  stream->ended = count < wanted && stream->held == 0;
  if (stream->chunk == NULL && out - text >= 3 && memcmp(text, "\ufeff", 3) == 0) text += 3;
  stream->chunk = text;
  stream->length = (size_t)(out - text);
  return true;
}

void text_stream_close(TextStream *stream) {
  stream_close(&stream->bytes);
  if (stream->converter != NULL) iconv_close(stream->converter);
  memory_free(stream->buffer);
}
