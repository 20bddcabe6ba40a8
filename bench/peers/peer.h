/* What the peers share, so that each of their files holds only what its library does. */
#ifndef BENCH_PEER_H
#define BENCH_PEER_H

#include "bench/common/job.h"

#include <stdbool.h>
#include <sys/types.h>

enum { DATAGRAM_SIZE = 64 * 1024 };

/* How a stream server answers what it reads: the jobs of the same names. */
enum service { ECHO, PIPELINE, BATCHED, FANOUT };
extern enum service service;

/* Each stream peer defines this: it serves `listener` for ever, on a loop of its own. Connections
 * inherit TCP_NODELAY from the listener. */
void peer_serve(int listener);
/* It calls this just before it runs its loop. */
void peer_ready(void);

/* Handlers that run peer_serve() on job.threads threads. */
void peer_echo(void);
void peer_pipeline(void);
void peer_batched(void);
void peer_fanout(void);

/* Stands in for the pool of output buffers that a tuned server has. Otherwise glibc gives each
 * large one back to the kernel, and the peer pays for fresh pages where rota does not. */
void peer_keep_freed_memory(void);

/* The thread's one buffer, of READ_SIZE bytes. */
char *peer_read_buffer(void);
/* Answers `data` as `service` says, by calling `reply` with a connection. */
void peer_answer(void *connection, const char *data, size_t size,
                 void (*reply)(void *connection, const char *data, size_t size));
/* Under FANOUT, these keep the list of connections; the first also greets. */
void peer_joined(void *connection, void (*reply)(void *connection, const char *data, size_t size));
void peer_left(void *connection);

#endif
