/* The remote methods, and how errors cross the wire. */
#ifndef HANSA_SERVICE_METHODS_H
#define HANSA_SERVICE_METHODS_H

#include "formats/wire/wire.h"
#include "service.pb-c.h"
#include "service/transport.h"

typedef enum {
  METHOD_GET_EXECUTOR,
  METHOD_CREATE_VALUE,
  METHOD_CREATE_CALL,
  METHOD_CREATE_STRUCT,
  METHOD_CREATE_SELECTION,
  METHOD_COMPUTE,
  METHOD_DISPOSE,
  METHOD_DISPOSE_EXECUTOR,
  METHOD_IDENTIFY,
  METHOD_LIST_COLUMNS,
  METHOD_KEEP,
  METHOD_MASK,
  METHOD_PROPOSE,
  METHOD_PROVIDE,
  METHOD_COUNT
} Method;

typedef struct {
  const char *path;
  const ProtobufCMessageDescriptor *request, *response;
} MethodInfo;

extern const MethodInfo method_table[METHOD_COUNT];

/* An error that has a code of its own. Its message is always fit for the caller to see. */
void error_set_code(Error *error, Code code, const char *format, ...) PRINTF_LIKE(3, 4);
#define fail_code(error, ...) (error_set_code(error, __VA_ARGS__), failed())
/* That code, or else the one for its status. */
Code error_code(const Error *error);

#define PAST_DEADLINE "no answer came within --deadline"

void reply_from_error(const Error *error, Reply *reply);
/* `who` is the one that was called. */
void error_from_reply(const Reply *reply, const char *who, Error *error);

static inline String bytes_of(ProtobufCBinaryData data) {
  return (String){data.len > 0 ? (const char *)data.data : "", data.len};
}
enum { MAX_NAME_BYTES = 200, CLIENT_REQUEST_VERSION = 3 };

/* A name is up to that many bytes of UTF-8, with no control character. */
bool site_name_check(const char *name, Error *error);

#endif
