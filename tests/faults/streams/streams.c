/* Choosing what is done to connections, and winding them down. */
#include "ends.h"

static struct end *choose_end(void)
{
    return &ends[choose(end_count)];
}

/* Two new links, whose inner ends are piped both ways. */
static void open_proxy(void)
{
    struct end *(*open_side)(void) = one_in(2) ? open_plain_link : open_link;
    struct end *near = open_side();
    struct end *far = open_side();
    if (!near->now.exists || !far->now.exists)
        return;
    start_pipe(near, far);
    start_pipe(far, near);
    if (!near->peer->now.exists || !far->peer->now.exists || one_in(4))
        return;
    /* Enough to be spliced, and perhaps to pile up in the proxy. */
    if (one_in(2))
        set_paused(far->peer, true);
    write_bytes(near->peer, near->peer->later_filter ? 0 : LARGEST_WRITE);
    for (size_t count = choose(8); count > 0; count--)
        write_in_bulk(near->peer);
}

static void close_end(struct end *end)
{
    end->closing |= rota_stream_close(end->now.stream) == 0;
}

/* The end refuses a request that is still being sent: it answers, and goes without reading. */
static void answer_and_leave(struct end *end)
{
    write_somehow(end);
    rota_stream_flush(end->now.stream);
    abort_end(end);
    if (end->peer->now.exists)
        write_somehow(end->peer);
}

static void end_somehow(struct end *end)
{
    if (!rough || one_in(3)) {
        if (rough || (!end->source && !end->later_filter))
            shut_down(end);
    } else if (one_in(4)) {
        close_listener(choose_end());
    } else if (one_in(2)) {
        close_end(end);
    } else {
        (one_in(2) ? abort_end : answer_and_leave)(end);
    }
}

static void act_on(struct end *end, struct end *other)
{
    switch (choose(32)) {
    case 12:
        rota_stream_flush(end->now.stream);
        break;
    case 13:
    case 14:
    case 15:
        set_paused(end, one_in(3));
        break;
    case 16:
        change_options(end);
        break;
    case 17:
    case 18:
    case 19:
        start_read(end);
        break;
    case 20:
    case 21:
        release_reader(end);
        break;
    case 22:
    case 23:
        start_pipe(end, other);
        break;
    case 24:
        limit_rate(end, other);
        break;
    case 25:
    case 26:
        disturb_descriptor(end);
        break;
    case 27:
    case 28:
        try_starttls(end);
        break;
    case 29:
        unread_some(end);
        break;
    case 30:
        start_detach(end);
        break;
    case 31:
        end_somehow(end);
        break;
    default:
        write_somehow(end);
    }
}

static void act(void)
{
    size_t room = MOST_LINKS - end_count / 2;
    if (end_count == 0 || (room > 0 && one_in(24))) {
        if (room >= 2 && one_in(3))
            open_proxy();
        else
            open_link();
        return;
    }
    struct end *end = choose_end();
    struct end *other = choose_end();
    if (rough && end->source && rota_stream_queued(end->now.stream) > 0 && one_in(4)) {
        abort_end(end->source);
    } else if (end->peer->piping && end->now.exists && one_in(4)) {
        write_in_bulk(end); /* which keeps the pipe splicing */
    } else if (end->now.exists) {
        act_on(end, other->now.exists ? other : end);
    } else {
        disturb_listener(end);
        accept_if_awaited(end);
    }
}

/* Where nothing breaks, all that was written must arrive without a shutdown to push it along. */
static bool has_caught_up(const struct end *end)
{
    bool reads_itself = !end->reading && !end->piped;
    bool is_ready = end->now.opened && !end->now.pressed && !end->now.detaching;
    return (end->closed || is_ready) && !end->later_filter &&
           (!reads_itself || end->offered == output_size(end->peer));
}

static void let_input_flow(struct end *end)
{
    /* Plain text that was refused is offered again only after a resume. */
    if (end->later_filter && end->consumed < end->offered)
        set_paused(end, true);
    if (end->now.paused)
        set_paused(end, false);
    release_reader(end);
    if (must_keep_reading(end) && !end->now.options.keep_reading)
        change_options(end);
    if (end->later_filter && end->written < end->plain_size && !rough)
        write_somehow(end);
    try_starttls(end);
}

static void wind_down(void)
{
    bool caught_up = true;
    for (struct end *end = ends; end < ends + end_count; end++) {
        caught_up &= rough || has_caught_up(end);
        accept_if_awaited(end);
        if (end->now.exists)
            let_input_flow(end);
    }
    for (struct end *end = ends; end < ends + end_count && caught_up; end++) {
        if (end->now.exists && !end->shut && !end->source)
            shut_down(end);
        close_listener(end);
    }
}

static void check(void)
{
    for (const struct end *end = ends; end < ends + end_count; end++) {
        check_listener(end);
        check_outcome(end);
    }
    forget_names();
    end_count = 0;
}

const struct subject stream_subject = {act,
                                       wind_down,
                                       check,
                                       .start = start_name_server,
                                       .between_steps = check_bounds_between_steps,
                                       .at_rest = check_read_timeouts};
