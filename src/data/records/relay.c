#include "data/records/relay.h"

/* Tens of microseconds, which is about what a leg takes, and waking a sleeper too. */
enum { SPIN_COUNT = 50000 };

void relay_enter(Relay *relay, size_t leg, size_t piece) {
  atomic_size_t *turn = &relay->turns[leg].piece;
  for (int i = 0; i < SPIN_COUNT; i++)
    if (*turn == piece) return;
  pthread_mutex_lock(&relay->lock);
  relay->sleeper_count++;
  while (*turn != piece) pthread_cond_wait(&relay->moved, &relay->lock);
  relay->sleeper_count--;
  pthread_mutex_unlock(&relay->lock);
}

void relay_leave(Relay *relay, size_t leg) {
  relay->turns[leg].piece++;
  if (relay->sleeper_count == 0) return;
  pthread_mutex_lock(&relay->lock);
  pthread_cond_broadcast(&relay->moved);
  pthread_mutex_unlock(&relay->lock);
}

void relay_destroy(Relay *relay) {
  pthread_cond_destroy(&relay->moved);
  pthread_mutex_destroy(&relay->lock);
}
