/* Streams at the limits of io_uring's queues and buffers. Every backend takes the same load. On
 * io_uring the kernel is asked whether the limit was reached, so no size is assumed here. */
#include "tests/support/core.h"
#include "tests/support/kernel.h"
#include "tests/support/recorder.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { MOST_STREAMS = 3000 };

static struct record streams[MOST_STREAMS];

static void adopt(struct record *record, int fd)
{
    rota_stream_options options = recording();
    record->consume = consume_pattern;
    REQUIRE(rota_stream_adopt(loop, fd, &options, record, &record->stream) == 0);
}

static void await_input(int count, size_t total)
{
    for (int i = 0; i < count; i++) {
        RUN_UNTIL(streams[i].consumed >= total || streams[i].count[ON_CLOSE]);
        REQUIRE(streams[i].consumed == total);
        REQUIRE(streams[i].count[ON_END] + streams[i].count[ON_CLOSE] == 0);
    }
}

/* Has the loop submit and collect, as it does for a host, but run no callback. */
static bool collect_and_read_ring(struct ring_state *ring)
{
    ck_assert_int_ge(rota_loop_timeout(loop), -1);
    return read_ring_state(ring);
}

/* The messages are small, since the loop stops collecting once it has enough bytes to work on. */
START_TEST(more_senders_than_receive_buffers_lose_nothing)
{
    enum { SENDERS = 1200, MESSAGE = 11 };
    static int peers[SENDERS];
    need_descriptors(2 * SENDERS + 100);
    for (int i = 0; i < SENDERS; i++) {
        int fds[2];
        connected_pair(_i, fds);
        adopt(&streams[i], fds[0]);
        peers[i] = fds[1];
    }
    settle();
    for (size_t round = 0; round < 3; round++) {
        for (int i = 0; i < SENDERS; i++)
            peer_send_pattern(peers[i], round * MESSAGE, MESSAGE);
        struct ring_state ring;
        if (round == 0 && collect_and_read_ring(&ring))
            ck_assert(ring.out_of_buffers);
        await_input(SENDERS, (round + 1) * MESSAGE);
    }
    for (int i = 0; i < SENDERS; i++)
        close(peers[i]);
}
END_TEST

START_TEST(more_active_streams_than_ring_entries_lose_nothing)
{
    enum { MESSAGE = 67 };
    need_descriptors(MOST_STREAMS + 100);
    for (int i = 0; i < MOST_STREAMS; i += 2) {
        int fds[2];
        connected_pair(OVER_UNIX, fds);
        adopt(&streams[i], fds[0]);
        adopt(&streams[i + 1], fds[1]);
    }
    settle();
    for (size_t round = 0; round < 3; round++) {
        for (int i = 0; i < MOST_STREAMS; i++)
            REQUIRE(write_pattern(&streams[i], MESSAGE) == 0);
        struct ring_state ring;
        if (round == 0 && collect_and_read_ring(&ring))
            ck_assert(ring.overflowed && ring.submission_entries < MOST_STREAMS);
        await_input(MOST_STREAMS, (round + 1) * MESSAGE);
    }
}
END_TEST

static size_t first_offer_size;

static size_t measure_first_offer(struct record *record, const char *data, size_t size)
{
    if (record->consumed == 0)
        first_offer_size = size;
    return consume_pattern(record, data, size);
}

static void send_and_await(size_t size)
{
    size_t total = streams->consumed + size;
    peer_send_pattern(far, streams->consumed, size);
    await_input(1, total);
}

/* The first offer of a long message shows the size of a buffer. A full buffer changes how a stream
 * is read, and a run of short messages changes it back. */
START_TEST(messages_that_just_fit_or_just_outgrow_a_buffer_keep_their_order)
{
    int fds[2];
    char *message = new_pattern(0, 256 * KIB);
    connected_pair(_i, fds);
    far = fds[1];
    size_t sent = peer_send_some(far, message, 256 * KIB);
    free(message);
    adopt(streams, fds[0]);
    streams->consume = measure_first_offer;
    await_input(1, sent);
    struct ring_state ring;
    if (read_ring_state(&ring))
        ck_assert_uint_lt(first_offer_size, sent);

    for (size_t buffers = 1; buffers <= 3; buffers++) {
        for (size_t beyond = 0; beyond <= 2; beyond++) {
            for (int i = 0; i < 40; i++)
                send_and_await(5);
            send_and_await(buffers * first_offer_size - 1 + beyond);
        }
    }
    close(far);
}
END_TEST

static const char *lent;

static size_t remember_address(struct record *record, const char *data, size_t size)
{
    lent = data;
    return consume_pattern(record, data, size);
}

/* The receive buffers need not come from the loop's allocator, so this maps new memory where they
 * were, if that place is free. Input that is still in the socket was written nowhere else either.
 */
START_TEST(a_read_that_was_armed_takes_nothing_once_its_loop_is_freed)
{
    int fds[2];
    connected_pair(_i % FAMILY_COUNT, fds);
    adopt(&near, dup(fds[0]));
    near.consume = remember_address;
    peer_send_pattern(fds[1], 0, 5);
    RUN_UNTIL(near.consumed == 5);
    settle();
    if (_i < FAMILY_COUNT)
        free_loop();
    else
        run_on_thread(free_loop);

    const size_t size = 256 * KIB;
    const char *page = lent - (uintptr_t)lent % (uintptr_t)sysconf(_SC_PAGESIZE);
    char *reused = mmap((void *)page, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    ck_assert(reused != MAP_FAILED);
    fill_pattern(reused, 0, size);
    peer_send_text(fds[1], "too late");
    sleep_ms(20);
    check_pattern(reused, 0, size);
    peer_expect(fds[0], "too late");
    munmap(reused, size);
    close(fds[0]);
    close(fds[1]);
}
END_TEST

void add_tests(void)
{
    add_loop_test(more_senders_than_receive_buffers_lose_nothing, FAMILY_COUNT);
    add_test(more_active_streams_than_ring_entries_lose_nothing);
    add_loop_test(messages_that_just_fit_or_just_outgrow_a_buffer_keep_their_order, FAMILY_COUNT);
    add_loop_test(a_read_that_was_armed_takes_nothing_once_its_loop_is_freed, 2 * FAMILY_COUNT);
}
