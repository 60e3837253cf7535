/* Hansa's public C interface. docs/c-api.md is its guide.
 *
 * Text is UTF-8 and ends with a NUL. Arguments are borrowed for the length of a call, and what
 * comes back through `out` belongs to the caller and is NULL on failure. Each function that ends an
 * object accepts NULL. The library never prints or exits, and ignores the process's locale.
 *
 * Jobs and builders are used by one thread at a time; all else is thread-safe.
 *
 * Later versions only add: functions, values of enums, and members at the end of two kinds of
 * struct. One kind the library hands out by pointer, to be read. The other starts with its size,
 * and a member that you leave zero takes its default. No other struct ever changes. */
#ifndef HANSA_H
#define HANSA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define HANSA_API __attribute__((visibility("default")))

typedef enum {
  HANSA_OK = 0,
  HANSA_NO_MEMORY = 1,
  HANSA_USAGE_ERROR = 2,   /* an unknown option, or a call that breaks this header's rules */
  HANSA_PROGRAM_ERROR = 3, /* a program does not parse or does not type-check */
  HANSA_DATA_ERROR = 4,    /* a file or a value is malformed, or does not fit the request */
  HANSA_RUN_ERROR = 5,     /* a computation failed while it ran */
  HANSA_SYSTEM_ERROR = 6,  /* the operating system or a library refused */
  HANSA_LIMIT_ERROR = 7,   /* input is past a documented limit */
  HANSA_CANCELLED = 8,
  HANSA_UNAVAILABLE = 9 /* a passing failure: the same call may succeed if it is repeated */
} HansaStatus;

/* Written when a call fails: the cause, then any source excerpt, hint and notes on further lines.
 * Wherever one is taken, NULL will do. A callback that fails writes to the one that it is given. */
typedef struct {
  char message[4096];
} HansaError;

/* Such as "1.2.3". */
HANSA_API const char *hansa_version(void);
/* For the text and the bytes that come back through `out`. */
HANSA_API void hansa_free(void *bytes);
/* Called once, on any thread, when the library no longer needs a callback's state. */
typedef void HansaRelease(void *state);

/* ---- Runtimes: types, threads and compiled programs. One outlives all that is made with it. */

typedef struct HansaRuntime HansaRuntime;

/* A thread count of 0 is one for each core that the process may use, within any cgroup's quota. In
 * a forked child, a runtime from before the fork works on one thread. */
HANSA_API HansaStatus hansa_runtime_create(size_t thread_count, HansaRuntime **out,
                                           HansaError *error);
HANSA_API void hansa_runtime_destroy(HansaRuntime *runtime);

/* ---- Types. They belong to their runtime, in which equivalent types are the same pointer. */

typedef struct HansaType HansaType;

typedef enum {
  HANSA_TENSOR = 0,
  HANSA_STRUCT = 1,
  HANSA_SEQUENCE = 2,
  HANSA_FUNCTION = 3,
  HANSA_FEDERATED = 4,
  HANSA_PLACEMENT = 5
} HansaKind;

/* In a type, -1 is a rank or a size that is not known. */
typedef struct {
  const char *dtype; /* as in the language, such as "float32" */
  int rank;
  const int64_t *dims;
} HansaShape;

/* From TFF's notation, such as "{<x=float32[?],y=int32>}@CLIENTS", and back. */
HANSA_API HansaStatus hansa_type_parse(HansaRuntime *runtime, const char *text,
                                       const HansaType **out, HansaError *error);
HANSA_API HansaStatus hansa_type_print(const HansaType *type, char **out, HansaError *error);
/* A type of the same kind as `like`, and for a federated one with its placement, whose parts are
 * these: fields; an element or a member; or a result and then any parameter. `names` may be NULL,
 * as may each name. */
HANSA_API HansaStatus hansa_type_assemble(HansaRuntime *runtime, const HansaType *like,
                                          const HansaType *const *parts, const char *const *names,
                                          size_t count, const HansaType **out, HansaError *error);
HANSA_API HansaKind hansa_type_kind(const HansaType *type);
/* NULL past the last part. Sets *name, unless `name` is NULL, to a field's name or to NULL. */
HANSA_API const HansaType *hansa_type_part(const HansaType *type, size_t index, const char **name);
/* The dtype is NULL unless it is a tensor. */
HANSA_API HansaShape hansa_type_shape(const HansaType *type);
/* Such as "CLIENTS"; NULL unless it is federated. */
HANSA_API const char *hansa_type_placement(const HansaType *type, bool *all_equal);
HANSA_API bool hansa_type_accepts(const HansaType *target, const HansaType *source);

/* ---- Values: data, or a computation. They are immutable and reference counted. A value holds no
 * names, and is checked against a type when it is used. */

typedef struct HansaValue HansaValue;

/* An element of a tensor of dtype "str". */
typedef struct {
  const char *bytes;
  size_t length;
} HansaString;

HANSA_API HansaValue *hansa_value_retain(HansaValue *value);
HANSA_API void hansa_value_release(HansaValue *value);
/* The data is row-major. With no `release` it is copied. With one it is used in place, must be
 * aligned for its dtype and must not change; release(state) is called even if this fails. */
HANSA_API HansaStatus hansa_value_tensor(HansaShape shape, const void *data, HansaRelease *release,
                                         void *state, HansaValue **out, HansaError *error);
/* A struct from its fields, a sequence from its elements, or a placed value from its members, of
 * which an all-equal one has one. The items of {T}@A.B are values of {T}@B, one for each of A. */
HANSA_API HansaStatus hansa_value_assemble(const HansaType *type, HansaValue *const *items,
                                           size_t count, HansaValue **out, HansaError *error);
/* Gives one client's member. It is called on any thread, several at once, and perhaps repeatedly.
 */
typedef HansaStatus HansaLoader(void *state, size_t client, HansaValue **out, HansaError *error);
/* A value at the clients whose members are made only while they are needed. `release` may be NULL,
 * and is called even if this fails. */
HANSA_API HansaStatus hansa_value_lazy(const HansaType *type, size_t client_count,
                                       HansaLoader *load, HansaRelease *release, void *state,
                                       HansaValue **out, HansaError *error);

typedef enum { HANSA_UNKNOWN_EXTENT = 0, HANSA_FINITE = 1, HANSA_ENDLESS = 2 } HansaExtent;

/* The source of an iterable: a sequence that is read in order, as far as a program needs it. Each
 * iterator starts from the first element. Several may be open at once, each on one thread at a
 * time.
 */
typedef struct {
  size_t struct_size;
  HansaStatus (*open)(void *state, void **iterator, HansaError *error);
  HansaStatus (*next)(void *iterator, HansaValue **out, HansaError *error); /* NULL at the end */
  HansaRelease *close;   /* optional; of an iterator */
  HansaRelease *release; /* optional; called even if creation fails */
  void *state;
  uint64_t extent;   /* a HansaExtent */
  size_t byte_count; /* what the state holds, which counts toward a worker's limit */
} HansaIterable;

/* Its elements are checked as they are read. */
HANSA_API HansaStatus hansa_value_iterable(const HansaIterable *source, HansaValue **out,
                                           HansaError *error);
/* An iterable's source, through which you read it. NULL for any other value. It lasts as long as
 * the value, which must outlive the iterators. */
HANSA_API const HansaIterable *hansa_value_source(const HansaValue *value);

HANSA_API HansaKind hansa_value_kind(const HansaValue *value);
/* Elements, fields or members. An iterable gives SIZE_MAX, and has no items. */
HANSA_API size_t hansa_value_count(const HansaValue *value);
/* A tensor's data and shape, which last as long as it does. NULL for other kinds. */
HANSA_API const void *hansa_value_data(const HansaValue *value, HansaShape *shape);
/* A field, an element or a member. */
HANSA_API HansaStatus hansa_value_item(HansaValue *value, size_t index, HansaValue **out,
                                       HansaError *error);
/* NULL unless the value is a computation. */
HANSA_API const HansaType *hansa_value_signature(const HansaValue *value);

typedef enum {
  HANSA_JSON = 0,
  HANSA_PROTOBUF = 1 /* TFF's Value, or for a computation federated_language's Computation */
} HansaEncoding;

/* A computation needs no type, and its parameters become literals, so that the bytes stand alone.
 * JSON ends with a NUL, which the length leaves out. */
HANSA_API HansaStatus hansa_value_encode(HansaRuntime *runtime, HansaValue *value,
                                         const HansaType *type, HansaEncoding encoding, char **out,
                                         size_t *length, HansaError *error);
HANSA_API HansaStatus hansa_value_decode(HansaRuntime *runtime, const void *bytes, size_t length,
                                         const HansaType *type, HansaEncoding encoding,
                                         HansaValue **out, HansaError *error);

/* ---- Programs */

/* An opaque leaf of a program: a function that the host runs, or data that it provides. */
typedef struct {
  size_t struct_size;
  const char *name; /* says who understands the payload */
  HansaString payload;
  /* Called on any thread, several at once. The argument is NULL for data, and if there is none. */
  HansaStatus (*run)(void *state, HansaValue *argument, HansaValue **out, HansaError *error);
  HansaRelease *release; /* optional */
  void *state;
  uint64_t pure; /* not 0 if equal arguments always give equal results, which may then be cached */
} HansaExternal;

/* Inside an external function or an iterable's callback, this gives what tells it to stop early. It
 * may be NULL, and lasts until the callback returns. Any thread may ask. */
typedef struct HansaCancellation HansaCancellation;
HANSA_API const HansaCancellation *hansa_cancellation(void);
HANSA_API bool hansa_is_cancelled(const HansaCancellation *cancellation);

/* Sets `run` and what follows it, if it knows the external's name. */
typedef HansaStatus HansaResolver(void *state, HansaExternal *external, const HansaType *type,
                                  HansaError *error);

/* An entry point of a .hansa file, a .pb file or a form's folder. `function` may be NULL. Settings
 * are "NAME=VALUE" and end with NULL, or are NULL. */
HANSA_API HansaStatus hansa_program_load(HansaRuntime *runtime, const char *path,
                                         const char *function, const char *const *settings,
                                         HansaValue **out, HansaError *error);
/* Writes a .pb file. Any parameters of NAME.pb go beside it, in NAME.parameters.safetensors. */
HANSA_API HansaStatus hansa_program_save(HansaRuntime *runtime, HansaValue *computation,
                                         const char *path, HansaError *error);
/* From a serialised Computation. The resolver may be NULL. */
HANSA_API HansaStatus hansa_program_decode(HansaRuntime *runtime, const void *bytes, size_t length,
                                           HansaResolver *resolve, void *state, HansaValue **out,
                                           HansaError *error);

/* ---- Builders: the language, a step at a time. Terms last as long as their builder. After a step
 * has failed, every step gives NULL and accepts NULL, so one check at the end is enough. */

typedef struct HansaBuilder HansaBuilder;
typedef struct HansaTerm HansaTerm;

HANSA_API HansaStatus hansa_builder_create(HansaRuntime *runtime, const char *const *settings,
                                           HansaBuilder **out, HansaError *error);
HANSA_API void hansa_builder_destroy(HansaBuilder *builder);
/* The first failure, if there has been one. */
HANSA_API HansaStatus hansa_builder_status(const HansaBuilder *builder, HansaError *error);
/* Says which line of your own source the next steps stand for, counting from 1. Errors point there,
 * now and when the program runs. The text is read only the first time that its name is given. A
 * name that starts with "layer " is a model's layer, and also covers the library code that it
 * calls. */
HANSA_API void hansa_builder_at(HansaBuilder *builder, const char *name, const char *text,
                                size_t line);
/* A closed function, or one of the language whose parameters all have types, as a computation. */
HANSA_API HansaStatus hansa_builder_finish(HansaBuilder *builder, const HansaTerm *function,
                                           HansaValue **out, HansaError *error);

/* What the name means in any program: "federated_sum", "add", "grad", "float32", "CLIENTS". */
HANSA_API const HansaTerm *hansa_term_named(HansaBuilder *builder, const char *name);
/* With no source, the library's module of that name or, if the name has a dot or a slash, a .hansa
 * or .onnx file. */
HANSA_API const HansaTerm *hansa_term_module(HansaBuilder *builder, const char *name,
                                             const char *source);
/* A bare number takes the dtype of what it meets. */
HANSA_API const HansaTerm *hansa_term_integer(HansaBuilder *builder, int64_t value);
HANSA_API const HansaTerm *hansa_term_float(HansaBuilder *builder, double value);
HANSA_API const HansaTerm *hansa_term_bool(HansaBuilder *builder, bool value);
HANSA_API const HansaTerm *hansa_term_text(HansaBuilder *builder, const char *text);
/* A tensor or a computation. */
HANSA_API const HansaTerm *hansa_term_value(HansaBuilder *builder, HansaValue *value);
/* A tensor as a parameter: a constant, such as frozen weights, that is used in place and is saved
 * and sent apart from the program. Its dtype is neither str nor complex128. The name is for people
 * and for files. Each call reads all of the tensor, for its digest. */
HANSA_API const HansaTerm *hansa_term_parameter(HansaBuilder *builder, const char *name,
                                                HansaValue *tensor);
/* A function that takes no function, or with any other type data. The release is called even if
 * this fails. */
HANSA_API const HansaTerm *hansa_term_external(HansaBuilder *builder, const HansaExternal *external,
                                               const HansaType *type);
/* Here and in a call, `names` may be NULL, as may each name. */
HANSA_API const HansaTerm *hansa_term_struct(HansaBuilder *builder, const HansaTerm *const *items,
                                             const char *const *names, size_t count);
HANSA_API const HansaTerm *hansa_term_list(HansaBuilder *builder, const HansaTerm *const *items,
                                           size_t count);
/* term[index], where the index is an integer, a field's name as text, or a tensor. */
HANSA_API const HansaTerm *hansa_term_index(HansaBuilder *builder, const HansaTerm *term,
                                            const HansaTerm *index);
HANSA_API const HansaTerm *hansa_term_call(HansaBuilder *builder, const HansaTerm *function,
                                           const HansaTerm *const *arguments,
                                           const char *const *names, size_t count);
/* Starts a function and gives its parameter, or <> if the type is NULL and it has none. Closing
 * gives the function. Functions nest, and may use the terms of those around them. */
HANSA_API const HansaTerm *hansa_term_open(HansaBuilder *builder, const HansaType *parameter);
HANSA_API const HansaTerm *hansa_term_close(HansaBuilder *builder, const HansaTerm *result);

/* Runs while the program is built, each time that the function is called. NULL is a failure. */
typedef const HansaTerm *HansaEmitter(void *state, HansaBuilder *builder,
                                      const HansaTerm *const *arguments);
/* A generic function, with these names for its parameters. A call may leave out the last
 * `optional_count`, whose arguments are then NULL. The state outlives the builder. */
HANSA_API const HansaTerm *hansa_term_function(HansaBuilder *builder, const char *const *parameters,
                                               size_t count, size_t optional_count,
                                               HansaEmitter *emit, void *state);

typedef enum {
  HANSA_TERM_INTEGER = 0,
  HANSA_TERM_FLOAT = 1,
  HANSA_TERM_BOOL = 2,
  HANSA_TERM_TEXT = 3,
  HANSA_TERM_DTYPE = 4,
  HANSA_TERM_PLACEMENT = 5,
  HANSA_TERM_STRUCT = 6,
  HANSA_TERM_LIST = 7,
  HANSA_TERM_VALUE = 8, /* known only when the program runs */
  HANSA_TERM_FUNCTION = 9,
  HANSA_TERM_MODULE = 10
} HansaTermKind;

typedef struct {
  HansaTermKind kind;
  int64_t integer; /* or a bool */
  double real;
  const char *text; /* or the name of a dtype or a placement */
  size_t count;
  const HansaTerm *const *items;
  const char *const *names; /* may be NULL, as may each name */
  const HansaType *type;    /* of a value */
  HansaValue *constant;     /* its tensor, if it is a constant; the builder owns it */
} HansaTermInfo;

HANSA_API const HansaTermInfo *hansa_term_info(HansaBuilder *builder, const HansaTerm *term);

/* ---- Executors hold values behind handles, and stack. docs/executors.md describes each kind. */

typedef struct HansaExecutor HansaExecutor;

/* An executor disposes of each handle that it gives. */
typedef struct {
  void *id;
  const HansaType *type;
} HansaHandle;

/* An executor of your own. Types are checked before a method is called, from any thread. An id is
 * anything but NULL, and `argument` is NULL if there is none. */
typedef struct {
  size_t struct_size;
  HansaStatus (*value)(void *state, HansaValue *value, const HansaType *type, void **id,
                       HansaError *error);
  HansaStatus (*call)(void *state, HansaHandle function, const HansaHandle *argument, void **id,
                      HansaError *error);
  HansaStatus (*structure)(void *state, const HansaHandle *fields, size_t count, void **id,
                           HansaError *error);
  HansaStatus (*selection)(void *state, HansaHandle source, size_t index, void **id,
                           HansaError *error);
  HansaStatus (*materialise)(void *state, HansaHandle handle, HansaValue **out, HansaError *error);
  void (*dispose)(void *state, void *id);
  HansaRelease *release; /* optional; called even if creation fails */
} HansaExecutorMethods;

/* The kind is "leaf", "reference", "federating" (with a leaf as its child, or none), "resolving",
 * "sequence", "caching" or "sizing" (each with one child), or "composing" (with any number). The
 * count is of clients for "reference" and "federating", and is the largest fan-out, or 0 for no
 * limit, for "composing". The executor keeps its children alive. */
HANSA_API HansaStatus hansa_executor_create(HansaRuntime *runtime, const char *kind, size_t count,
                                            HansaExecutor *const *children, size_t child_count,
                                            HansaExecutor **out, HansaError *error);
HANSA_API HansaStatus hansa_executor_implement(HansaRuntime *runtime,
                                               const HansaExecutorMethods *methods, void *state,
                                               size_t client_count, HansaExecutor **out,
                                               HansaError *error);
HANSA_API void hansa_executor_release(HansaExecutor *executor);

HANSA_API HansaStatus hansa_executor_value(HansaExecutor *executor, HansaValue *value,
                                           const HansaType *type, HansaHandle *out,
                                           HansaError *error);
HANSA_API HansaStatus hansa_executor_call(HansaExecutor *executor, HansaHandle function,
                                          const HansaHandle *argument, HansaHandle *out,
                                          HansaError *error);
HANSA_API HansaStatus hansa_executor_struct(HansaExecutor *executor, const HansaHandle *fields,
                                            size_t count, HansaHandle *out, HansaError *error);
HANSA_API HansaStatus hansa_executor_selection(HansaExecutor *executor, HansaHandle source,
                                               size_t index, HansaHandle *out, HansaError *error);
/* Waits. An error in an earlier operation may show only here. */
HANSA_API HansaStatus hansa_executor_materialise(HansaExecutor *executor, HansaHandle handle,
                                                 HansaValue **out, HansaError *error);
HANSA_API void hansa_executor_dispose(HansaExecutor *executor, HansaHandle handle);

/* ---- Contexts call computations, on executors that a factory makes for each number of clients. */

typedef struct HansaContext HansaContext;

typedef struct {
  const char *scope, *name; /* such as "ExecutionContext" and "Invoke" */
  uint64_t id, parent;      /* the parent is 0 if there is none, and may be on another thread */
  bool failed;              /* set when it closes */
} HansaSpan;

/* Told of each span, on the thread that does the work. Either function may be NULL. */
typedef struct {
  void (*open)(void *state, const HansaSpan *span);
  void (*close)(void *state, const HansaSpan *span);
  void *state;
} HansaTraceProvider;

/* Whatever it points to outlives the context. A limit of 0 is none. */
typedef struct {
  size_t struct_size;
  const char *stack;          /* "compiled", the default, "reference", "layered" or "unplaced" */
  size_t default_num_clients; /* used if the argument does not give the number */
  size_t num_clients;         /* the same, and an argument that gives another is refused */
  size_t max_fanout, subrounds, clients_per_thread, max_concurrent_computation_calls;
  size_t max_attempts;      /* at a call that fails with HANSA_UNAVAILABLE; 12 by default */
  uint64_t caching, sizing; /* not 0 to put that executor on top */
  /* A factory of your own, in place of `stack`. */
  HansaStatus (*make_executor)(void *state, size_t client_count, HansaExecutor **out,
                               HansaError *error);
  void (*warn)(void *state, const char *message);
  void *state;
  const HansaTraceProvider *providers;
  size_t provider_count;
  /* Is given a line for each value that a program prints, on any thread, several at once. */
  void (*print)(void *state, const char *line);
  /* The sizes of custom placements, each as "HOSPITALS=3", "HOSPITALS.DEVICES=4" or
   * "HOSPITALS.DEVICES=[2,3,1]", and then NULL. An argument that shows another size is refused. */
  const char *const *cardinalities;
} HansaContextOptions;

/* The options may be NULL. */
HANSA_API HansaStatus hansa_context_create(HansaRuntime *runtime,
                                           const HansaContextOptions *options, HansaContext **out,
                                           HansaError *error);
/* Its calls have been released by now. */
HANSA_API void hansa_context_destroy(HansaContext *context);
/* Blocks. The argument is NULL if there is no parameter. A computation is compiled once. */
HANSA_API HansaStatus hansa_context_invoke(HansaContext *context, HansaValue *computation,
                                           HansaValue *argument, HansaValue **out,
                                           HansaError *error);
/* What a sizing context or a "sizing" executor has logged, as JSON. Give one of the two. */
HANSA_API HansaStatus hansa_sizes(HansaContext *context, HansaExecutor *executor, char **out,
                                  HansaError *error);

typedef struct HansaCall HansaCall;

/* Returns at once, and calls may overlap. If `after` is not NULL, its result is the argument. */
HANSA_API HansaStatus hansa_call_start(HansaContext *context, HansaValue *computation,
                                       HansaValue *argument, HansaCall *after, HansaCall **out,
                                       HansaError *error);
/* Whether the call has ended, or does within that time. */
HANSA_API bool hansa_call_wait(HansaCall *call, double seconds);
/* Waits for the end. */
HANSA_API HansaStatus hansa_call_result(HansaCall *call, HansaValue **out, HansaError *error);
HANSA_API void hansa_call_cancel(HansaCall *call);
/* Cancels the call and waits for it, unless a later call still needs its result. */
HANSA_API void hansa_call_release(HansaCall *call);

/* ---- Bundles: named computations whose types fit together. docs/forms.md lists their parts. The
 * forms are "mapreduce", "broadcast", "distribute-aggregate" and "mergeable". The processes are
 * "iterative", "measured", "aggregation", "estimation" and "learning". */

typedef struct HansaBundle HansaBundle;

HANSA_API HansaStatus hansa_bundle_create(HansaRuntime *runtime, const char *kind,
                                          const char *const *names, HansaValue *const *parts,
                                          size_t count, HansaBundle **out, HansaError *error);
/* Cuts a computation into a form, and the reverse. `initialize` may be NULL. */
HANSA_API HansaStatus hansa_bundle_split(HansaRuntime *runtime, const char *kind,
                                         HansaValue *computation, HansaValue *initialize,
                                         HansaBundle **out, HansaError *error);
HANSA_API HansaStatus hansa_bundle_join(const HansaBundle *form, HansaValue **out,
                                        HansaError *error);
HANSA_API HansaStatus hansa_bundle_save(const HansaBundle *bundle, const char *folder,
                                        HansaError *error);
HANSA_API HansaStatus hansa_bundle_load(HansaRuntime *runtime, const char *folder,
                                        HansaBundle **out, HansaError *error);
HANSA_API void hansa_bundle_destroy(HansaBundle *bundle);
HANSA_API const char *hansa_bundle_kind(const HansaBundle *bundle);
/* NULL past the last part that the bundle has. */
HANSA_API const char *hansa_bundle_name(const HansaBundle *bundle, size_t index);
/* Borrowed from the bundle. NULL if it has no such part. */
HANSA_API HansaValue *hansa_bundle_part(const HansaBundle *bundle, const char *name);
/* Runs a mergeable form in that many subrounds, or with 0 in one for each context. */
HANSA_API HansaStatus hansa_bundle_run_subrounds(const HansaBundle *form,
                                                 HansaContext *const *contexts,
                                                 size_t context_count, size_t subround_count,
                                                 HansaValue *argument, HansaValue **out,
                                                 HansaError *error);

/* ---- Commands and their options: static tables, which a front end turns into its own help. */

typedef enum {
  HANSA_OPTION_FLAG = 0, /* "true" or "false" */
  HANSA_OPTION_INTEGER = 1,
  HANSA_OPTION_NUMBER = 2,
  HANSA_OPTION_TEXT = 3
} HansaOptionKind;

typedef struct {
  const char *name; /* such as "client-lr" */
  HansaOptionKind kind;
  const char *placeholder;   /* what help calls the value, such as "FILE"; NULL for a flag */
  const char *default_value; /* NULL if there is none, or if `help` explains it */
  const char *help;
  const char *section; /* the heading that it is listed under */
  bool repeatable;     /* each value is added to the earlier ones */
  bool positional;     /* a command line gives it without its name */
  bool required;
} HansaOption;

typedef struct {
  const char *name; /* such as "train" */
  const char *summary;
  const char *example;       /* a command line */
  const char *const *common; /* the names of the few options that most people need, and then NULL */
} HansaCommand;

/* NULL past the last command. */
HANSA_API const HansaCommand *hansa_command_at(size_t index);
/* NULL past the command's last option, or if there is no such command. */
HANSA_API const HansaOption *hansa_command_option(const char *command, size_t index);

/* ---- Jobs: a command with values for its options. */

typedef struct HansaJob HansaJob;

typedef enum {
  HANSA_EVENT_NOTE = 0, /* what the job is about to do, or has done */
  HANSA_EVENT_WARNING = 1,
  HANSA_EVENT_ROUND = 2,
  HANSA_EVENT_RESULT = 3,
  /* A table of a fit's or a study's result, as --out would save it. The text is its name, and the
   * JSON's "columns" each have a "name" and "cells". */
  HANSA_EVENT_TABLE = 4,
  HANSA_EVENT_PRINT = 5 /* a value that a program prints */
} HansaEventKind;

typedef struct {
  const char *name;
  double value;
} HansaMetric;

/* Valid until the listener returns. */
typedef struct {
  HansaEventKind kind;
  const char *text;           /* for people */
  const char *json;           /* one object on one line; NULL if the event is only for people */
  size_t round, round_count;  /* of a round, counting from 1 */
  const HansaMetric *metrics; /* of a round, such as "train_loss" and "test_accuracy" */
  size_t metric_count;
} HansaEvent;

/* Called for one event at a time. Returning false ends the job with HANSA_CANCELLED before another
 * round starts. Pass over any kind of event that you do not know. */
typedef bool HansaListener(void *context, const HansaEvent *event);

HANSA_API HansaStatus hansa_job_create(const char *command, HansaJob **out, HansaError *error);
HANSA_API void hansa_job_destroy(HansaJob *job);
/* Checks the value, which is written as on a command line, and keeps a copy. It replaces an
 * earlier value unless the option is repeatable. A failure leaves the job as it was. */
HANSA_API HansaStatus hansa_job_set(HansaJob *job, const char *option, const char *value,
                                    HansaError *error);
/* Lends a tensor in place of a file. As DATA, NAME is then a table if its tensor is the uint8 bytes
 * of plain CSV: UTF-8 with a header, commas and decimal points. "NAME/types" may then have a byte
 * for each column: 'n' for numbers, 't' for text that is never a number, or '-' to judge by the
 * cells. A float64 vector "NAME/3" stands for the fourth column, and so on, with NaN for a gap. The
 * rows of the text then lack those columns, and start with one more cell, which is not empty.
 * NAME is a folder of arrays if there are tensors named "NAME/x.npy", "NAME/y.npy" and so
 * on. A tensor named "parameters/ANYTHING" stands in for the parameter that it equals, which a
 * training then does not save, and a caller need not send to a site. The job keeps a reference. */
HANSA_API HansaStatus hansa_job_attach(HansaJob *job, const char *name, HansaValue *tensor,
                                       HansaError *error);
/* Lends a model, an algorithm, an optimizer or an aggregator, which an option can then name. `emit`
 * is given no arguments, and gives a struct of the module's members in a builder on that runtime.
 * All of a job's modules share one runtime, which like the state outlives the job. The module
 * "externals" is a list of the external functions that a saved run calls. */
HANSA_API HansaStatus hansa_job_attach_module(HansaJob *job, HansaRuntime *runtime,
                                              const char *name, HansaEmitter *emit, void *state,
                                              HansaError *error);
/* Lets a worker run the external functions in its callers' programs. The resolver is called on any
 * thread, with types of that runtime. docs/protocol.md says what else it is asked for. */
HANSA_API HansaStatus hansa_job_attach_resolver(HansaJob *job, HansaRuntime *runtime,
                                                HansaResolver *resolve, void *state,
                                                HansaError *error);

/* A round that has ended. Valid until the supervisor returns; retain a weight to keep it. */
typedef struct {
  size_t round, round_count;
  const HansaMetric *metrics; /* a row of metrics.csv */
  size_t metric_count;
  const char *const *weight_names; /* as in model.safetensors */
  HansaValue *const *weights;      /* the tensors of the model after this round */
  size_t weight_count;
} HansaRound;

/* Called after each round of a training and before its event, on the thread that runs the job.
 * Returning true makes that round the last, and the run a finished one. */
typedef bool HansaSupervisor(void *state, const HansaRound *round);
/* Replaces any earlier one. The supervisor may be NULL, and the state outlives the job's runs. */
HANSA_API void hansa_job_supervise(HansaJob *job, HansaSupervisor *supervisor, void *state);

/* Blocks until the job ends. The listener may be NULL. A job can be changed and run again. It opens
 * /dev/null in place of a standard stream that is closed. While it has a file mapped, Hansa handles
 * SIGBUS, and passes on any that is not about its own files. */
HANSA_API HansaStatus hansa_job_run(HansaJob *job, HansaListener *listener, void *context,
                                    HansaError *error);
/* Says that the listener reads no event's JSON. The job may then leave it out, and `predict` gives
 * the text of many rows in each result, which is several times faster. */
HANSA_API void hansa_job_omit_json(HansaJob *job);
/* Ends a run in progress with HANSA_CANCELLED, even inside a round, after saving the rounds that
 * are done. Any thread or signal handler may call it. */
HANSA_API void hansa_job_interrupt(HansaJob *job);

#ifdef __cplusplus
}
#endif

#endif
