/* Awaited reads, which may be cancelled, time out and be tried again. */
#include "ends.h"

#include <string.h>

static void check_shape(const struct read_request *request, const char *data, size_t size)
{
    EXPECT(size <= request->size && data[size] == '\0');
    if (request->kind == READ_EXACTLY)
        EXPECT(size == request->size);
    if (request->kind != READ_UNTIL)
        return;
    const char *found = memmem(data, size, request->delimiter, request->delimiter_size);
    EXPECT(found && found + request->delimiter_size == data + size);
}

static void take_bytes(struct end *end, const char *data, size_t size)
{
    check_shape(&end->request, data, size);
    size_t ours = check_input(end, data, size);
    end->consumed += ours;
    end->now.backlog -= SMALLER(ours, end->now.backlog);
    /* It has read into the peer's handshake. */
    if (ours < size && rota_stream_unread(end->now.stream, data + ours, size - ours) != 0) {
        EXPECT(rough);
        abort_end(end);
    }
}

static void check_read_error(struct end *end, int error)
{
    bool is_routine = error == -ECANCELED || error == -ETIMEDOUT || error == -ESTALE ||
                      (error == -ROTA_EEOF && end->request.kind != READ_ANY) ||
                      (error == -EMSGSIZE && end->request.kind == READ_UNTIL);
    EXPECT(is_routine || rough);
    /* A send that only seemed to fail may close the stream before the peer has written. */
    end->owed_all |= is_broken(error) && end->request.kind == READ_ANY && !is_leaving(end) &&
                     !end->now.paused && end->now.opened && !run.broke_send;
}

static rota_value on_read(rota_loop *loop, rota_value value, void *arg)
{
    (void)loop;
    struct end *end = arg;
    called_back();
    EXPECT(end->reading && !end->answered);
    end->answered = value.result != -ENOMEM;
    end->read_error = value.result < 0 ? (int)value.result : 0;
    if (value.result > 0)
        take_bytes(end, value.data, value.size);
    else if (value.result == 0)
        end->ended = true;
    else
        check_read_error(end, end->read_error);
    rota_value_free(&value);
    return rota_result(0);
}

static void submit_read(struct end *end);

static void on_read_over(rota_loop *loop, void *arg)
{
    (void)loop;
    struct end *end = arg;
    EXPECT(end->reading);
    end->reading = false;
    if (!end->answered) {
        /* The read's value may have been freed for want of memory to hand it over. */
        EXPECT(run.starved || run.cut_short);
        abort_end(end);
        return;
    }
    if (one_in(2))
        try_starttls(end);
    bool gave_up = end->read_error == -ETIMEDOUT || end->read_error == -ECANCELED;
    if (gave_up && one_in(2))
        submit_read(end);
    else if (!end->read_error && !end->ended && one_in(2))
        start_read(end);
    react();
}

static rota_promise ask(rota_stream stream, const struct read_request *request)
{
    if (request->kind == READ_UNTIL)
        return rota_stream_read_until(stream, request->delimiter, request->size);
    return (request->kind == READ_ANY ? rota_stream_read : rota_stream_read_exactly)(stream,
                                                                                     request->size);
}

static void submit_read(struct end *end)
{
    /* Only with limits of the default size and memory to spare is it sure to have been taken. */
    end->now.awaited = !run.starved && !run.has_limits && !run.cut_short;
    end->now.taken_over = end->reading = true;
    end->answered = false;
    if (end->request.kind == READ_UNTIL || end->request.size >= end->now.backlog)
        end->now.backlog = 0;
    rota_promise read = ask(end->now.stream, &end->request);
    if (one_in(4))
        rota_promise_cancel(read);
    /* What follows the plain text may never be enough. */
    if (one_in(3) || end->request.size > plain_input_left(end))
        read = rota_timeout(read, choose_delay());
    rota_promise_drop(rota_then_catch(read, on_read, on_read, end, on_read_over));
}

/* One to three bytes that lie ahead, and end with the plain text if they can. */
static void choose_delimiter(const struct end *end, struct read_request *request)
{
    size_t size = 1 + choose(3);
    size_t plain = plain_input_left(end);
    size_t skip = plain >= size && plain < LARGEST_READ ? plain - size : choose(request->size);
    size_t offset = (end->peer->start + end->consumed + skip) % (PATTERN_SIZE - size);
    memcpy(request->delimiter, pattern + offset, size);
    /* A delimiter stops at a NUL, and an empty one stands for that byte. */
    request->delimiter_size = LARGER(strlen(request->delimiter), 1);
    request->size = LARGER(request->size, request->delimiter_size);
}

void start_read(struct end *end)
{
    if (end->reading || end->piped || end->never_awaits)
        return;
    struct read_request request = {one_in(4) ? READ_EXACTLY : one_in(3) ? READ_UNTIL : READ_ANY};
    request.size = choose_size(LARGEST_READ);
    if (request.kind == READ_UNTIL)
        choose_delimiter(end, &request);
    else if (plain_input_left(end) > 0 && !one_in(4))
        request.size = SMALLER(request.size, plain_input_left(end));
    end->request = request;
    submit_read(end);
}

void release_reader(struct end *end)
{
    if (end->reading || !end->now.taken_over)
        return;
    int result = rota_stream_release_reader(end->now.stream);
    EXPECT(result == 0 || result == -ESTALE);
    if (result != 0)
        return;
    end->now.awaited = end->now.taken_over = false;
    end->now.heard_at = rota_now(run.loop).ns;
}
