/* What one end of a connection is told, and what it reads and writes. */
#include "ends.h"

#include <stdlib.h>
#include <string.h>

enum { LARGEST_WRITE = 300 * 1024, LARGEST_READ = 100 * 1024 };

size_t output_size(const struct end *end)
{
    return end->source ? output_size(end->source->peer) - end->skipped : end->written;
}

static struct end *told(rota_stream stream, void *arg)
{
    struct end *end = arg;
    called_back();
    EXPECT(!end->closed && (!end->exists || end->stream.id == stream.id));
    end->stream = stream;
    end->exists = true;
    return end;
}

static void check_input(struct end *end, const char *data, size_t size)
{
    size_t reach = end->consumed + size;
    EXPECT(reach <= output_size(end->peer));
    EXPECT(size == 0 || memcmp(data, pattern + end->peer->start + end->consumed, size) == 0);
    end->offered = reach > end->offered ? reach : end->offered;
}

static void on_open(rota_stream stream, void *arg)
{
    struct end *end = told(stream, arg);
    EXPECT(!end->opened && !end->closing);
    end->opened = true;
    react();
}

static bool wants_input(const struct end *end)
{
    return end->opened && !end->closing && !end->paused && !end->awaited && !end->piping;
}

static size_t on_data(rota_stream stream, const char *data, size_t size, void *arg)
{
    struct end *end = told(stream, arg);
    EXPECT(wants_input(end) && !end->ended && size > 0);
    size_t used = one_in(4) ? choose(size) : size;
    check_input(end, data, size);
    end->consumed += used;
    char last = data[size - 1];
    react();
    EXPECT(data[size - 1] == last && "lent until the callback returns");
    return used;
}

static void on_end(rota_stream stream, const char *rest, size_t size, void *arg)
{
    struct end *end = told(stream, arg);
    EXPECT(wants_input(end));
    check_input(end, rest, size);
    end->consumed += size;
    end->ended = true;
    react();
}

static void on_drain(rota_stream stream, void *arg)
{
    struct end *end = told(stream, arg);
    EXPECT(!end->closing && (end->pressed || end->may_drain));
    end->pressed = false;
    react();
}

static void on_close(rota_stream stream, int status, size_t unsent, void *arg)
{
    struct end *end = told(stream, arg);
    EXPECT(end->loans == 0 && !end->piping);
    EXPECT(status <= 0 && (status || !unsent));
    EXPECT(rough || status == 0);
    EXPECT(rota_stream_write(stream, "", 1) < 0);
    end->closed = true;
    end->status = status;
    end->unsent = unsent;
    react();
}

static rota_duration choose_timeout(void)
{
    return rough && one_in(8) ? rota_ms((int64_t)choose_size(60)) : rota_forever();
}

static size_t choose_limit(void)
{
    return rough && one_in(8) ? choose_size(LARGEST_WRITE) : 0;
}

rota_stream_options choose_options(const struct end *end)
{
    rota_stream_options options = {on_open, on_data, on_end, on_drain, on_close};
    options.high_water = one_in(2) ? choose_size(LARGEST_WRITE) : 0;
    options.output_limit = choose_limit();
    options.input_limit = choose_limit();
    if (options.output_limit && !(options.high_water && options.high_water < options.output_limit))
        options.high_water = options.output_limit;
    /* An end that waits for its own output to come back through a pipe would wait for ever. */
    options.keep_reading = end->peer->source || one_in(4);
    options.receive_fds = end->receives_fds;
    options.connect_timeout = choose_timeout();
    options.write_timeout = choose_timeout();
    options.linger_timeout = choose_timeout();
    options.idle_timeout = choose_timeout();
    options.filter = end->filter;
    return options;
}

/* Awaited reads */

static rota_value on_read(rota_loop *loop, rota_value value, void *arg)
{
    (void)loop;
    struct end *end = arg;
    called_back();
    EXPECT(end->reading && !end->answered);
    end->answered = value.result != -ENOMEM;
    if (value.result >= 0) {
        check_input(end, value.data, value.size);
        end->consumed += value.size;
        end->ended |= value.size == 0;
    }
    rota_value_free(&value);
    return rota_result(0);
}

static void on_read_over(rota_loop *loop, void *arg)
{
    (void)loop;
    struct end *end = arg;
    EXPECT(end->reading);
    end->reading = false;
    if (end->answered) {
        react();
        return;
    }
    /* The read's value may have been freed for want of memory to hand it over. */
    EXPECT(run.starved || run.cut_short);
    end->closing |= rota_stream_abort(end->stream) == 0;
}

void start_read(struct end *end)
{
    if (end->reading || end->piped)
        return;
    size_t size = choose_size(LARGEST_READ);
    rota_promise read = one_in(4)   ? rota_stream_read_exactly(end->stream, size)
                        : one_in(4) ? rota_stream_read_until(end->stream, "\n", size)
                                    : rota_stream_read(end->stream, size);
    if (one_in(4))
        rota_promise_cancel(read);
    if (one_in(3))
        read = rota_timeout(read, choose_delay());
    /* Only with limits of the default size and memory to spare is it sure to have been taken. */
    end->awaited = !rough;
    end->taken_over = end->reading = true;
    end->answered = false;
    rota_promise_drop(rota_then_catch(read, on_read, on_read, end, on_read_over));
}

void release_reader(struct end *end)
{
    if (end->reading || !end->taken_over)
        return;
    EXPECT(rota_stream_release_reader(end->stream) != -EBUSY);
    end->awaited = end->taken_over = false;
}

/* Pipes */

static void on_piped(rota_loop *loop, int status, void *arg)
{
    (void)loop;
    struct end *source = arg;
    called_back();
    EXPECT(source->piping && (rough || status == 0));
    source->piping = false;
    source->pipe_status = status;
    react();
}

void start_pipe(struct end *source, struct end *sink)
{
    /* The model can follow a pipe only from a run that has begun to one that has not. */
    bool begun = source->peer->written || source->peer->source;
    if (!begun || source->piped || source->taken_over || sink->written || sink->source ||
        sink->shut)
        return;
    int result = rota_stream_pipe(source->stream, sink->stream, on_piped, source);
    EXPECT(result == 0 || rough || source->closed || source->ended);
    if (result != 0)
        return;
    source->piped = source->piping = true;
    sink->may_drain = true;
    sink->source = source;
    sink->skipped = source->consumed;
    sink->start = source->peer->start + source->consumed;
}

/* Writes */

struct loan {
    struct end *end;
    char bytes[];
};

static void on_released(rota_loop *loop, int status, void *arg)
{
    (void)loop;
    struct loan *loan = arg;
    called_back();
    EXPECT(!loan->end->closed && loan->end->loans-- > 0 && (rough || status == 0));
    free(loan);
    react();
}

/* What is lent is freed on release, so that a sanitizer sees any later use. */
static int lend(struct end *end, size_t offset, size_t size, bool from_file)
{
    struct loan *loan = malloc(sizeof *loan + size);
    EXPECT(loan);
    loan->end = end;
    memcpy(loan->bytes, pattern + offset, size);
    int result =
        from_file ? rota_stream_write_file(end->stream, pattern_fd, offset, size, on_released, loan)
                  : rota_stream_write_ref(end->stream, loan->bytes, size, on_released, loan);
    if (result < 0)
        free(loan);
    else
        end->loans++;
    return result;
}

static rota_value on_room(rota_loop *loop, rota_value value, void *arg)
{
    (void)loop;
    struct end *end = arg;
    called_back();
    EXPECT(end->waits_for_room-- > 0 && value.result >= 0);
    react();
    return rota_result(0);
}

/* Only where nothing fails is it known at once that the bytes were taken. */
static int write_awaited(struct end *end, size_t offset, size_t size)
{
    end->waits_for_room++;
    end->may_drain = true;
    rota_promise room = rota_stream_write_async(end->stream, pattern + offset, size);
    return rota_promise_drop(rota_then_catch(room, on_room, on_room, end, NULL));
}

static int write_run(struct end *end, size_t offset, size_t size)
{
    switch (choose(10)) {
    case 4:
        if (!rough && !end->shut)
            return write_awaited(end, offset, size);
        break;
    case 5:
    case 6:
        return lend(end, offset, size, one_in(2));
    case 7:
        return rota_stream_write_ref(end->stream, pattern + offset, size, NULL, NULL);
    case 8:
        return rota_stream_write_file(end->stream, pattern_fd, offset, size, NULL, NULL);
    case 9:
        if (end->peer->receives_fds && end->opened && size)
            return rota_stream_write_fd(end->stream, pattern + offset, size, pattern_fd);
        break;
    }
    return rota_stream_write(end->stream, pattern + offset, size);
}

void write_somehow(struct end *end)
{
    size_t offset = end->start + end->written;
    size_t size = choose_size(LARGEST_WRITE) - one_in(16);
    if (end->source || offset + size > PATTERN_SIZE)
        return;
    bool was_open = rota_stream_queued(end->stream) >= 0;
    int result = write_run(end, offset, size);
    EXPECT(end->shut || end->closing || !was_open ? result < 0 : result >= 0 || rough);
    bool killed = result < 0 && was_open && rota_stream_queued(end->stream) < 0;
    end->unreliable |= killed;
    end->pressed |= result == 1;
    if (result >= 0 || killed)
        end->written += size;
}
