/* What freeing a loop does to the blocking calls that its thread makes next. */
#include "tests/support/core.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/time.h>

enum { WAIT_MS = 100 };

static int ends[2];

/* Returns whether it was on io_uring. */
static bool use_and_free_the_loop(void)
{
    const char *backend = rota_loop_backend(loop);
    bool is_ring = backend && strcmp(backend, "io_uring") == 0;
    ck_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    ck_ok(rota_timer_start(loop, rota_ms(1), stop_loop, NULL, NULL));
    ck_ok(rota_loop_run(loop));
    free_loop();
    return is_ring;
}

/* Returns how many more interruptions there were than a ring has to cause. */
static int count_extra_interruptions(void)
{
    if (!loop)
        remake_loop((rota_loop_options){0});
    bool is_ring = use_and_free_the_loop();
    struct timeval timeout = {.tv_usec = WAIT_MS * 1000L};
    REQUIRE(setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0);
    int interruptions = 0;
    for (char byte; recv(ends[0], &byte, 1, 0) < 0 && errno == EINTR;)
        interruptions++;
    close(ends[0]);
    close(ends[1]);
    return interruptions > is_ring ? interruptions - is_ring : 0;
}

/* The kernel interrupts the thread once to make it let go of a ring. No call does that sooner.
 * Linux 6.1 occasionally adds another, whereas one that rota caused would come every time. */
START_TEST(a_receive_with_a_timeout_is_interrupted_only_by_a_ring_and_only_once)
{
    enum { LOOPS = 3 };
    int extra = 0;
    for (int i = 0; i < LOOPS; i++)
        extra += count_extra_interruptions();
    ck_assert_int_lt(extra, LOOPS);
}

START_TEST(a_call_that_the_kernel_can_restart_is_not_interrupted)
{
    use_and_free_the_loop();
    REQUIRE(poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, WAIT_MS) == 0);
    close(ends[0]);
    close(ends[1]);
}

void add_tests(void)
{
    add_test(a_receive_with_a_timeout_is_interrupted_only_by_a_ring_and_only_once);
    add_test(a_call_that_the_kernel_can_restart_is_not_interrupted);
}
