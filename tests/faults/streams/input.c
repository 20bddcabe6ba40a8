/* Input through callbacks, pausing it, and putting it back. */
#include "ends.h"

#include <string.h>

size_t check_input(struct end *end, const char *data, size_t size)
{
    EXPECT((!end->filter || end->now.opened) && "no input between a filter and its on_open");
    /* Past the plain text comes the peer's handshake, or what it has injected. */
    if (end->peer->filter || end->peer->injected)
        size = SMALLER(size, plain_input_left(end));
    size_t reach = end->consumed + size;
    EXPECT(reach <= output_size(end->peer));
    EXPECT(size == 0 || memcmp(data, pattern + end->peer->start + end->consumed, size) == 0);
    end->offered = LARGER(reach, end->offered);
    return size;
}

bool wants_input(const struct end *end)
{
    const struct stream_model *now = &end->now;
    return now->opened && !is_leaving(end) && !now->paused && !now->awaited && !end->piping;
}

void set_paused(struct end *end, bool paused)
{
    if ((paused ? rota_stream_pause : rota_stream_resume)(end->now.stream) != 0)
        return;
    end->now.paused = paused;
    end->now.heard_at = rota_now(run.loop).ns;
}

static void resume(rota_loop *loop, void *end)
{
    (void)loop;
    called_back();
    set_paused(end, false);
    react();
}

static int resume_later(struct end *end)
{
    switch (choose(4)) {
    case 0:
        return rota_immediate_start(run.loop, resume, end, NULL);
    case 1:
        return rota_timer_start(run.loop, choose_delay(), resume, end, NULL);
    case 2:
        return rota_next_tick(run.loop, resume, end);
    default:
        return rota_microtask(run.loop, resume, end);
    }
}

size_t on_data(rota_stream stream, const char *data, size_t size, void *arg)
{
    struct end *end = told(stream, arg);
    EXPECT(wants_input(end) && !end->ended && size > 0);
    EXPECT(!end->now.overflowed && "input_limit closes the stream");
    check_backlog(end);
    end->now.heard_at = rota_now(run.loop).ns;
    size_t ours = check_input(end, data, size);
    size_t used = one_in(4) ? choose(size) : end->stops_and_goes ? choose_size(size) : size;
    used = SMALLER(used, ours);
    end->consumed += used;
    end->now.backlog = used && end->now.backlog ? size - used : 0;
    size_t limit = end->now.options.input_limit;
    if (used == 0 && limit && size > limit && one_in(2)) {
        end->now.overflowed = true;
        return 0;
    }
    char last = data[size - 1];
    if (one_in(2))
        try_starttls(end);
    if (end->stops_and_goes && used && started(resume_later(end)))
        set_paused(end, true);
    react();
    EXPECT(data[size - 1] == last && "lent until the callback returns");
    return used;
}

void on_end(rota_stream stream, const char *rest, size_t size, void *arg)
{
    struct end *end = told(stream, arg);
    EXPECT(wants_input(end) && !end->now.overflowed);
    size_t ours = check_input(end, rest, size);
    end->consumed += ours;
    end->ended = true;
    if (size > 0 && one_in(4))
        start_detach(end);
    react();
    /* A detach from here gives the rest back. */
    if (end->now.detaching) {
        end->consumed -= ours;
        end->ended = false;
    }
}

void unread_some(struct end *end)
{
    /* Until on_open, the bytes would be the start of a handshake. */
    bool shaking_hands = end->filter && !end->now.opened;
    if (end->consumed == 0 || end->reading || end->piped || shaking_hands)
        return;
    size_t size = choose_size(end->consumed);
    const char *bytes = pattern + end->peer->start + end->consumed - size;
    int result = rota_stream_unread(end->now.stream, bytes, size);
    if (result == 0) {
        end->consumed -= size;
        end->ended = false;
        end->now.backlog = 0;
    } else if (result == -EPIPE) {
        EXPECT(end->ended || rough);
    } else if (result == -ENOBUFS) {
        EXPECT(run.buffer_limit && !is_live(end));
    } else {
        EXPECT(result == -EBUSY || result == -ESTALE || !started(result));
    }
}
