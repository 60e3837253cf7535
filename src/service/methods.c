#include "service/methods.h"

#include <stdio.h>

#include "base/text.h"

#define METHOD(path, request, response)                                                            \
  { path, &wire__##request##__descriptor, &wire__##response##__descriptor }
#define EXECUTOR "/tensorflow_federated.v0.ExecutorGroup/"
#define SITE "/hansa.v1.Site/"

const MethodInfo method_table[METHOD_COUNT] = {
    [METHOD_GET_EXECUTOR] = METHOD(EXECUTOR "GetExecutor", get_executor, created),
    [METHOD_CREATE_VALUE] = METHOD(EXECUTOR "CreateValue", create_value, created),
    [METHOD_CREATE_CALL] = METHOD(EXECUTOR "CreateCall", create_call, created),
    [METHOD_CREATE_STRUCT] = METHOD(EXECUTOR "CreateStruct", create_struct, created),
    [METHOD_CREATE_SELECTION] = METHOD(EXECUTOR "CreateSelection", create_selection, created),
    [METHOD_COMPUTE] = METHOD(EXECUTOR "Compute", compute, computed),
    [METHOD_DISPOSE] = METHOD(EXECUTOR "Dispose", dispose, empty),
    [METHOD_DISPOSE_EXECUTOR] = METHOD(EXECUTOR "DisposeExecutor", dispose_executor, empty),
    [METHOD_IDENTIFY] = METHOD(SITE "Identify", empty, identity),
    [METHOD_LIST_COLUMNS] = METHOD(SITE "Outline", client_request, column_list),
    [METHOD_KEEP] = METHOD(SITE "Keep", keep, empty),
    [METHOD_MASK] = METHOD(SITE "Mask", mask, mask),
    [METHOD_PROPOSE] = METHOD(SITE "Propose", proposal, empty),
    [METHOD_PROVIDE] = METHOD(SITE "Provide", provide, provided),
};

typedef struct {
  Code code;
  HansaStatus status;
  const char *name;
} Meaning;

/* The first row for a status is the code that it is sent as. */
static const Meaning meanings[] = {
    {CODE_INVALID, HANSA_DATA_ERROR, NULL},
    {CODE_INVALID, HANSA_USAGE_ERROR, NULL},
    {CODE_INVALID, HANSA_PROGRAM_ERROR, NULL},
    {CODE_EXHAUSTED, HANSA_LIMIT_ERROR, NULL},
    {CODE_EXHAUSTED, HANSA_NO_MEMORY, NULL},
    {CODE_UNAVAILABLE, HANSA_UNAVAILABLE, NULL},
    {CODE_DEADLINE, HANSA_UNAVAILABLE, NULL},
    {CODE_CANCELLED, HANSA_UNAVAILABLE, NULL},
    {CODE_STALE, HANSA_UNAVAILABLE, "restart"},
    {CODE_NOT_FOUND, HANSA_USAGE_ERROR, "missing"},
    {CODE_DENIED, HANSA_RUN_ERROR, "policy"},
    {CODE_UNAPPROVED, HANSA_RUN_ERROR, "approval"},
    {CODE_UNIMPLEMENTED, HANSA_RUN_ERROR, "unsupported"},
};

static const char hint_mark[] = "\n  hint: ";

static Meaning meaning_of(int code) {
  for (size_t i = 0; i < COUNT_OF(meanings); i++)
    if ((int)meanings[i].code == code) return meanings[i];
  return (Meaning){CODE_INTERNAL, HANSA_RUN_ERROR, NULL};
}

void error_set_code(Error *error, Code code, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  error_set_list(error, meaning_of((int)code).status, format, arguments);
  va_end(arguments);
  error->name = meaning_of((int)code).name;
}

Code error_code(const Error *error) {
  for (size_t i = 0; error->name != NULL && i < COUNT_OF(meanings); i++)
    if (meanings[i].name == error->name) return meanings[i].code;
  for (size_t i = 0; i < COUNT_OF(meanings); i++)
    if (meanings[i].status == error->status && meanings[i].name == NULL) return meanings[i].code;
  return error->status == HANSA_CANCELLED ? CODE_CANCELLED : CODE_INTERNAL;
}

void reply_from_error(const Error *error, Reply *reply) {
  reply->code = (int)error_code(error);
  snprintf(reply->detail, sizeof reply->detail, "%s%s%s", error->message,
           error->hint[0] != '\0' ? hint_mark : "", error->hint);
}

void error_from_reply(const Reply *reply, const char *who, Error *error) {
  char detail[sizeof reply->detail];
  snprintf(detail, sizeof detail, "%s", reply->detail);
  /* Another machine's text must not drive this one's terminal. */
  for (char *at = detail; *at != '\0'; at++)
    if ((unsigned char)*at < ' ' && *at != '\n') *at = '?';
  char *hint = strstr(detail, hint_mark);
  if (hint != NULL) *hint = '\0';
  error_set_code(error, (Code)reply->code, "%s: %s", who,
                 reply->code == CODE_DEADLINE ? PAST_DEADLINE : detail);
  if (hint != NULL) error_set_hint(error, "%s", hint + strlen(hint_mark));
}

bool site_name_check(const char *name, Error *error) {
  size_t length = 0;
  while ((unsigned char)name[length] >= ' ') length++;
  return (length > 0 && length <= MAX_NAME_BYTES && name[length] == '\0' &&
          text_is_utf8(name, length)) ||
         fail(error, HANSA_USAGE_ERROR, "a site's name is one line of UTF-8, of up to %d bytes",
              MAX_NAME_BYTES);
}
