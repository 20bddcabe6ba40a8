/* The far end of a connection. */
#include "sockets.h"

#include "core.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#ifdef __linux__
#include <linux/tcp.h>
#else
#include <netinet/tcp.h>
#endif

enum { CHUNK_SIZE = 64 * 1024, SMALL_BUFFER_SIZE = 32 * 1024 };

static char directory[] = "/tmp/rota-test-XXXXXX";
static int paths_made;

static rota_address_text numbered_path(int number)
{
    rota_address_text path;
    snprintf(path.text, sizeof path.text, "%s/%d", directory, number);
    return path;
}

static void remove_paths(void)
{
    for (int i = 0; i < paths_made; i++)
        unlink(numbered_path(i).text);
    rmdir(directory);
}

static rota_address_text new_path(void)
{
    if (paths_made == 0) {
        REQUIRE(mkdtemp(directory));
        atexit(remove_paths);
    }
    return numbered_path(paths_made++);
}

static bool has_ipv6(void)
{
    struct sockaddr_in6 address = {.sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    int fd = socket(AF_INET6, SOCK_STREAM, 0);
    if (fd < 0)
        return false;
    bool bound = bind(fd, (struct sockaddr *)&address, sizeof address) == 0;
    close(fd);
    return bound;
}

rota_address_text listening_address(int family)
{
    if (family == OVER_IPV4)
        return (rota_address_text){"127.0.0.1:0"};
    if (family == OVER_UNIX)
        return new_path();
    if (!has_ipv6())
        skip_test("this machine has no IPv6 loopback");
    return (rota_address_text){"[::1]:0"};
}

rota_address_text refusing_address(int family)
{
    rota_address_text address;
    close(peer_listen(family, &address));
    return address;
}

void set_nonblocking(int fd)
{
    REQUIRE(fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK) == 0);
}

/* TCP_NODELAY fails harmlessly on a Unix socket. */
static int prepare_connection(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    set_nonblocking(fd);
    return fd;
}

static int socket_for(const char *text, rota_address *address)
{
    REQUIRE(rota_address_parse(text, address) == 0);
    int fd = socket(address->storage.ss_family, SOCK_STREAM, 0);
    REQUIRE(fd >= 0);
    return fd;
}

static bool is_ready(int fd, short events, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = fd, .events = events}, 1, timeout_ms) > 0;
}

/* The loop is stepped without waiting, since it would not wake for `fd`. */
static void wait_for(int fd, short events)
{
    for (int idle_turns = 0; !is_ready(fd, events, idle_turns > 16); idle_turns++)
        REQUIRE(!loop || rota_loop_step(loop, rota_ms(0)) >= 0);
}

int peer_listen(int family, rota_address_text *address)
{
    rota_address bound;
    int fd = socket_for(listening_address(family).text, &bound);
    REQUIRE(bind(fd, (struct sockaddr *)&bound.storage, bound.length) == 0);
    REQUIRE(listen(fd, SOMAXCONN) == 0);
    bound.length = sizeof bound.storage;
    REQUIRE(getsockname(fd, (struct sockaddr *)&bound.storage, &bound.length) == 0);
    *address = rota_address_format(&bound);
    set_nonblocking(fd);
    return fd;
}

int peer_accept(int listening)
{
    wait_for(listening, POLLIN);
    int fd = accept(listening, NULL, NULL);
    REQUIRE(fd >= 0);
    return prepare_connection(fd);
}

int peer_connect(const char *address)
{
    rota_address target;
    int fd = socket_for(address, &target);
    REQUIRE(connect(fd, (struct sockaddr *)&target.storage, target.length) == 0);
    await_loopback();
    return prepare_connection(fd);
}

/* The socket drops each packet that has fewer hops left. */
static bool demand_hops(int fd, int count)
{
    struct sockaddr_storage own = {0};
    REQUIRE(getsockname(fd, (struct sockaddr *)&own, &(socklen_t){sizeof own}) == 0);
#ifdef IP_MINTTL
    if (own.ss_family == AF_INET)
        return setsockopt(fd, IPPROTO_IP, IP_MINTTL, &count, sizeof count) == 0;
#endif
#ifdef IPV6_MINHOPCOUNT
    if (own.ss_family == AF_INET6)
        return setsockopt(fd, IPPROTO_IPV6, IPV6_MINHOPCOUNT, &count, sizeof count) == 0;
#endif
    (void)count;
    return false;
}

bool start_stalling(int fd)
{
    if (!demand_hops(fd, UINT8_MAX))
        return false;
    REQUIRE(listen(fd, SOMAXCONN) == 0);
    return true;
}

void stop_stalling(int fd)
{
    REQUIRE(demand_hops(fd, 0));
}

bool is_refused(const char *address)
{
    rota_address target;
    ck_ok(rota_address_parse(address, &target));
    int fd = socket(target.storage.ss_family, SOCK_STREAM, 0);
    bool refused = connect(fd, (struct sockaddr *)&target.storage, target.length) < 0;
    close(fd);
    return refused;
}

void connected_pair(int family, int fds[2])
{
    if (family == OVER_UNIX) {
        REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, fds) == 0);
        set_nonblocking(fds[0]);
        set_nonblocking(fds[1]);
        return;
    }
    rota_address_text address;
    int listening = peer_listen(family, &address);
    fds[1] = peer_connect(address.text);
    while (!is_ready(listening, POLLIN, -1))
        continue;
    fds[0] = peer_accept(listening);
    close(listening);
}

void shrink_buffers(int fd)
{
    /* With room for fewer than three of loopback's segments, TCP stalls on its timers. */
    bool is_tcp =
        getsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){0}, &(socklen_t){sizeof(int)}) == 0;
    int size = is_tcp ? 3 * SMALL_BUFFER_SIZE : SMALL_BUFFER_SIZE;
    REQUIRE(setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &size, sizeof size) == 0);
    REQUIRE(setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &size, sizeof size) == 0);
}

size_t peer_send_some(int fd, const void *data, size_t size)
{
    ssize_t sent = send(fd, data, size, MSG_NOSIGNAL);
    if (sent < 0 && errno == ENOTSOCK)
        sent = write(fd, data, size);
    REQUIRE(sent >= 0 || errno == EAGAIN || errno == EINTR);
    await_loopback();
    return sent < 0 ? 0 : (size_t)sent;
}

void peer_send(int fd, const void *data, size_t size)
{
    for (size_t sent = 0;
         (sent += peer_send_some(fd, (const char *)data + sent, size - sent)) < size;)
        wait_for(fd, POLLOUT);
}

void peer_send_text(int fd, const char *text)
{
    peer_send(fd, text, strlen(text));
}

ssize_t peer_receive_some(int fd, void *buffer, size_t size)
{
    for (;;) {
        ssize_t received = read(fd, buffer, size);
        if (received >= 0)
            return received;
        if (errno != EAGAIN && errno != EINTR)
            return -errno;
        wait_for(fd, POLLIN);
    }
}

void peer_receive(int fd, void *buffer, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t received = peer_receive_some(fd, (char *)buffer + done, size - done);
        if (received <= 0)
            ck_abort_msg("input ended %zu bytes short: %s", size - done,
                         received ? rota_strerror((int)received) : "end of file");
        done += (size_t)received;
    }
}

void peer_expect(int fd, const char *text)
{
    char received[4096] = "";
    REQUIRE(strlen(text) < sizeof received);
    peer_receive(fd, received, strlen(text));
    ck_assert_str_eq(received, text);
}

void peer_expect_end(int fd)
{
    char byte;
    ck_assert_int_eq(peer_receive_some(fd, &byte, 1), 0);
}

int peer_drain(int fd, size_t *discarded)
{
    char chunk[CHUNK_SIZE];
    size_t total = 0;
    ssize_t received;
    while ((received = peer_receive_some(fd, chunk, sizeof chunk)) > 0)
        total += (size_t)received;
    if (discarded)
        *discarded = total;
    return (int)received;
}

bool peer_can_read(int fd)
{
    return is_ready(fd, POLLIN, 0);
}

int64_t tcp_figure(int fd, enum tcp_figure figure)
{
#ifdef __linux__
    static const size_t offsets[] = {
        [TCP_SILENCE_MS] = offsetof(struct tcp_info, tcpi_last_data_recv),
        [TCP_SEGMENTS_RECEIVED] = offsetof(struct tcp_info, tcpi_data_segs_in),
    };
    char info[sizeof(struct tcp_info)];
    socklen_t size = sizeof info;
    ck_ok(getsockopt(fd, IPPROTO_TCP, TCP_INFO, info, &size));
    uint32_t value;
    if (size >= offsets[figure] + sizeof value) {
        memcpy(&value, info + offsets[figure], sizeof value);
        return value;
    }
#endif
    (void)fd, (void)figure;
    skip_test("this kernel does not keep that figure for a connection");
}

void peer_reset(int fd)
{
    struct linger at_once = {.l_onoff = 1, .l_linger = 0};
    REQUIRE(setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once) == 0);
    close(fd);
}

static unsigned char pattern_at(uint64_t offset)
{
    return (unsigned char)(((offset + 1) * 0x9e3779b97f4a7c15U >> 56) ^ (offset >> 11));
}

void fill_pattern(void *buffer, uint64_t offset, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((unsigned char *)buffer)[i] = pattern_at(offset + i);
}

void check_pattern(const void *data, uint64_t offset, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (((const unsigned char *)data)[i] != pattern_at(offset + i))
            ck_abort_msg("wrong byte at offset %ju", (uintmax_t)(offset + i));
}

char *new_pattern(uint64_t offset, size_t size)
{
    char *data = malloc(size + 1);
    REQUIRE(data);
    fill_pattern(data, offset, size);
    return data;
}

int pattern_file(size_t size)
{
    rota_address_text path = new_path();
    int fd = open(path.text, O_RDWR | O_CREAT | O_EXCL, 0600);
    REQUIRE(fd >= 0);
    unlink(path.text);
    char *data = new_pattern(0, size);
    REQUIRE(pwrite(fd, data, size, 0) == (ssize_t)size);
    free(data);
    return fd;
}

void peer_send_pattern(int fd, uint64_t offset, size_t size)
{
    char *data = new_pattern(offset, size);
    peer_send(fd, data, size);
    free(data);
}

void peer_expect_pattern(int fd, uint64_t offset, size_t size)
{
    char *data = calloc(1, size + 1);
    REQUIRE(data);
    peer_receive(fd, data, size);
    check_pattern(data, offset, size);
    free(data);
}
