/* Measuring across a network. */
#ifndef BENCH_REMOTE_H
#define BENCH_REMOTE_H

#include "bench/session.h"

/* client.c */

/* Makes the machine that serves at `address` the session's host. `session->machine` must describe
 * this one, and is moved to `session->remote`. */
bool remote_open(struct session *session, const char *address, struct line *problem);
/* False once the conversation has failed. Nothing that was measured since then means anything. */
bool remote_is_intact(struct line *problem);
/* Lets the other side stop. Also if none was opened. */
void remote_close(void);

/* server.c */

/* Serves one client's run, with the programs that the session lists. Returns the exit status: 0,
 * or 1 or 2 with `*problem` set. */
int remote_serve(struct session *session, const struct options *options, struct line *problem);

/* requests.c */

/* Answers a client that has been greeted, until it says that it is done. Leaves nothing running. */
struct channel;
bool answer_requests(struct channel *channel, const struct session *session, int64_t timeout_ns,
                     struct line *problem);

#endif
