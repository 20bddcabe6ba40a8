/* Connections of every kind: making them, choosing what is done to them, and ending them. */
#include "ends.h"

#include <stdio.h>
#include <unistd.h>

enum { MOST_LINKS = 6, SMALL_BUFFER = 4096 };

struct link {
    struct end ends[2];
    rota_listener listener; /* accepts the second end */
    bool listening;
};

static struct link links[MOST_LINKS];
static size_t link_count;

static void adopt(struct end *end, int fd)
{
    rota_stream_options options = choose_options(end);
    end->exists = started(rota_stream_adopt(run.loop, fd, &options, end, &end->stream));
    if (!end->exists)
        close(fd);
}

static void on_listener_close(rota_loop *loop, int status, void *arg)
{
    (void)loop;
    struct link *link = links;
    while (&link->ends[1] != arg)
        link++;
    called_back();
    EXPECT(link->listening && (status == 0 || run.cut_short));
    link->listening = false;
    react();
}

static void on_listener_error(rota_listener listener, int error, void *arg)
{
    (void)listener, (void)arg;
    called_back();
    EXPECT(rough && error < 0);
    react();
}

static void listen_and_connect(struct link *link, const char *text)
{
    struct end *client = &link->ends[0];
    rota_listener_options options = {choose_options(client->peer), on_listener_error,
                                     on_listener_close, .max_connections = choose(2)};
    link->listening = started(rota_listen(run.loop, text, &options, client->peer, &link->listener));
    if (!link->listening)
        return;
    rota_address address;
    EXPECT(rota_listener_address(link->listener, &address) == 0);
    options.stream = choose_options(client);
    client->exists = started(rota_connect(run.loop, rota_address_format(&address).text,
                                          &options.stream, client, &client->stream));
}

static void open_link(struct link *link)
{
    /* TCP is rare, since each clean close takes a port out of use for a minute. */
    enum {
        PAIR,
        PATH,
        PIPE,
        TCP
    } kind = one_in(16)  ? TCP
             : one_in(8) ? PIPE
             : one_in(2) ? PATH
                         : PAIR;
    bool filtered = run.filters.client && (kind == TCP || kind == PATH) && one_in(4);
    *link = (struct link){0};
    for (size_t i = 0; i < 2; i++) {
        struct end *end = &link->ends[i];
        end->peer = &link->ends[!i];
        end->start = 2 * link_count + i;
        end->filter = !filtered ? NULL : i ? run.filters.server : run.filters.client;
        end->tells_of_loss = filtered || kind == TCP;
        end->receives_fds = !end->tells_of_loss && kind != PIPE && one_in(4);
    }
    char path[64];
    int fds[2];
    if (kind == TCP || kind == PATH) {
        snprintf(path, sizeof path, "/tmp/rota-calls-%d-%zu", (int)getpid(), link_count);
        listen_and_connect(link, kind == TCP ? "127.0.0.1:0" : path);
        return;
    }
    EXPECT((kind == PIPE ? pipe(fds) : socketpair(AF_UNIX, SOCK_STREAM, 0, fds)) == 0);
    link->ends[0].shut = link->ends[1].ended = kind == PIPE;
    adopt(&link->ends[0], fds[0]);
    adopt(&link->ends[1], fds[1]);
}

static struct end *choose_end(void)
{
    size_t index = choose(2 * link_count);
    return &links[index / 2].ends[index % 2];
}

static void set_options(struct end *end)
{
    rota_stream_options options = choose_options(end);
    int result = rota_stream_set_options(end->stream, &options);
    EXPECT(result == -ESTALE || started(result) || rough);
}

static void set_paused(struct end *end, bool paused)
{
    if ((paused ? rota_stream_pause : rota_stream_resume)(end->stream) == 0)
        end->paused = paused;
}

static void shut_down(struct end *end)
{
    rota_stream_shutdown(end->stream);
    end->shut = true;
}

static void limit_rate(const struct end *end, const struct end *sharer)
{
    rota_rate_limit limit = {0};
    rota_rate_limit_options options = {.read_rate = choose(3) << 22};
    options.write_rate = choose(3) << 22;
    options.read_burst = options.write_burst = choose(3) << 14;
    if (!one_in(4) && !started(rota_rate_limit_new(run.loop, &options, &limit)))
        return;
    rota_stream_set_rate_limit(end->stream, limit);
    rota_stream_set_rate_limit(sharer->stream, limit);
    if (one_in(2))
        rota_rate_limit_close(limit);
}

static void use_descriptor(const struct end *end)
{
    int passed = rota_stream_take_fd(end->stream);
    int own = rota_stream_fd(end->stream);
    if (passed >= 0)
        EXPECT(close(passed) == 0);
    else if (own >= 0 && !end->tells_of_loss) /* TCP would stall for real time */
        setsockopt(own, SOL_SOCKET, SO_SNDBUF, &(int){SMALL_BUFFER}, sizeof(int));
}

static void end_somehow(struct end *end)
{
    if (!rough || one_in(3)) {
        if (rough || !end->source)
            shut_down(end);
    } else if (one_in(4)) {
        rota_listener_close(links[choose(link_count)].listener);
    } else {
        end->closing |= (one_in(2) ? rota_stream_abort : rota_stream_close)(end->stream) == 0;
    }
}

static void act(void)
{
    if (link_count == 0 || (link_count < MOST_LINKS && one_in(24))) {
        open_link(&links[link_count]);
        link_count++;
        return;
    }
    struct end *end = choose_end();
    struct end *other = choose_end();
    if (!end->exists || !other->exists)
        return;
    switch (choose(24)) {
    case 10:
        rota_stream_flush(end->stream);
        break;
    case 11:
    case 12:
    case 13:
        set_paused(end, one_in(3));
        break;
    case 14:
        set_options(end);
        break;
    case 15:
    case 16:
        start_read(end);
        break;
    case 17:
        release_reader(end);
        break;
    case 18:
    case 19:
    case 20:
        start_pipe(end, other);
        break;
    case 21:
        limit_rate(end, other);
        break;
    case 22:
        use_descriptor(end);
        break;
    case 23:
        end_somehow(end);
        break;
    default:
        write_somehow(end);
    }
}

/* Where nothing breaks, all that was written must arrive without a shutdown to push it along. */
static bool has_caught_up(const struct end *end)
{
    bool reads_itself = !end->reading && !end->piped;
    return (end->closed || (end->opened && !end->pressed)) &&
           (!reads_itself || end->offered == output_size(end->peer));
}

static void wind_down(void)
{
    bool caught_up = true;
    for (size_t i = 0; i < 2 * link_count; i++) {
        struct end *end = &links[i / 2].ends[i % 2];
        caught_up &= rough || has_caught_up(end);
        if (end->paused)
            set_paused(end, false);
        release_reader(end);
        if (end->exists && end->peer->source && !end->keeps_reading) {
            set_options(end);
            end->keeps_reading = true;
        }
    }
    for (size_t i = 0; i < 2 * link_count && caught_up; i++) {
        struct end *end = &links[i / 2].ends[i % 2];
        if (end->exists && !end->shut && !end->source)
            shut_down(end);
        if (rough || end->peer->exists)
            rota_listener_close(links[i / 2].listener);
    }
}

/* Whether nothing says that any of the end's output was lost. */
static bool sent_all(const struct end *end)
{
    if (end->unreliable || (end->status != 0 && !end->tells_of_loss))
        return false;
    const struct end *source = end->source;
    return !source || (!end->shut && !end->closing && end->status == 0 && source->status == 0 &&
                       !source->closing && source->pipe_status == 0 && sent_all(source->peer));
}

static void check(void)
{
    for (size_t i = 0; i < 2 * link_count; i++) {
        const struct end *end = &links[i / 2].ends[i % 2];
        EXPECT(end->closed == end->exists && !end->reading && !end->waits_for_room &&
               !links[i / 2].listening);
        EXPECT(rough || (end->closed && (end->ended || end->piped)));
        const struct end *peer = end->peer;
        if (!end->ended || end->piped || end->status != 0)
            continue;
        /* On libkqueue a reset that comes behind unread input can look like a clean end. */
        if (run.on_libkqueue && peer->status != 0)
            continue;
        if (sent_all(peer))
            EXPECT(end->consumed == output_size(peer));
        else if (!peer->unreliable && !peer->source)
            EXPECT(end->consumed + peer->unsent == peer->written);
    }
    link_count = 0;
}

const struct subject stream_subject = {act, wind_down, check};
