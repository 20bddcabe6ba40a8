/* An end's life, from on_open to on_close. */
#include "ends.h"

struct end *told(rota_stream stream, void *arg)
{
    struct end *end = arg;
    called_back();
    EXPECT(!end->closed && (!end->now.exists || end->now.stream.id == stream.id));
    end->now.stream = stream;
    end->now.exists = true;
    return end;
}

static void on_open(rota_stream stream, void *arg)
{
    struct end *end = told(stream, arg);
    EXPECT(!end->now.opened && !is_leaving(end));
    EXPECT(!(end->filter && end->peer->injected) && "plain text fails the handshake");
    end->now.opened = true;
    end->now.heard_at = rota_now(run.loop).ns;
    if (one_in(2))
        try_starttls(end);
    react();
}

/* Returning would close the stream, so it waits for on_close. */
static void on_open_async(rota_stream stream, void *arg)
{
    struct end *end = told(stream, arg);
    EXPECT(!end->now.async_started && "on_open_async starts once");
    end->now.async_started = true;
    rota_promise closed = rota_promise_new(run.loop, &end->now.async_wait);
    react();
    EXPECT(rota_await(closed, NULL) == 0 || run.cut_short);
}

static void on_drain(rota_stream stream, void *arg)
{
    struct end *end = told(stream, arg);
    EXPECT(!is_leaving(end) && (end->now.pressed || end->now.may_drain));
    end->now.pressed = false;
    end->now.heard_at = rota_now(run.loop).ns;
    react();
}

static void on_close(rota_stream stream, int status, size_t unsent, void *arg)
{
    struct end *end = told(stream, arg);
    EXPECT(end->loans == 0 && !end->piping);
    EXPECT(rota_stream_write(stream, "", 1) < 0);
    check_status(end, status, unsent);
    end->owed_all |= is_broken(status) && wants_input(end) && !end->now.taken_over && !end->piped;
    if (end->now.async_started)
        rota_promise_resolve(end->now.async_wait, rota_result(0));
    drop_copy(end);
    end->status = status;
    end->unsent = unsent;
    end->closed = !adopt_again(end);
    react();
}

void set_callbacks(const struct end *end, rota_stream_options *options)
{
    options->on_open = on_open;
    options->on_open_async = end->runs_async ? on_open_async : NULL;
    options->on_data = on_data;
    options->on_end = on_end;
    options->on_drain = on_drain;
    options->on_close = on_close;
}

void abort_end(struct end *end)
{
    end->closing |= rota_stream_abort(end->now.stream) == 0 || end->now.detaching;
}
