/* An epoll set beside the ring, for operations that wait for readiness again and again.
 *
 * The ring's level-triggered poll has to be armed anew for each event. A set reports an event for
 * less, but joining and leaving it are system calls, and so is reading it once the ring has found
 * it ready. So it takes operations that have been ready often, while batches are large. It also
 * takes a new watcher if the ring is idle, because the loop can then sleep in the set itself.
 *
 * The set is a whole readiness backend, which shares the ring's wake-up descriptor.
 */
#ifndef ROTA_BACKENDS_URING_SET_H
#define ROTA_BACKENDS_URING_SET_H

#include "backends/uring/ring.h"

/* Does nothing if it is open. */
int rota__set_open(struct uring *self);

/* Each of these two moves an operation that the ring has no request for, if it belongs in the set,
 * and returns whether it did. The first is for a new one, and the second for one that goes on. */
bool rota__set_take_new(struct uring *self, struct operation *operation);
bool rota__set_take_busy(struct uring *self, struct operation *operation);
void rota__set_cancel(struct uring *self, struct operation *operation);

/* Decides from the latest batch's count of events whether the set pays. */
void rota__set_weigh_batch(struct uring *self);
/* The set's part of a wait, and of the batch. */
int rota__set_collect(struct uring *self, int64_t deadline);
bool rota__set_next(struct uring *self, struct completion *completion);

#endif
