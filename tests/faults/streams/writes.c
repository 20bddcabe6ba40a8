/* Every way to write. */
#include "ends.h"

#include <stdlib.h>
#include <string.h>

enum { WAYS_TO_WRITE = 10, LONGEST_FLOOD = 32, LARGEST_FLOOD_WRITE = 32 * 1024 };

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
    rota_stream stream = end->now.stream;
    struct loan *loan = malloc(sizeof *loan + size);
    EXPECT(loan);
    loan->end = end;
    memcpy(loan->bytes, pattern + offset, size);
    int result = from_file
                     ? rota_stream_write_file(stream, pattern_fd, offset, size, on_released, loan)
                     : rota_stream_write_ref(stream, loan->bytes, size, on_released, loan);
    if (result < 0)
        free(loan);
    else
        end->loans++;
    return result;
}

static rota_value on_room(rota_loop *loop, rota_value value, void *arg)
{
    (void)loop, (void)arg;
    called_back();
    EXPECT(value.result == 0 || value.result == -ETIMEDOUT || value.result == -ECANCELED || rough);
    react();
    return rota_result(0);
}

static void on_wait_over(rota_loop *loop, void *arg)
{
    (void)loop;
    struct end *end = arg;
    EXPECT(end->waits_for_room-- > 0);
}

/* The promise cannot say at once whether the bytes were taken, so the stream is asked. */
static int write_awaited(struct end *end, size_t offset, size_t size)
{
    int result = rota_stream_write(end->now.stream, "", 0);
    if (result < 0)
        return result;
    end->waits_for_room++;
    end->now.may_drain = true;
    rota_promise room = rota_stream_write_async(end->now.stream, pattern + offset, size);
    if (one_in(8))
        rota_promise_cancel(room);
    else if (one_in(4))
        room = rota_timeout(room, choose_delay());
    rota_promise_drop(rota_then_catch(room, on_room, on_room, end, on_wait_over));
    return is_live(end) ? 0 : -ESTALE;
}

static int write_run(struct end *end, size_t way, size_t offset, size_t size)
{
    rota_stream stream = end->now.stream;
    switch (way) {
    case 4:
        return write_awaited(end, offset, size);
    case 5:
    case 6:
        return lend(end, offset, size, one_in(2));
    case 7:
        return rota_stream_write_ref(stream, pattern + offset, size, NULL, NULL);
    case 8:
        return rota_stream_write_file(stream, pattern_fd, offset, size, NULL, NULL);
    case 9:
        if (end->peer->receives_fds && end->now.opened && size)
            return rota_stream_write_fd(stream, pattern + offset, size, pattern_fd);
        break;
    }
    return rota_stream_write(stream, pattern + offset, size);
}

static void write_in_way(struct end *end, size_t way, size_t size)
{
    bool was_live = is_live(end);
    int result = write_run(end, way, end->start + end->written, size);
    EXPECT(end->shut || is_leaving(end) || !was_live ? result < 0 : result >= 0 || rough);
    bool killed = result < 0 && was_live && !is_live(end);
    end->unreliable |= killed;
    end->now.pressed |= result == 1;
    if (size > end->now.options.output_limit)
        end->largest_write = LARGER(end->largest_write, size);
    if (result >= 0 || killed)
        end->written += size;
    if (result >= 0 && size > 0)
        check_output_limit(end);
}

void write_bytes(struct end *end, size_t size)
{
    write_in_way(end, choose(WAYS_TO_WRITE), size);
}

/* Stops short of a filter that is yet to be added, and of the end of the pattern. */
static void write_up_to(struct end *end, size_t way, size_t size)
{
    if (end->later_filter)
        size = SMALLER(size, end->plain_size - end->written);
    if (!end->source && end->start + end->written + size <= PATTERN_SIZE)
        write_in_way(end, way, size);
}

void write_somehow(struct end *end)
{
    size_t way = choose(WAYS_TO_WRITE);
    size_t limit = end->now.options.output_limit;
    if (!limit || !one_in(4)) {
        write_up_to(end, way, choose_size(LARGEST_WRITE) - one_in(16));
        return;
    }
    /* A flood that ignores backpressure, in writes that are each within the limit. */
    for (size_t count = 1 + choose(LONGEST_FLOOD); count > 0; count--)
        write_up_to(end, way, SMALLER(limit, LARGEST_FLOOD_WRITE));
}

void write_in_bulk(struct end *end)
{
    size_t way = choose(WAYS_TO_WRITE);
    write_up_to(end, way, choose(LARGEST_WRITE / 2));
}

void shut_down(struct end *end)
{
    rota_stream_shutdown(end->now.stream);
    end->shut = true;
}
