/* Lets threads take numbered pieces of work through the same legs, so that each leg has one piece
 * at a time, in order. Whatever only one leg touches then needs no lock, and ends as it would on
 * one thread. */
#ifndef HANSA_DATA_RECORDS_RELAY_H
#define HANSA_DATA_RECORDS_RELAY_H

#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stddef.h>

enum { MAX_LEGS = 40 };

/* Start from RELAY_START, and end with relay_destroy. */
typedef struct {
  pthread_mutex_t lock;
  pthread_cond_t moved;
  atomic_size_t sleeper_count;
  struct {
    alignas(64) atomic_size_t piece;
  } turns[MAX_LEGS];
} Relay;

#define RELAY_START                                                                                \
  { PTHREAD_MUTEX_INITIALIZER, .moved = PTHREAD_COND_INITIALIZER }

/* Blocks until each earlier piece, counting from 0, has left the leg. */
void relay_enter(Relay *relay, size_t leg, size_t piece);
void relay_leave(Relay *relay, size_t leg);
void relay_destroy(Relay *relay);

#endif
