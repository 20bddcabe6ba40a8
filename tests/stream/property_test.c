/* Streams: whatever two ends do, in whatever order, each gets exactly what the other wrote.
 * A failure names its seed, which is the iteration. */
#include "tests/support/recorder.h"

#include <stdlib.h>

enum { SEEDS = 24, MOVES = 400, MOST_WRITTEN = 2 * MIB, LARGEST_WRITE = 128 * KIB };

struct end {
    struct record record; /* first, so that a callback can find the rest */
    bool paused;
    bool owed_a_drain;
    bool finishing;
    int loans;
};

static struct end ends[2];
static unsigned short random_state[3];
static int file;

static size_t below(size_t limit)
{
    return (size_t)nrand48(random_state) % limit;
}

/* Small sizes are as likely as large ones. */
static size_t random_size(size_t limit)
{
    return below((limit >> below(17)) + 1);
}

static void write_something(struct end *end)
{
    struct record *record = &end->record;
    if (end->finishing || record->written > MOST_WRITTEN - LARGEST_WRITE)
        return;
    size_t size = random_size(LARGEST_WRITE);
    size_t way = below(4);
    int result = way == 0   ? write_pattern_ref(record, size)
                 : way == 1 ? write_pattern_file(record, file, size)
                            : write_pattern(record, size);
    ck_assert_int_ge(result, 0);
    end->loans += way < 2;
    end->owed_a_drain |= result == 1;
}

static void set_paused(struct end *end, bool paused)
{
    ck_ok((paused ? rota_stream_pause : rota_stream_resume)(end->record.stream));
    end->paused = paused;
}

static void make_a_move(void)
{
    struct end *end = &ends[below(2)];
    size_t move = below(10);
    if (end->finishing)
        return;
    if (move < 5)
        write_something(end);
    else if (move < 9)
        set_paused(end, move == 5);
    else
        ck_assert_int_ge(rota_stream_flush(end->record.stream), 0);
}

static size_t consume_some(struct record *record, const char *data, size_t size)
{
    struct end *end = (struct end *)record;
    ck_assert(!end->paused);
    size_t taken = end->finishing || below(3) == 0 ? size : random_size(size);
    return consume_pattern(record, data, taken);
}

static void sometimes_move(struct record *record, enum event event)
{
    struct end *end = (struct end *)record;
    if (event == ON_DRAIN) {
        ck_assert(end->owed_a_drain);
        end->owed_a_drain = false;
    }
    if (event != ON_OPEN && event != ON_DATA && below(3) == 0)
        make_a_move();
}

static size_t consume_some_and_move(struct record *record, const char *data, size_t size)
{
    size_t taken = consume_some(record, data, size);
    if (below(4) == 0)
        make_a_move();
    return taken;
}

static void open_ends(int family)
{
    rota_listener_options options = {.stream = recording()};
    options.stream.high_water = 1 + random_size(256 * KIB);
    for (int i = 0; i < 2; i++)
        ends[i].record = (struct record){.consume = consume_some_and_move, .react = sometimes_move};
    rota_listener listener;
    ck_ok(rota_listen(loop, listening_address(family).text, &options, &ends[0], &listener));
    ck_ok(rota_connect(loop, address_of(listener).text, &options.stream, &ends[1], NULL));
    RUN_UNTIL(ends[0].record.count[ON_OPEN] && ends[1].record.count[ON_OPEN]);
    ck_ok(rota_listener_close(listener));
    for (int i = 0; i < 2; i++)
        shrink_buffers(rota_stream_fd(ends[i].record.stream));
}

START_TEST(random_writes_pauses_and_partial_consumption_lose_nothing)
{
    random_state[2] = (unsigned short)(_i + 1);
    file = pattern_file(MOST_WRITTEN);
    open_ends(_i % FAMILY_COUNT);
    for (int i = 0; i < MOVES; i++) {
        make_a_move();
        if (below(3) == 0)
            ck_assert_int_eq(rota_loop_step(loop, rota_ms(0)), 1);
    }
    for (int i = 0; i < 2; i++) {
        ends[i].finishing = true;
        set_paused(&ends[i], true);
        set_paused(&ends[i], false);
    }
    RUN_UNTIL(!ends[0].owed_a_drain && !ends[1].owed_a_drain);
    for (int i = 0; i < 2; i++)
        ck_ok(rota_stream_shutdown(ends[i].record.stream));
    ck_ok(rota_loop_run(loop));
    for (int i = 0; i < 2; i++) {
        const struct record *record = &ends[i].record;
        ck_ok(record->status);
        ck_assert_uint_eq(record->consumed, ends[!i].record.written);
        ck_assert_int_eq(record->count[ON_RELEASE], ends[i].loans);
        ck_assert_int_eq(record->count[ON_END], 1);
    }
    close(file);
}
END_TEST

/* Any call may now meet a stream that has ended, so results are not checked. */
static void make_a_wild_move(void)
{
    int (*const calls[])(rota_stream) = {
        rota_stream_pause,    rota_stream_resume, rota_stream_flush, rota_stream_resume,
        rota_stream_shutdown, rota_stream_close,  rota_stream_abort};
    struct end *end = &ends[below(2)];
    size_t size = random_size(LARGEST_WRITE);
    size_t move = below(6);
    if (move < 3 && end->record.written + size > MOST_WRITTEN)
        return;
    rota_stream_options options = recording();
    options.high_water = size;
    options.idle_timeout = rota_seconds(1000 * (int64_t)below(2));
    if (move == 0)
        write_pattern(&end->record, size);
    else if (move == 1)
        end->loans += write_pattern_ref(&end->record, size) >= 0;
    else if (move == 2)
        end->loans += write_pattern_file(&end->record, file, size) >= 0;
    else if (move == 3)
        rota_stream_set_options(end->record.stream, &options);
    else
        calls[below(below(8) ? 4 : 7)](end->record.stream);
}

static void sometimes_move_wildly(struct record *record, enum event event)
{
    (void)record, (void)event;
    if (below(2))
        make_a_wild_move();
}

static size_t consume_a_random_part(struct record *record, const char *data, size_t size)
{
    return consume_pattern(record, data, below(2) ? size : random_size(size));
}

START_TEST(however_streams_end_each_loan_returns_and_no_wrong_byte_arrives)
{
    random_state[2] = (unsigned short)(_i + 1);
    file = pattern_file(MOST_WRITTEN);
    open_ends(_i % FAMILY_COUNT);
    for (int i = 0; i < 2; i++) {
        ends[i].record.consume = consume_a_random_part;
        ends[i].record.react = sometimes_move_wildly;
    }
    for (size_t moves = below(MOVES); moves > 0; moves--) {
        make_a_wild_move();
        if (below(3) == 0)
            ck_assert_int_ge(rota_loop_step(loop, rota_ms(0)), 0);
    }
    free_loop();
    for (int i = 0; i < 2; i++) {
        const struct record *record = &ends[i].record;
        ck_assert_int_eq(record->count[ON_CLOSE], 1);
        ck_assert_int_eq(record->count[ON_RELEASE], ends[i].loans);
        ck_assert(record->status != 0 || record->unsent == 0);
        ck_assert_uint_le(ends[!i].record.consumed + record->unsent, record->written);
    }
    close(file);
}
END_TEST

void add_tests(void)
{
    add_loop_test(random_writes_pauses_and_partial_consumption_lose_nothing, SEEDS);
    add_loop_test(however_streams_end_each_loan_returns_and_no_wrong_byte_arrives, SEEDS);
}
