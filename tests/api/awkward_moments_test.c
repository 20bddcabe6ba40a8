/* Sockets that are ended in the middle of their work. */
#include "tests/support/core.h"
#include "tests/support/datagrams.h"
#include "tests/support/recorder.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>

enum { WRITES = 1500, RELEASES_BEFORE_ENDING = 100 };
enum ending { BY_CLOSING, BY_ABORTING, BY_FREEING, ENDING_COUNT };

static struct write {
    size_t end; /* the offset that follows its last byte */
    int releases;
    int status;
} writes[WRITES];
static int writes_made;
static int writes_released;
static enum ending ending;
static char *pattern;

static rota_status_fn release_and_write_more;

/* Short references are copied, and longer ones are queued as they are. This makes both. */
static void write_next(void)
{
    size_t size = writes_made % 2 ? 7 : 1500;
    struct write *next = &writes[writes_made++];
    REQUIRE(rota_stream_write_ref(near.stream, pattern + near.written, size, release_and_write_more,
                                  next) >= 0);
    next->end = near.written += size;
}

static void release_and_write_more(rota_loop *running, int status, void *arg)
{
    struct write *released = arg;
    REQUIRE(near.count[ON_CLOSE] == 0);
    released->releases++;
    released->status = status;
    if (++writes_released <= RELEASES_BEFORE_ENDING)
        for (int i = 0; i < WRITES / (RELEASES_BEFORE_ENDING + 1); i++)
            write_next();
    if (writes_released != RELEASES_BEFORE_ENDING)
        return;
    if (ending == BY_FREEING)
        rota_loop_stop(running);
    else
        ck_ok((ending == BY_CLOSING ? rota_stream_close : rota_stream_abort)(near.stream));
}

START_TEST(writes_queued_from_callbacks_each_finish_once_when_the_stream_ends_part_way)
{
    ending = _i;
    pattern = new_pattern(0, WRITES * 1500);
    accept_stream(OVER_UNIX, recording());
    write_next();
    size_t received = 0;
    while (writes_released < RELEASES_BEFORE_ENDING) {
        char chunk[2 * KIB];
        step_now();
        ssize_t size = read(far, chunk, sizeof chunk);
        received += size > 0 ? (size_t)size : 0;
    }
    if (ending == BY_FREEING)
        free_loop();
    size_t rest;
    ck_ok(peer_drain(far, &rest));
    received += rest;
    close(far);
    RUN_UNTIL(near.count[ON_CLOSE]);

    ck_assert_uint_eq(received + near.unsent, near.written);
    ck_assert_int_eq(near.unsent == 0, ending == BY_CLOSING);
    ck_assert_int_gt(writes_made, 10 * RELEASES_BEFORE_ENDING);
    for (int i = 0; i < writes_made; i++) {
        REQUIRE(writes[i].releases == 1);
        REQUIRE((writes[i].status == 0) == (writes[i].end <= received));
    }
    free(pattern);
}
END_TEST

/* A short range would be copied. A long one goes by sendfile, which has no MSG_NOSIGNAL. */
START_TEST(sending_a_large_file_to_a_peer_that_has_gone_raises_no_signal)
{
    signal(SIGPIPE, SIG_DFL);
    int file = pattern_file(2 * MIB);
    accept_stream(_i, recording());
    close(far);
    RUN_UNTIL(near.count[ON_END]);
    ck_assert_int_ge(write_pattern_file(&near, file, 2 * MIB), 0);
    expect_broken(&near);
    ck_assert_int_eq(near.count[ON_RELEASE], 1);
    ck_assert_int_lt(near.release_status, 0);
    sigset_t blocked;
    ck_ok(sigprocmask(SIG_BLOCK, NULL, &blocked));
    ck_assert(!sigismember(&blocked, SIGPIPE));
    ck_assert(signal(SIGPIPE, SIG_DFL) == SIG_DFL);
    close(file);
}
END_TEST

/* All output is in the kernel when the close begins, so only acknowledgements show progress. A step
 * is more than the peer's buffer holds, so that reading one is sure to draw some. */
START_TEST(a_close_outlasts_the_linger_while_the_peer_takes_what_the_kernel_holds)
{
    const size_t step = 256 * KIB;
    use_clock(ROTA_CLOCK_MANUAL);
    accept_stream(OVER_IPV4, recording());
    enlarge_send_buffer(rota_stream_fd(near.stream), 4 << 20);
    while (near.written < 2 * MIB && rota_stream_queued(near.stream) == 0) {
        ck_assert_int_ge(write_pattern(&near, 16 * KIB), 0);
        settle();
    }
    if (near.written <= 2 * step)
        skip_test("the kernel's send buffer cannot be made large enough");
    ck_ok(rota_stream_close(near.stream));
    size_t offset = 0;
    for (; offset + step < near.written; offset += step) {
        run_for_ms(10);
        ck_ok(rota_advance_clock(loop, rota_seconds(4)));
        settle();
        ck_assert_int_eq(near.count[ON_CLOSE], 0);
        peer_expect_pattern(far, offset, step);
    }
    peer_expect_pattern(far, offset, near.written - offset);
    peer_expect_end(far);
    close(far);
    EXPECT_CLOSE(near, 0);
}
END_TEST

/* A graceful close shuts the socket down, which the peer sees even if a read still holds the socket
 * open. These endings rely on closing the descriptor, and the loop gets no turn after on_close. */
START_TEST(the_peer_sees_the_end_of_a_stream_that_was_waiting_to_read)
{
    open_stream(_i % KIND_COUNT, recording());
    peer_send_text(far, "armed");
    RUN_UNTIL(near.consumed == 5);
    settle();
    if (_i < KIND_COUNT) {
        ck_ok(rota_stream_abort(near.stream));
        EXPECT_CLOSE(near, -ECONNABORTED);
    } else {
        free_loop();
    }
    ck_assert_int_eq(poll(&(struct pollfd){.fd = far, .events = POLLIN}, 1, -1), 1);
    ssize_t size = read(far, &(char){0}, 1);
    ck_assert(size == 0 || (size < 0 && errno == ECONNRESET));
    close(far);
}
END_TEST

static struct station sender;
static struct station receiver;

static void check_peer_and_shut_input(struct station *station, const rota_datagram *datagram)
{
    ck_assert_str_eq(station->peer.text, rota_address_format(&sender.address).text);
    ck_assert_uint_gt(datagram->size, 0);
    if (station->received == 1)
        ck_ok(shutdown(rota_udp_fd(station->udp), SHUT_RD));
}

/* The sizes differ, so that the kernel cannot merge the datagrams into one read. */
START_TEST(shutting_input_down_within_a_batch_gives_no_bogus_datagram)
{
    const int counts[] = {3, 100};
    station_bind(&sender, "127.0.0.1:0", (rota_udp_options){0});
    station_connect(&receiver, rota_address_format(&sender.address).text, (rota_udp_options){0});
    receiver.then = check_peer_and_shut_input;
    ck_ok(rota_udp_pause(receiver.udp));
    for (int i = 0; i < counts[_i]; i++)
        ck_ok(station_send(&sender, 10 + (size_t)i, &receiver.address));
    settle();
    ck_ok(rota_udp_resume(receiver.udp));
    RUN_UNTIL(receiver.errors);
    expect_idle();
    ck_assert_int_eq(receiver.error, -ROTA_EEOF);
    ck_assert_int_eq(receiver.errors, 1);
    ck_assert_int_le(receiver.received, counts[_i]);
    ck_assert_int_gt(receiver.received, 1);
}
END_TEST

void add_tests(void)
{
    add_loop_test(writes_queued_from_callbacks_each_finish_once_when_the_stream_ends_part_way,
                  ENDING_COUNT);
    add_loop_test(sending_a_large_file_to_a_peer_that_has_gone_raises_no_signal, FAMILY_COUNT);
    add_test(a_close_outlasts_the_linger_while_the_peer_takes_what_the_kernel_holds);
    add_loop_test(the_peer_sees_the_end_of_a_stream_that_was_waiting_to_read, 2 * KIND_COUNT);
    add_loop_test(shutting_input_down_within_a_batch_gives_no_bogus_datagram, 2);
}
