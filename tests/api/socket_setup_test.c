/* What happens to a socket before it listens or connects: options, its local address, its file. */
#include "tests/support/core.h"
#include "tests/support/recorder.h"

#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

static int port_of(int fd)
{
    rota_address address = {.length = sizeof address.storage};
    ck_ok(getsockname(fd, (struct sockaddr *)&address.storage, &address.length));
    return rota_address_port(&address);
}

static int keep_alive(int fd, void *arg)
{
    ck_assert_ptr_eq(arg, &near);
    ck_assert_int_eq(port_of(fd), 0);
    return setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
}

static bool is_kept_alive(int fd)
{
    int on = 0;
    ck_ok(getsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, &(socklen_t){sizeof on}));
    return on;
}

static int set_unknown_option(int fd, void *arg)
{
    (void)arg;
    return setsockopt(fd, SOL_SOCKET, 12345, &(int){1}, sizeof(int));
}

static int refuse(int fd, void *arg)
{
    (void)fd, (void)arg;
    return -EDOM;
}

static rota_address_text by_name(rota_address_text numeric)
{
    rota_address_text named;
    snprintf(named.text, sizeof named.text, "localhost%s", strrchr(numeric.text, ':'));
    return named;
}

START_TEST(a_socket_is_configured_before_it_connects)
{
    rota_address_text address;
    int listening = peer_listen(OVER_IPV4, &address);
    address = _i ? by_name(address) : address;
    rota_stream_options options = recording();
    options.configure_socket = keep_alive;
    ck_ok(rota_connect(loop, address.text, &options, &near, &near.stream));
    RUN_UNTIL(near.count[ON_OPEN]);
    ck_assert(is_kept_alive(rota_stream_fd(near.stream)));

    static struct record failed;
    options.configure_socket = set_unknown_option;
    int error = rota_connect(loop, address.text, &options, &failed, NULL);
    RUN_UNTIL(error || failed.count[ON_CLOSE]);
    ck_assert_int_eq(error ? error : failed.status, -ENOPROTOOPT);
    close(listening);
}
END_TEST

START_TEST(and_before_it_is_bound)
{
    rota_listener_options options = {.configure_socket = keep_alive};
    rota_listener listener;
    ck_ok(rota_listen(loop, "127.0.0.1:0", &options, &near, &listener));
    ck_assert(is_kept_alive(rota_listener_fd(listener)));

    rota_group group;
    rota_address bound;
    ck_ok(rota_group_start(loop, &(rota_group_options){.loops = 2}, &near, &group));
    ck_ok(rota_group_listen(group, "127.0.0.1:0", &options, &bound));
    int sockets[2];
    int count = rota_group_share(group, rota_address_format(&bound).text, sockets, 2);
    ck_assert_int_gt(count, 0);
    ck_assert(is_kept_alive(sockets[0]) && is_kept_alive(sockets[count - 1]));

    options.configure_socket = refuse;
    ck_assert_int_eq(rota_listen(loop, "127.0.0.1:0", &options, NULL, NULL), -EDOM);
    ck_assert_int_eq(rota_group_listen(group, "127.0.0.1:0", &options, NULL), -EDOM);
}
END_TEST

static int free_port(void)
{
    rota_address_text address;
    int fd = peer_listen(OVER_IPV4, &address), port = port_of(fd);
    close(fd);
    return port;
}

START_TEST(a_connection_comes_from_the_address_that_it_is_given)
{
    const struct {
        int family;
        bool is_by_name;
        const char *given, *seen;
    } cases[] = {
        {OVER_IPV4, false, "127.0.0.2", "127.0.0.2:"},
        {OVER_IPV4, true, "127.0.0.2", "127.0.0.2:"},
        {OVER_IPV4, false, "127.0.0.2:0", "127.0.0.2:"},
        {OVER_IPV4, false, "127.0.0.1:PORT", "127.0.0.1:"},
        {OVER_IPV4, false, ":PORT", "127.0.0.1:"},
        {OVER_IPV6, false, "::1", "[::1]:"},
        {OVER_IPV6, false, "[::1]", "[::1]:"},
        {OVER_IPV6, true, "[::1]:PORT", "[::1]:"},
    };
    rota_address_text address;
    int listening = peer_listen(cases[_i].family, &address), port = 0;
    char given[64];
    snprintf(given, sizeof given, "%s", cases[_i].given);
    if (strstr(given, "PORT"))
        snprintf(strstr(given, "PORT"), 6, "%hu", (unsigned short)(port = free_port()));
    rota_stream_options options = recording();
    options.local_address = given;
    int error = rota_connect(loop, cases[_i].is_by_name ? by_name(address).text : address.text,
                             &options, &near, &near.stream);
    memset(given, 0, sizeof given);
    RUN_UNTIL(error || near.count[ON_OPEN] || near.count[ON_CLOSE]);
    if (error == -EADDRNOTAVAIL || near.status == -EADDRNOTAVAIL)
        skip_test("this system's loopback has only one address");
    rota_address local;
    ck_ok(rota_stream_local_address(near.stream, &local));
    ck_assert_mem_eq(rota_address_format(&local).text, cases[_i].seen, strlen(cases[_i].seen));
    ck_assert(port == 0 || rota_address_port(&local) == port);
    ck_ok(rota_stream_get_options(near.stream, &options));
    ck_assert_ptr_null(options.local_address);
    close(listening);
}
END_TEST

START_TEST(a_local_address_that_cannot_be_used_is_an_error)
{
    const struct {
        const char *given;
        int error;
    } cases[] = {{"nonsense", -ROTA_EADDRESS},
                 {"127.0.0.1:99999", -ROTA_EADDRESS},
                 {"::1", -EAFNOSUPPORT},
                 {"/a/path", -EAFNOSUPPORT},
                 {"192.0.2.1", -EADDRNOTAVAIL}};
    rota_stream_options options = {.local_address = cases[_i].given};
    ck_assert_int_eq(rota_connect(loop, refusing_address(OVER_IPV4).text, &options, NULL, NULL),
                     cases[_i].error);
}
END_TEST

START_TEST(a_name_with_two_families_gives_the_error_of_the_local_one)
{
    rota_stream_options options = recording();
    options.local_address = _i ? "192.0.2.1" : "2001:db8::1";
    listening_address(OVER_IPV6);
    ck_ok(rota_connect(loop, "localhost:9", &options, &near, &near.stream));
    EXPECT_CLOSE(near, -EADDRNOTAVAIL);
}
END_TEST

/* The kernel does the same by chance, when it chooses the local port. */
START_TEST(a_socket_that_would_connect_to_itself_is_refused)
{
    char address[32];
    snprintf(address, sizeof address, "127.0.0.1:%d", free_port());
    rota_stream_options options = recording();
    options.local_address = address;
    ck_ok(rota_connect(loop, address, &options, &near, NULL));
    RUN_UNTIL(near.count[ON_OPEN] || near.count[ON_CLOSE]);
    ck_assert_int_lt(near.status, 0);
#ifdef __linux__
    ck_assert_int_eq(near.status, -ECONNREFUSED);
#endif
    settle();
    ck_ok(rota_listen(loop, address, NULL, NULL, NULL));
}
END_TEST

static const char *path_of(const rota_address_text *address)
{
    return strchr(address->text, '/');
}

START_TEST(a_socket_file_has_the_mode_that_it_is_given_whatever_the_umask)
{
    const mode_t modes[] = {0600, 0666};
    rota_address_text address = listening_address(OVER_UNIX);
    umask(_i ? 077 : 0);
    rota_listener_options options = {.file_mode = modes[_i]};
    ck_ok(rota_listen(loop, address.text, &options, NULL, NULL));
    struct stat status;
    ck_ok(stat(path_of(&address), &status));
    ck_assert_uint_eq(status.st_mode & 07777, modes[_i]);

    ck_assert_int_eq(rota_listen(loop, "127.0.0.1:0", &options, NULL, NULL), -EINVAL);
    ck_assert_int_eq(rota_listen(loop, "unix:@abstract", &options, NULL, NULL), -EINVAL);
    options.file_mode = 660; /* meant as octal */
    ck_assert_int_eq(rota_listen(loop, listening_address(OVER_UNIX).text, &options, NULL, NULL),
                     -EINVAL);
}
END_TEST

START_TEST(a_file_at_a_relative_path_is_removed_after_a_change_of_directory)
{
    char directory[] = "/tmp/rota-socket-XXXXXX";
    ck_assert_ptr_nonnull(mkdtemp(directory));
    ck_ok(chdir(directory));
    rota_listener listener;
    ck_ok(rota_listen(loop, "./socket", NULL, NULL, &listener));
    ck_ok(chdir("/"));
    ck_ok(rota_listener_close(listener));
    ck_ok(rmdir(directory));
}
END_TEST

START_TEST(a_live_server_does_not_see_another_try_its_path)
{
    rota_address_text address;
    int listening = peer_listen(OVER_UNIX, &address);
    ck_assert_int_eq(rota_listen(loop, address.text, NULL, NULL, NULL), -EADDRINUSE);
    ck_assert(!peer_can_read(listening));
    close(listening);
    ck_ok(rota_listen(loop, address.text, NULL, NULL, NULL));
}
END_TEST

void add_tests(void)
{
    add_loop_test(a_socket_is_configured_before_it_connects, 2);
    add_test(and_before_it_is_bound);
    add_loop_test(a_connection_comes_from_the_address_that_it_is_given, 8);
    add_loop_test(a_name_with_two_families_gives_the_error_of_the_local_one, 2);
    add_loop_test(a_local_address_that_cannot_be_used_is_an_error, 5);
    add_test(a_socket_that_would_connect_to_itself_is_refused);
    add_loop_test(a_socket_file_has_the_mode_that_it_is_given_whatever_the_umask, 2);
    add_test(a_file_at_a_relative_path_is_removed_after_a_change_of_directory);
    add_test(a_live_server_does_not_see_another_try_its_path);
}
