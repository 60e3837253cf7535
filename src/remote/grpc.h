/* What the files of the gRPC module share. */
#ifndef HANSA_REMOTE_GRPC_H
#define HANSA_REMOTE_GRPC_H

#include "service/transport.h"

#include <grpc/byte_buffer_reader.h>
#include <grpc/grpc.h>
#include <grpc/grpc_security.h>
#if __has_include(<grpc/credentials.h>)
#include <grpc/credentials.h>
#endif

/* Every certificate is for this name. Pins, not host names, say who is who. */
#define CERTIFIED_NAME "hansa"
/* The metadata that holds a Tls's token. */
#define TOKEN_KEY "hansa-token"

enum { MAX_ARGUMENTS = 24 };

typedef struct {
  grpc_arg items[MAX_ARGUMENTS];
  grpc_channel_args all;
} Arguments;

/* Starts gRPC if need be, and sets what both ends use. */
void arguments_start(Arguments *arguments, size_t max_message_bytes);
void arguments_add(Arguments *arguments, const char *key, int value);
/* Borrows the text. */
void arguments_add_text(Arguments *arguments, const char *key, const char *value);

gpr_timespec time_after(double seconds);

/* Each takes what it is given. The second leaves no bytes if memory has run out. */
grpc_byte_buffer *buffer_from_parcel(Parcel parcel);
Parcel parcel_from_buffer(grpc_byte_buffer *buffer);

/* Waits for a batch, and cancels the call if the patience, which may be NULL, ends first. */
bool batch_run(grpc_call *call, grpc_completion_queue *queue, const grpc_op *operations,
               size_t count, Patience *patience);
void queue_destroy(grpc_completion_queue *queue);

void *client_connect(const Transport *transport, const char *address, const Tls *tls, Error *error);
bool client_is_ready(void *state, double seconds);
void client_call(void *state, const char *method, Parcel body, double seconds, Patience *patience,
                 Reply *reply);
void client_disconnect(void *state);
bool server_run(const Listener *listener, Error *error);

extern const Certifier openssl_certifier;

#endif
