/* Answers TensorFlow Federated's executor methods, and a site's own, over any transport. */
#ifndef HANSA_SERVICE_SERVICE_H
#define HANSA_SERVICE_SERVICE_H

#include "runtime/engine.h"
#include "service/host.h"
#include "service/store.h"
#include "service/transport.h"

typedef struct Service Service;

/* The engine and the host outlive it. */
Service *service_create(Engine *engine, Host *host, StoreLimits limits, Error *error);
/* Accepts NULL. */
void service_destroy(Service *service);

/* A Handler, whose state is the service. */
void service_handle(void *state, Incoming *incoming, Reply *reply);
/* Enforces the limits on time. Gives the number of executors that it freed for callers not heard
 * from for that long. */
size_t service_sweep(Service *service, double idle_seconds);
/* See store_run_deferred. */
void service_run_deferred(Service *service);

#endif
