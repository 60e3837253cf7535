#include "data/readers/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

enum { BUFFER_BYTES = 64 * 1024 };

uint64_t unpacked_limit(uint64_t file_bytes) {
  uint64_t scaled = file_bytes * MAX_UNPACKED_RATIO;
  return scaled > UNPACKED_BYTES_ALWAYS ? scaled : UNPACKED_BYTES_ALWAYS;
}

bool refuse_unpacked_size(const char *path, const char *cure, Error *error) {
  error_set(error, HANSA_LIMIT_ERROR,
            "'%s' unpacks past the limit, which is the larger of %d MiB and %d times its size",
            path, UNPACKED_BYTES_ALWAYS >> 20, MAX_UNPACKED_RATIO);
  return fail_hint(error, "if you trust the file, %s", cure);
}

bool stream_open(Stream *stream, const char *path, Error *error) {
  return stream_adopt(stream, open(path, O_RDONLY | O_CLOEXEC), path, error);
}

bool stream_adopt(Stream *stream, int file, const char *path, Error *error) {
  *stream = (Stream){.path = path};
  if (file < 0) return fail_file("open", path, error);
  if ((stream->file = gzdopen(file, "rb")) == NULL) {
    close(file);
    return fail(error, HANSA_NO_MEMORY, "out of memory while reading '%s'", path);
  }
  gzbuffer(stream->file, BUFFER_BYTES);
  /* A pipe's size is 0. */
  struct stat status;
  stream->room = unpacked_limit(fstat(file, &status) == 0 ? (uint64_t)status.st_size : 0);
  if (gzdirect(stream->file)) stream->room = UINT64_MAX;
  return true;
}

bool stream_of_tensor(Stream *stream, const Value *tensor, const char *path, Error *error) {
  *stream = (Stream){path, .rest = {tensor->data, tensor->count}};
  return tensor->dtype == DTYPE_UINT8 ||
         fail(error, HANSA_USAGE_ERROR, "the table '%s' must be attached as uint8 bytes", path);
}

bool stream_read(Stream *stream, void *bytes, size_t wanted, size_t *count, Error *error) {
  if (stream->file == NULL) {
    *count = wanted < stream->rest.length ? wanted : stream->rest.length;
    memcpy(bytes, stream->rest.bytes, *count);
    stream->rest = (String){stream->rest.bytes + *count, stream->rest.length - *count};
    return true;
  }
  *count = gzfread(bytes, 1, wanted <= stream->room ? wanted : stream->room + 1, stream->file);
  if (*count > stream->room)
    return refuse_unpacked_size(stream->path, "unpack it with gunzip", error);
  stream->room -= *count;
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

iconv_t open_decoder(const char *encoding, Error *error) {
  iconv_t decoder = iconv_open("UTF-8", encoding);
  if ((intptr_t)decoder != -1) return decoder;
  error_set(error, HANSA_USAGE_ERROR, "there is no encoding '%s'", encoding);
  error_set_hint(error, "`iconv --list` names them; windows-1252 and utf-16 are common");
  return NULL;
}

bool text_stream_start(TextStream *stream, Stream bytes, const char *encoding, Error *error) {
  *stream = (TextStream){.bytes = bytes, .is_utf8 = encoding == NULL};
  return (stream->decoder = open_decoder(encoding != NULL ? encoding : "UTF-8", error)) != NULL &&
         (stream->buffer = memory_resize(NULL, 2, TEXT_CHUNK_BYTES, error)) != NULL;
}

bool text_stream_next(TextStream *stream, Error *error) {
  char *in = stream->buffer, *text = in + TEXT_CHUNK_BYTES, *out = text;
  memmove(in, in + stream->held_at, stream->held);
  size_t wanted = TEXT_CHUNK_BYTES - stream->held, count, room = TEXT_CHUNK_BYTES;
  if (!stream_read(&stream->bytes, in + stream->held, wanted, &count, error)) return false;
  stream->held += count;
  /* iconv would take most of a table's time to change nothing. */
  size_t valid = stream->is_utf8 ? text_utf8_length(in, stream->held) : 0;
  bool ends_within_character = count == wanted && stream->held - valid < 4;
  if (stream->is_utf8 && (valid == stream->held || ends_within_character)) {
    text = in;
    out = in += valid;
    stream->held -= valid;
  } else if (iconv(stream->decoder, &in, &stream->held, &out, &room) == (size_t)-1) {
    stream->invalid = errno == EILSEQ || (errno == EINVAL && count < wanted);
  }
  stream->held_at = (size_t)(in - stream->buffer);
  stream->ended = count < wanted && stream->held == 0;
  if (stream->chunk == NULL && out - text >= 3 && memcmp(text, "\ufeff", 3) == 0) text += 3;
  stream->chunk = text;
  stream->length = (size_t)(out - text);
  return true;
}

void text_stream_close(TextStream *stream) {
  stream_close(&stream->bytes);
  if (stream->decoder != NULL) iconv_close(stream->decoder);
  memory_free(stream->buffer);
}
