#include "service/parameter_sender.h"

#include "ir/computation.h"
#include "ir/walk.h"

/* Together they keep a message under the smallest --max-message, which is 1 MiB. */
enum { MAX_CONTENT_BYTES = 960 * 1024, MAX_PIECES = 256 };

typedef struct {
  const FrozenTensor *frozen;
  bool is_asked;
  size_t byte_count, held_bytes; /* of the tensor, and at the worker */
} Transfer;

typedef struct {
  LIST(Transfer) transfers;
  Map digests;
  size_t next; /* those before it are at the worker */
} Sender;

static bool add_transfer(void *state, const FrozenTensor *frozen, Error *error) {
  Sender *sender = state;
  const Digest *digest = &frozen->digest;
  Transfer transfer = {frozen,
                       .byte_count = frozen->tensor->count * dtype_size(frozen->tensor->dtype)};
  return map_get_bytes(&sender->digests, digest, sizeof *digest) != NULL ||
         (map_put_bytes(&sender->digests, digest, sizeof *digest, sender, error) &&
          list_push(&sender->transfers, transfer, error));
}

static bool add_transfers(Sender *sender, const Value *value, Error *error) {
  for (size_t i = 0; value->kind == VALUE_STRUCT && i < value->count; i++)
    if (!add_transfers(sender, value->items[i], error)) return false;
  return node_visit_parameters(computation_node(value), add_transfer, sender, error);
}

/* Takes its content out of the room that the message has left. */
static Wire__ParameterPiece *write_piece(Packer *packer, const Transfer *transfer, size_t *room) {
  Wire__ParameterPiece *piece = new_message(packer, parameter_piece);
  const Value *tensor = transfer->frozen->tensor;
  const Wire__Array *array = wire_write_array(packer, tensor, true);
  if (packer_failed(packer)) return NULL;
  size_t left = transfer->is_asked ? transfer->byte_count - transfer->held_bytes : 0;
  piece->digest = (char *)transfer->frozen->digest.text;
  piece->dtype = array->dtype;
  piece->shape = array->shape;
  piece->offset = transfer->held_bytes;
  piece->content = (ProtobufCBinaryData){left < *room ? left : *room,
                                         (uint8_t *)tensor->data + transfer->held_bytes};
  *room -= piece->content.len;
  return piece;
}

/* A worker that never took more would keep the sender here for ever. */
static bool take_counts(Transfer *transfers, const Wire__Provide *request,
                        const Wire__Provided *response) {
  if (response->n_byte_counts != request->n_pieces) return false;
  for (size_t i = 0; i < request->n_pieces; i++) {
    uint64_t held = response->byte_counts[i];
    if (held > transfers[i].byte_count ||
        held < request->pieces[i]->offset + request->pieces[i]->content.len)
      return false;
    transfers[i].held_bytes = held;
    transfers[i].is_asked = true;
  }
  return true;
}

static bool send_pieces(Sender *sender, const Link *link, Wire__Id *executor, Limit limit,
                        Error *error) {
  Transfer *transfers = sender->transfers.items + sender->next;
  size_t left = sender->transfers.count - sender->next, room = MAX_CONTENT_BYTES;
  Packer packer = {.error = error};
  Wire__ParameterPiece *pieces[MAX_PIECES];
  Wire__Provide request = WIRE__PROVIDE__INIT;
  request.executor = executor;
  request.pieces = pieces;
  for (size_t i = 0; i < left && i < MAX_PIECES && room > 0; i++)
    pieces[request.n_pieces++] = write_piece(&packer, &transfers[i], &room);
  Wire__Provided *response =
      packer_failed(&packer) ? NULL : link_call(link, METHOD_PROVIDE, &request, limit, error);
  if (response != NULL && !take_counts(transfers, &request, response))
    wire_refuse(error, "%s did not take the parameters that it was sent", link->label);
  if (response == NULL && error_code(error) == CODE_UNIMPLEMENTED)
    error_set_hint(error, "the program has parameters, which need this release of Hansa there");
  wire_free(response);
  packer_destroy(&packer);
  return error->status == HANSA_OK;
}

bool parameters_send(const Link *link, Wire__Id *executor, const Value *value, Limit limit,
                     Error *error) {
  Sender sender = {0};
  bool ok = add_transfers(&sender, value, error);
  while (ok && sender.next < sender.transfers.count) {
    const Transfer *first = &sender.transfers.items[sender.next];
    if (first->is_asked && first->held_bytes == first->byte_count)
      sender.next++;
    else
      ok = send_pieces(&sender, link, executor, limit, error);
  }
  memory_free(sender.transfers.items);
  map_destroy(&sender.digests);
  return ok;
}
