#include "service/remote.h"

#include <math.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/shared.h"
#include "service/parameter_sender.h"
#include "values/cardinality.h"

enum { CACHED_FUNCTIONS = 16, FAREWELL_SECONDS = 2, GRACE_SECONDS = 10 };

typedef enum { ITEM_LOCAL, ITEM_STRUCT, ITEM_SELECTION, ITEM_CALL } ItemKind;

typedef struct Remote Remote;

/* A value, or how to make it. Nothing is sent until a call needs it, so that a struct of values
 * goes as one message. */
typedef struct Item {
  atomic_size_t references;
  Remote *remote;
  ItemKind kind;
  const Type *type;
  Value *value; /* if it is local */
  size_t index; /* of a selection */
  double began; /* when its call started */
  SideThread side;
  atomic_bool abandoned;
  /* Under the remote's `sending`: */
  char *id;
  uint64_t generation; /* of the lease that knows the id */
  Error *failure;
  size_t count;
  struct Item *parts[];
} Item;

struct Remote {
  Executor executor;
  const Link *link;
  pthread_mutex_t sending;
  char *lease;
  Item *functions[CACHED_FUNCTIONS];
  size_t next_function;
  pthread_mutex_t lock; /* of the rest, and of `functions` */
  _Atomic uint64_t generation;
  LIST(char *) garbage;
};

static Item *item_create(Remote *remote, ItemKind kind, const Type *type, size_t count,
                         Error *error) {
  Item *item =
      type != NULL ? memory_allocate(1, sizeof *item + count * sizeof(Item *), error) : NULL;
  if (item != NULL) *item = (Item){1, remote, kind, type, .began = clock_seconds(), .count = count};
  return item;
}

static Item *item_retain(Item *item) {
  shared_retain(&item->references);
  return item;
}

static void item_release(Item *item);

static void release_parts(Item *item) {
  for (; item->count > 0; item->count--) item_release(item->parts[item->count - 1]);
}

static void item_release(Item *item) {
  if (item == NULL || !shared_release(&item->references)) return;
  Remote *remote = item->remote;
  item->abandoned = true;
  side_thread_finish(&item->side);
  release_parts(item);
  pthread_mutex_lock(&remote->lock);
  if (item->id == NULL || item->generation != remote->generation ||
      !list_push(&remote->garbage, item->id, &(Error){0}))
    memory_free(item->id);
  pthread_mutex_unlock(&remote->lock);
  value_release(item->value);
  memory_free(item->failure);
  memory_free(item);
}

/* ---- Sending, which holds `sending` ---- */

static Wire__Id id_of(char *text) {
  Wire__Id id = WIRE__ID__INIT;
  id.id = text;
  return id;
}

static char *create(Remote *remote, Method method, const void *request, Limit limit, Error *error) {
  Wire__Created *response = link_call(remote->link, method, request, limit, error);
  char *id = NULL;
  if (response != NULL && (response->made == NULL || strlen(response->made->id) >= MAX_ID_BYTES))
    wire_refuse(error, "%s gave no usable id", remote->link->label);
  else if (response != NULL)
    id = memory_copy_text(response->made->id, strlen(response->made->id), error);
  wire_free(response);
  return id;
}

static bool open_lease(Remote *remote, Limit limit, Error *error) {
  if (remote->lease != NULL) return true;
  Packer packer = {.error = error};
  Wire__Cardinality clients = WIRE__CARDINALITY__INIT;
  clients.placement = wire_write_uri(&packer, placement_clients.uri);
  clients.count = (int32_t)remote->executor.client_count;
  Wire__GetExecutor request = WIRE__GET_EXECUTOR__INIT;
  request.n_cardinalities = 1;
  request.cardinalities = (Wire__Cardinality *[]){&clients};
  remote->lease = create(remote, METHOD_GET_EXECUTOR, &request, limit, error);
  packer_destroy(&packer);
  return remote->lease != NULL;
}

/* With no lease, the ids are only forgotten. */
static void collect_garbage(Remote *remote, Limit limit) {
  Error ignored = {0};
  Packer packer = {.error = &ignored};
  Wire__Id lease = id_of(remote->lease);
  Wire__Dispose request = WIRE__DISPOSE__INIT;
  pthread_mutex_lock(&remote->lock);
  request.values = packer_allocate(&packer, remote->garbage.count, sizeof *request.values);
  for (size_t i = 0; i < remote->garbage.count; i++) {
    char *text = remote->garbage.items[i];
    Wire__Id *id =
        arena_adopt(&packer.arena, memory_free, text, &ignored) ? new_message(&packer, id) : NULL;
    if (id != NULL) (request.values[request.n_values++] = id)->id = text;
  }
  remote->garbage.count = 0;
  pthread_mutex_unlock(&remote->lock);
  request.executor = &lease;
  if (remote->lease != NULL && request.n_values > 0)
    wire_free(link_call(remote->link, METHOD_DISPOSE, &request, limit, &ignored));
  packer_destroy(&packer);
}

static void lose_lease(Remote *remote) {
  memory_free(remote->lease);
  remote->lease = NULL;
  remote->generation++;
  collect_garbage(remote, (Limit){0});
}

static Wire__Id *part_id(Packer *packer, const Item *item, size_t index) {
  Wire__Id *id = index < item->count ? new_message(packer, id) : NULL;
  if (id != NULL) id->id = item->parts[index]->id;
  return id;
}

static char *create_struct(const Item *item, Packer *packer, Wire__Id *lease, Limit limit) {
  Wire__CreateStruct request = WIRE__CREATE_STRUCT__INIT;
  request.executor = lease;
  request.fields = packer_allocate(packer, item->count, sizeof *request.fields);
  for (Wire__NamedId *field;
       request.n_fields < item->count && (field = new_message(packer, named_id)) != NULL;) {
    field->value = part_id(packer, item, request.n_fields);
    request.fields[request.n_fields++] = field;
  }
  return create(item->remote, METHOD_CREATE_STRUCT, &request, limit, packer->error);
}

static char *create_item(const Item *item, Packer *packer, Limit limit) {
  Remote *remote = item->remote;
  Wire__Id lease = id_of(remote->lease);
  if (item->kind == ITEM_STRUCT) return create_struct(item, packer, &lease, limit);
  if (item->kind == ITEM_LOCAL) {
    if (!parameters_send(remote->link, &lease, item->value, limit, packer->error)) return NULL;
    Wire__CreateValue request = WIRE__CREATE_VALUE__INIT;
    request.executor = &lease;
    request.value = wire_write_value(packer, item->value, item->type);
    return create(remote, METHOD_CREATE_VALUE, &request, limit, packer->error);
  }
  if (item->kind == ITEM_SELECTION) {
    Wire__CreateSelection request = WIRE__CREATE_SELECTION__INIT;
    request.executor = &lease;
    request.source = part_id(packer, item, 0);
    request.index = (int32_t)item->index;
    return create(remote, METHOD_CREATE_SELECTION, &request, limit, packer->error);
  }
  Wire__CreateCall request = WIRE__CREATE_CALL__INIT;
  request.executor = &lease;
  request.function = part_id(packer, item, 0);
  request.argument = part_id(packer, item, 1);
  return create(remote, METHOD_CREATE_CALL, &request, limit, packer->error);
}

static bool send_item(Item *item, Limit limit, Error *error) {
  Remote *remote = item->remote;
  if (item->failure != NULL) return *error = *item->failure, false;
  if (item->id != NULL && item->generation == remote->generation) return true;
  if (item->id != NULL && item->kind == ITEM_CALL)
    return fail(error, HANSA_UNAVAILABLE, "%s has restarted, and lost what it held",
                remote->link->label);
  /* A rank answers nothing while it works. */
  if (item->kind == ITEM_CALL && !remote->link->transport->is_distant)
    collect_garbage(remote, limit);
  for (size_t i = 0; i < item->count; i++)
    if (!send_item(item->parts[i], limit, error)) return false;
  Packer packer = {.table = engine_types(remote->executor.engine), .error = error};
  char *id = create_item(item, &packer, limit);
  packer_destroy(&packer);
  if (id == NULL) return false;
  memory_free(item->id);
  item->id = id;
  item->generation = remote->generation;
  if (item->kind != ITEM_CALL) return true;
  release_parts(item);
  if (remote->link->transport->is_distant) collect_garbage(remote, limit);
  return true;
}

/* A call that has failed is not sent again, since it may have arrived. */
static bool send_afresh(Item *item, Limit limit, Error *error) {
  Remote *remote = item->remote;
  for (int attempt = 0;; attempt++) {
    if (open_lease(remote, limit, error) && send_item(item, limit, error)) return true;
    if (error_code(error) != CODE_STALE || attempt > 0) break;
    lose_lease(remote);
    *error = (Error){0};
  }
  if (item->kind == ITEM_CALL && item->failure == NULL &&
      (item->failure = memory_allocate(1, sizeof *error, error)) != NULL)
    *item->failure = *error;
  return false;
}

static bool start_sending(Item *item, Error *error) {
  while (check_cancelled(activity()->cancelled, error) &&
         check_cancelled(&item->abandoned, error)) {
    struct timespec soon = clock_deadline(0.01);
    if (pthread_mutex_timedlock(&item->remote->sending, &soon) == 0) return true;
  }
  return false;
}

static void send_call(void *state) {
  Item *item = state;
  Error error = {0};
  if (!start_sending(item, &error)) return;
  send_afresh(item, (Limit){.abandoned = &item->abandoned}, &error);
  pthread_mutex_unlock(&item->remote->sending);
}

/* Whoever is asked last has had its time while the others were waited for. */
static Limit time_left(const Item *item) {
  double whole = item->remote->link->deadline_seconds;
  return (Limit){.seconds =
                     fmax(item->began + whole - clock_seconds(), fmin(whole, GRACE_SECONDS))};
}

bool remote_address(Executor *executor, Handle handle, Address *address, Error *error) {
  Remote *remote = (Remote *)executor;
  Item *item = handle.id;
  if (item == NULL || !start_sending(item, error)) return false;
  bool ok = send_afresh(item, time_left(item), error);
  if (ok) {
    *address = (Address){id_of(address->executor_text), id_of(address->value_text),
                         .limit = time_left(item)};
    snprintf(address->executor_text, MAX_ID_BYTES, "%s", remote->lease);
    snprintf(address->value_text, MAX_ID_BYTES, "%s", item->id);
  }
  pthread_mutex_unlock(&remote->sending);
  return ok;
}

/* ---- The six operations ---- */

/* Takes the value. NULL gives NULL. */
static Item *local_item(Remote *remote, Value *value, const Type *type, Error *error) {
  Item *item = value != NULL ? item_create(remote, ITEM_LOCAL, type, 0, error) : NULL;
  if (item != NULL)
    item->value = value;
  else
    value_release(value);
  return item;
}

/* A function is sent once, however often it is called. */
static void *remote_value(Executor *executor, Value *value, const Type *type, Error *error) {
  Remote *remote = (Remote *)executor;
  if (type->kind != TYPE_FUNCTION) return local_item(remote, value_retain(value), type, error);
  Item *item = NULL, *evicted = NULL;
  pthread_mutex_lock(&remote->lock);
  for (size_t i = 0; item == NULL && i < CACHED_FUNCTIONS; i++)
    if (remote->functions[i] != NULL && remote->functions[i]->value == value)
      item = item_retain(remote->functions[i]);
  if (item == NULL && (item = local_item(remote, value_retain(value), type, error)) != NULL) {
    Item **place = &remote->functions[remote->next_function++ % CACHED_FUNCTIONS];
    evicted = *place;
    *place = item_retain(item);
  }
  pthread_mutex_unlock(&remote->lock);
  item_release(evicted);
  return item;
}

static void *remote_call(Executor *executor, Handle function, Handle argument, Error *error) {
  Remote *remote = (Remote *)executor;
  Item *item =
      item_create(remote, ITEM_CALL, function.type->result, 1 + (argument.id != NULL), error);
  if (item == NULL) return NULL;
  item->parts[0] = item_retain(function.id);
  if (argument.id != NULL) item->parts[1] = item_retain(argument.id);
  if (!remote->link->transport->is_distant || !side_thread_start(&item->side, send_call, item))
    send_call(item);
  return item;
}

static void *remote_struct(Executor *executor, const Handle *fields, size_t count, Error *error) {
  const Type *type = handles_type(executor, fields, count, error);
  bool is_local = true;
  for (size_t i = 0; i < count; i++) is_local &= ((const Item *)fields[i].id)->kind == ITEM_LOCAL;
  if (!is_local) {
    Item *item = item_create((Remote *)executor, ITEM_STRUCT, type, count, error);
    for (size_t i = 0; item != NULL && i < count; i++) item->parts[i] = item_retain(fields[i].id);
    return item;
  }
  Value *value = value_container(VALUE_STRUCT, count, error);
  for (size_t i = 0; value != NULL && i < count; i++)
    value->items[i] = value_retain(((const Item *)fields[i].id)->value);
  return local_item((Remote *)executor, value, type, error);
}

static void *remote_selection(Executor *executor, Handle source, size_t index, Error *error) {
  Item *whole = source.id;
  const Type *type = source.type->fields[index].type;
  if (whole->kind == ITEM_STRUCT) return item_retain(whole->parts[index]);
  if (whole->kind == ITEM_LOCAL)
    return local_item((Remote *)executor, value_retain(whole->value->items[index]), type, error);
  Item *item = item_create((Remote *)executor, ITEM_SELECTION, type, 1, error);
  if (item == NULL) return NULL;
  item->parts[0] = item_retain(whole);
  item->index = index;
  item->began = whole->began;
  return item;
}

static Value *remote_materialise(Executor *executor, Handle handle, Error *error) {
  Remote *remote = (Remote *)executor;
  Address address;
  if (!remote_address(executor, handle, &address, error)) return NULL;
  Wire__Compute request = WIRE__COMPUTE__INIT;
  request.executor = &address.executor;
  request.value = &address.value;
  request.wants_elements = true;
  Wire__Computed *response =
      link_call(remote->link, METHOD_COMPUTE, &request, address.limit, error);
  if (response == NULL) return NULL;
  Value *value = wire_read_value(response->value, handle.type, NULL, error);
  wire_free(response);
  if (value != NULL && check_client_count(value, handle.type, executor->client_count, error))
    return value_spread(value, handle.type, executor->client_count, error);
  value_release(value);
  error_add_note(error, "from %s", remote->link->label);
  return NULL;
}

static void remote_dispose(Executor *executor, void *id) {
  (void)executor;
  item_release(id);
}

static void remote_destroy(Executor *executor) {
  Remote *remote = (Remote *)executor;
  for (size_t i = 0; i < CACHED_FUNCTIONS; i++) item_release(remote->functions[i]);
  Wire__Id lease = id_of(remote->lease);
  Wire__DisposeExecutor request = WIRE__DISPOSE_EXECUTOR__INIT;
  request.executor = &lease;
  if (remote->lease != NULL)
    wire_free(link_call(remote->link, METHOD_DISPOSE_EXECUTOR, &request,
                        (Limit){.seconds = FAREWELL_SECONDS}, &(Error){0}));
  lose_lease(remote);
  memory_free((void *)remote->garbage.items);
  pthread_mutex_destroy(&remote->sending);
  pthread_mutex_destroy(&remote->lock);
}

Executor *remote_executor(Engine *engine, const Link *link, size_t client_count, Error *error) {
  static const ExecutorMethods methods = {remote_value,     remote_call,        remote_struct,
                                          remote_selection, remote_materialise, remote_dispose,
                                          remote_destroy};
  Remote *remote = executor_allocate(sizeof *remote, &methods, engine, client_count, NULL, error);
  if (remote == NULL) return NULL;
  remote->link = link;
  pthread_mutex_init(&remote->sending, NULL);
  pthread_mutex_init(&remote->lock, NULL);
  return &remote->executor;
}
