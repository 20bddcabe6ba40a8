#include "tests/support/sockets.h"
#include "tests/support/threads.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* The descriptors from 3 up are Check's, so whatever uses them does so in a child. */

static int listening;

static void announce(const char *count, const char *names)
{
    char pid[32];
    snprintf(pid, sizeof pid, "%ld", (long)getpid());
    setenv("LISTEN_PID", pid, 1);
    setenv("LISTEN_FDS", count, 1);
    if (names)
        setenv("LISTEN_FDNAMES", names, 1);
    else
        unsetenv("LISTEN_FDNAMES");
}

static void pass_three(const char *names)
{
    int copy = fcntl(listening, F_DUPFD, 100);
    for (int fd = 3; fd < 6; fd++)
        dup2(copy, fd);
    announce("3", names);
}

static bool takes_by_name(void)
{
    pass_three("web:admin:web");
    bool first = rota_activation_take("we") == -ENOENT && rota_activation_take("web") == 3;
    return first && fcntl(4, F_GETFD) == FD_CLOEXEC && rota_activation_take("web") == 5 &&
           rota_activation_take("web") == -ENOENT && rota_activation_take(NULL) == 4 &&
           rota_activation_take(NULL) == -ENOENT;
}

static bool takes_unnamed(void)
{
    pass_three(NULL);
    close(5);
    return rota_activation_take("web") == -ENOENT && rota_activation_take(NULL) == 3 &&
           rota_activation_take("unknown") == 4 && rota_activation_take(NULL) == -EBADF;
}

static void greet_and_stop(rota_stream stream, void *arg)
{
    (void)arg;
    rota_stream_write(stream, "hello", 5);
    rota_loop_stop(stream.loop);
}

static bool serves_one_connection(void)
{
    pass_three(NULL);
    rota_listener_options options = {.stream.on_open = greet_and_stop};
    rota_loop *own;
    return rota_loop_new(NULL, &own) == 0 &&
           rota_listener_adopt(own, rota_activation_take(NULL), &options, NULL, NULL) == 0 &&
           rota_loop_run(own) == 0;
}

START_TEST(each_passed_descriptor_is_given_out_once)
{
    rota_address_text address;
    listening = peer_listen(OVER_IPV4, &address);
    assert_in_child(takes_by_name);
    assert_in_child(takes_unnamed);
    close(listening);
}
END_TEST

START_TEST(a_passed_listener_serves_a_connection_that_came_before_the_program)
{
    rota_address_text address;
    listening = peer_listen(OVER_IPV4, &address);
    int client = peer_connect(address.text);
    assert_in_child(serves_one_connection);
    peer_expect(client, "hello");
    close(client);
    close(listening);
}
END_TEST

static bool finds_nothing(void)
{
    return rota_activation_take(NULL) == -ENOENT;
}

START_TEST(descriptors_meant_for_another_process_are_left_alone)
{
    unsetenv("LISTEN_PID");
    ck_assert(finds_nothing());
    announce("1", NULL);
    assert_in_child(finds_nothing);
    announce("0", NULL);
    ck_assert(finds_nothing());
}
END_TEST

START_TEST(malformed_variables_are_refused)
{
    static const char *const counts[] = {"", "two", "1x", "-1", "99999999999999999999"};
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) {
        announce(counts[i], NULL);
        ck_assert_int_eq(rota_activation_take(NULL), -EINVAL);
    }
    announce("4097", NULL);
    ck_assert_int_eq(rota_activation_take(NULL), -E2BIG);
    announce("2", "only-one");
    ck_assert_int_eq(rota_activation_take(NULL), -EINVAL);
    setenv("LISTEN_PID", "me", 1);
    ck_assert_int_eq(rota_activation_take(NULL), -EINVAL);
}
END_TEST

void add_tests(void)
{
    add_plain_test(each_passed_descriptor_is_given_out_once);
    add_test(a_passed_listener_serves_a_connection_that_came_before_the_program);
    add_plain_test(descriptors_meant_for_another_process_are_left_alone);
    add_plain_test(malformed_variables_are_refused);
}
