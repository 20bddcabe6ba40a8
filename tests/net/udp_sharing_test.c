/* An adopted UDP socket of which the test keeps a copy. */
#include "tests/support/core.h"
#include "tests/support/datagrams.h"

#include <fcntl.h>
#include <netinet/in.h>

#ifdef __linux__
#include "os/linux_udp.h"
#endif

static struct station adopted, other;

static int open_original(void)
{
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    ck_ok(rota_address_parse("127.0.0.1:0", &adopted.address));
    ck_ok(bind(fd, (struct sockaddr *)&adopted.address.storage, adopted.address.length));
    return fd;
}

static void adopt_copy(int original)
{
    station_adopt(&adopted, dup(original), (rota_udp_options){0});
    station_bind(&other, "127.0.0.1:0", (rota_udp_options){0});
}

static int originals[2];

/* Whichever socket is read first takes the datagram for which the other has polled ready. */
static void steal(struct station *station, const rota_datagram *datagram)
{
    (void)datagram;
    char byte;
    recv(originals[station == &adopted], &byte, 1, MSG_DONTWAIT);
}

START_TEST(a_socket_that_others_make_blocking_and_empty_does_not_block_the_loop)
{
    originals[0] = open_original();
    adopt_copy(originals[0]);
    originals[1] = dup(rota_udp_fd(other.udp));
    for (int i = 0; i < 2; i++)
        ck_ok(fcntl(originals[i], F_SETFL, 0));
    /* After quick rounds, sockets are read one datagram at a time, by another system call. */
    for (int round = 1; round <= 200; round++) {
        adopted.then = other.then = round % 4 ? NULL : steal;
        int expected = adopted.received + other.received + (round % 4 ? 2 : 1);
        REQUIRE(rota_udp_send(adopted.udp, NULL, 0, &other.address) == 0);
        REQUIRE(rota_udp_send(other.udp, NULL, 0, &adopted.address) == 0);
        while (adopted.received + other.received < expected)
            REQUIRE(rota_loop_step(loop, rota_ms(5)) == 1);
    }
    close(originals[0]);
    close(originals[1]);
}

START_TEST(a_copy_is_adopted_once_and_leaves_the_original_blocking)
{
    int original = open_original();
    adopt_copy(original);
    ck_assert_int_eq(rota_udp_adopt(loop, rota_udp_fd(adopted.udp), NULL, NULL, NULL), -EEXIST);
    ck_assert_int_eq(rota_udp_adopt(loop, rota_udp_fd(other.udp), NULL, NULL, NULL), -EEXIST);
#ifdef __APPLE__
    free_loop(); /* until then it must be non-blocking there */
#endif
    ck_ok(fcntl(original, F_GETFL) & O_NONBLOCK);
    close(original);
}

START_TEST(the_original_still_reads_one_datagram_at_a_time)
{
    int original = open_original();
    adopt_copy(original);
    ck_ok(rota_udp_close(adopted.udp));
    RUN_UNTIL(adopted.closes);
    for (int i = 0; i < 10; i++)
        ck_ok(station_send(&other, 100, &adopted.address));
    run_for_ms(5);
    char bytes[2000];
    ck_assert_int_eq(recv(original, bytes, sizeof bytes, MSG_DONTWAIT), 100);
    close(original);
}

START_TEST(the_originals_segment_size_is_neither_changed_nor_applied)
{
#ifdef UDP_SEGMENT
    int original = open_original();
    int size = 100;
    ck_ok(setsockopt(original, IPPROTO_UDP, UDP_SEGMENT, &size, sizeof size));
    adopt_copy(original);
    ck_ok(station_send(&adopted, 1000, &other.address));
    RUN_UNTIL(other.received);
    ck_assert_uint_eq(other.sizes[0], 1000);
    ck_ok(getsockopt(original, IPPROTO_UDP, UDP_SEGMENT, &size, &(socklen_t){sizeof size}));
    ck_assert_int_eq(size, 100);
    close(original);
#else
    skip_test("only Linux cuts datagrams up");
#endif
}

void add_tests(void)
{
    add_test(a_socket_that_others_make_blocking_and_empty_does_not_block_the_loop);
    add_test(a_copy_is_adopted_once_and_leaves_the_original_blocking);
    add_test(the_original_still_reads_one_datagram_at_a_time);
    add_test(the_originals_segment_size_is_neither_changed_nor_applied);
}
