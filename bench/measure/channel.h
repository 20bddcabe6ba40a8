/* Lines of text over a stream socket. */
#ifndef BENCH_CHANNEL_H
#define BENCH_CHANNEL_H

#include "bench/common/text.h"

struct channel {
    int fd; /* blocking; -1 if there is none */
    char unread[4096];
    size_t unread_size;
};

/* Gives the start of a line that is too long, and drops the rest. Returns false at the deadline,
 * with errno set to ETIMEDOUT, and also after an error or the end of the input. */
bool channel_read(struct channel *channel, int64_t deadline, struct line *line);
bool channel_write(const struct channel *channel, struct line line);
void channel_close(struct channel *channel);

/* Whether any of these poll(2) events came before the deadline. If not, errno says why. */
bool await_events(int fd, short events, int64_t deadline);

#endif
