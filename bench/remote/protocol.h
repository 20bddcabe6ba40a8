/* What `rota-bench --remote` and `rota-bench serve` say to each other over TCP.
 *
 * Each begins with its greeting, and they go on only if the two are the same. The client then sends
 * requests, a line each. Each line of a reply starts with "ok ", or with "failed " if the host
 * could not do it. "refused " means that the request was not valid, and ends the conversation.
 *
 *   Request                  Lines of the reply
 *   ping                     empty
 *   machine                  kernel; CPU; CORES MEMORY DATAGRAM_ROOM BACKLOG SYSCALL_NS UNPINNED
 *   describe NAME            1 if it is present, or 0; version; jobs; why it is unavailable
 *   workload NAME            empty: begins a scenario
 *   set AXIS VALUE           empty: VALUE is one setting, as on the command line
 *   start SPIN LENGTH NAME   PORT: LENGTH is how long the client may be silent for its load
 *   bye                      empty
 *
 * Between start and stop, each of these is the call in measure/host.h:
 *
 *   times                    CPU WAITED
 *   memory                   BYTES, or 0 if that is unknown
 *   await-idle, pause        empty
 *   resume                   none, so that the client's timing starts with the server's work
 *   start-counting           empty
 *   stop-counting            CALLS
 *   stop                     how it ended
 *
 * Times are in nanoseconds. Nothing that is sent is ever taken as a command, a path or an address.
 */
#ifndef BENCH_PROTOCOL_H
#define BENCH_PROTOCOL_H

#include "bench/common/clock.h"
#include "bench/measure/channel.h"

/* How long a connection may take to be made, and a client to greet. */
enum { CONNECT_SECONDS = 10 };

/* Makes `fd` the channel's, and exchanges greetings. */
bool protocol_greet(struct channel *channel, int fd, int64_t deadline, struct line *problem);

/* Takes a word off the front of `*text`, with the space that follows it, if it is `word`. */
bool take_word(const char **text, const char *word);
/* The same for a decimal number from `least` to `most`. */
bool take_number(const char **text, int64_t least, int64_t most, int64_t *number);

#endif
