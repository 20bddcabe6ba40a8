/* The client's end of one connection, with or without TLS. */
#ifndef BENCH_WIRE_H
#define BENCH_WIRE_H

#include "bench/common/text.h"
#include "bench/tls/tls.h"

#include <sys/types.h>

struct wire {
    int fd; /* non-blocking; -1 once closed */
    bool stamped;
    struct tls *tls; /* or NULL */
    /* If stamped, when the last bytes were received, by CLOCK_REALTIME: by the kernel, if it says.
     */
    int64_t arrived_at;
};

/* Makes the wire keep `arrived_at`. */
void wire_stamp(struct wire *wire);

/* As send(2) and recv(2). A receive that does not fill the buffer has left nothing behind.
 * Under TLS, a send first does the handshake, and says EAGAIN until that is done. */
ssize_t wire_send(struct wire *wire, const char *data, size_t size);
ssize_t wire_receive(struct wire *wire, char *buffer, size_t capacity);

/* What to poll for after EAGAIN, in a send if `direction` is POLLOUT and otherwise in a receive. */
short wire_awaits(struct wire *wire, short direction);

/* Sends the pattern from offset `*sent` towards `end`, as far as the socket takes it. */
bool wire_send_pattern(struct wire *wire, uint64_t *sent, uint64_t end, struct line *problem);
/* Receives what has come, and checks that it is the pattern from `*received` to at most `sent`. */
bool wire_receive_pattern(struct wire *wire, uint64_t *received, uint64_t sent,
                          struct line *problem);

void wire_close(struct wire *wire);

#endif
