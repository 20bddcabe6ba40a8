/* A poller that treats a pipe with no reader as FreeBSD's kqueue does: it reports the hang-up once,
 * and refuses to watch the pipe afterwards. Without epoll, it is kqueue itself. */
#ifndef TESTS_FAULTY_POLLER_H
#define TESTS_FAULTY_POLLER_H

#include "config.h"

#include "backends/readiness.h"

#ifdef HAVE_EPOLL
extern const struct poller_calls faulty_poller;
#else
#define faulty_poller rota__kqueue
#endif

#endif
