/* Taking an end's descriptor back, and carrying on with it in a new stream. The peer must notice
 * nothing, and the input that came back is checked when it is offered again. */
#include "ends.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct detached {
    int fd;
    size_t size;
    char input[];
};

static void on_detached(rota_loop *loop, int fd, const char *input, size_t size, void *arg)
{
    (void)loop;
    struct end *end = arg;
    called_back();
    EXPECT(end->now.detaching && !end->detached && !end->closed && (fd >= 0 || rough));
    EXPECT((end->detached = malloc(sizeof *end->detached + size)) != NULL);
    *end->detached = (struct detached){fd, size};
    memcpy(end->detached->input, input, size);
    react();
}

/* A stream that is detaching does not read, so its peer must not be waiting for it to. */
static bool could_deadlock(const struct end *end)
{
    return rota_stream_queued(end->now.stream) > 0 &&
           (end->peer->now.detaching || end->peer->piped);
}

void start_detach(struct end *end)
{
    /* Detaching breaks a pipe, and leaves a read that has overshot with nowhere to put bytes. */
    bool does_harm = end->piped || end->source || (end->reading && end->later_filter);
    if ((does_harm && !rough) || could_deadlock(end))
        return;
    int result = rota_stream_detach(end->now.stream, on_detached, end);
    if (result == 0) {
        end->now.detaching = true;
        end->closing |= does_harm;
    } else if (result == -ENOTSUP) {
        EXPECT(end->filter);
    } else if (result == -EBUSY) {
        EXPECT(end->receives_fds);
    } else {
        EXPECT(result == -ESTALE || (result == -ENOTCONN && !end->now.opened) || !started(result));
    }
}

/* A server may look at a connection's first bytes, and then adopt it with TLS. */
static void choose_filter(struct end *end)
{
    if (plain_input_left(end) > 0 || end->written < end->plain_size || end->shut || end->ended ||
        end->reading || one_in(2))
        return;
    end->filter = end->later_filter;
    end->later_filter = NULL;
}

static bool carry_on(struct end *end, const struct detached *detached)
{
    struct stream_model old = end->now;
    end->now = (struct stream_model){0};
    choose_filter(end);
    if (!adopt(end, detached->fd)) {
        end->now = old;
        return false;
    }
    end->offered = end->consumed;
    end->ended = end->over_pipe && end > end->peer; /* which is only for writing */
    if (rota_stream_unread(end->now.stream, detached->input, detached->size) != 0 &&
        detached->size > 0) {
        EXPECT(run.starved || run.buffer_limit);
        abort_end(end);
    }
    if (end->shut)
        shut_down(end);
    return true;
}

bool adopt_again(struct end *end)
{
    struct detached *detached = end->detached;
    EXPECT(end->now.detaching == (detached != NULL));
    if (!detached)
        return false;
    end->detached = NULL;
    EXPECT(detached->fd >= 0 ? end->status == 0 : end->status == detached->fd);
    bool goes_on = false;
    if (detached->fd >= 0 && end->closing)
        EXPECT(close(detached->fd) == 0);
    else if (detached->fd >= 0)
        goes_on = carry_on(end, detached);
    end->closing |= !goes_on;
    free(detached);
    return goes_on;
}
