/* A stream under test, with a record of its callbacks. */
#include "recorder.h"

#include <fcntl.h>
#include <stdlib.h>
#include <termios.h>

enum { IDLE_MS = 100, MOST_IDLE_TURNS = 50 };

struct record near;
int far = -1;

static void log_event(struct record *record, enum event event)
{
    if (record->count[ON_CLOSE])
        ck_abort_msg("callback %d ran after on_close", event);
    if (record->count[ON_END] && (event == ON_DATA || event == ON_END))
        ck_abort_msg("callback %d ran after on_end", event);
    record->count[event]++;
    if (record->react)
        record->react(record, event);
}

static void keep_offer(struct record *record, const char *data, size_t size)
{
    size_t kept = size < sizeof record->offer ? size : sizeof record->offer - 1;
    if (kept)
        memcpy(record->offer, data, kept);
    record->offer[kept] = '\0';
    record->offer_size = size;
}

static void record_open(rota_stream stream, void *arg)
{
    struct record *record = arg;
    record->stream = stream;
    log_event(record, ON_OPEN);
}

static size_t record_data(rota_stream stream, const char *data, size_t size, void *arg)
{
    struct record *record = arg;
    if (size == 0 || stream.id != record->stream.id)
        ck_abort_msg("an empty offer, or one for another stream");
    log_event(record, ON_DATA);
    keep_offer(record, data, size);
    size_t consumed = record->consume ? record->consume(record, data, size) : size;
    record->consumed += consumed;
    return consumed;
}

static void record_end(rota_stream stream, const char *rest, size_t size, void *record)
{
    (void)stream;
    log_event(record, ON_END);
    keep_offer(record, rest, size);
}

static void record_drain(rota_stream stream, void *record)
{
    (void)stream;
    log_event(record, ON_DRAIN);
}

static void record_close(rota_stream stream, int status, size_t unsent, void *arg)
{
    (void)stream;
    struct record *record = arg;
    record->status = status;
    record->unsent = unsent;
    log_event(record, ON_CLOSE);
}

void record_release(rota_loop *unused, int status, void *arg)
{
    (void)unused;
    struct record *record = arg;
    record->release_status = status;
    log_event(record, ON_RELEASE);
}

rota_stream_options recording(void)
{
    return (rota_stream_options){.on_open = record_open,
                                 .on_data = record_data,
                                 .on_end = record_end,
                                 .on_drain = record_drain,
                                 .on_close = record_close};
}

size_t consume_nothing(struct record *record, const char *data, size_t size)
{
    (void)record, (void)data, (void)size;
    return 0;
}

size_t consume_pattern(struct record *record, const char *data, size_t size)
{
    check_pattern(data, record->consumed, size);
    return size;
}

size_t consume_by_echoing(struct record *record, const char *data, size_t size)
{
    if (rota_stream_write(record->stream, data, size) < 0)
        ck_abort_msg("an echo was refused");
    return size;
}

static void finish_opening(void)
{
    shrink_buffers(far);
    RUN_UNTIL(near.count[ON_OPEN]);
    int fd = rota_stream_fd(near.stream);
    if (fd >= 0) /* on_open may have closed it */
        shrink_buffers(fd);
}

void accept_stream(int family, rota_stream_options options)
{
    rota_listener listener;
    ck_ok(rota_listen(loop, listening_address(family).text,
                      &(rota_listener_options){.stream = options}, &near, &listener));
    far = peer_connect(address_of(listener).text);
    finish_opening();
    ck_ok(rota_listener_close(listener));
}

void connect_stream(int family, rota_stream_options options)
{
    rota_address_text address;
    int listening = peer_listen(family, &address);
    ck_ok(rota_connect(loop, address.text, &options, &near, &near.stream));
    far = peer_accept(listening);
    close(listening);
    finish_opening();
}

void adopt_stream(int family, rota_stream_options options)
{
    int fds[2];
    connected_pair(family, fds);
    far = fds[1];
    ck_ok(rota_stream_adopt(loop, fds[0], &options, &near, &near.stream));
    finish_opening();
}

void open_stream(int kind, rota_stream_options options)
{
    void (*const ways[])(int, rota_stream_options) = {accept_stream, connect_stream, adopt_stream};
    ways[kind / FAMILY_COUNT](kind % FAMILY_COUNT, options);
}

void adopt_reader(int fd)
{
    rota_stream_options options = recording();
    ck_ok(rota_stream_adopt(loop, fd, &options, &near, &near.stream));
    ck_assert_int_eq(near.count[ON_OPEN], 0);
}

void adopt_writer(int fd)
{
    rota_stream_options options = recording();
    options.on_data = NULL;
    options.on_end = NULL;
    ck_ok(rota_stream_adopt(loop, fd, &options, &near, &near.stream));
}

int pipe_end(int which)
{
    int fds[2];
    ck_ok(pipe(fds));
    far = fds[!which];
    set_nonblocking(far);
    return fds[which];
}

int open_terminal(void)
{
    far = posix_openpt(O_RDWR | O_NOCTTY);
    if (far < 0)
        skip_test("this machine has no pseudo-terminals");
    ck_ok(grantpt(far));
    ck_ok(unlockpt(far));
    set_nonblocking(far);
    int fd = open(ptsname(far), O_RDWR | O_NOCTTY);
    struct termios modes;
    ck_ok(tcgetattr(fd, &modes));
    modes.c_lflag &= ~(tcflag_t)ECHO;
    modes.c_oflag &= ~(tcflag_t)OPOST;
    ck_ok(tcsetattr(fd, TCSANOW, &modes));
    return fd;
}

static int count_written(struct record *record, size_t size, int result)
{
    record->written += result < 0 ? 0 : size;
    return result;
}

int write_pattern(struct record *record, size_t size)
{
    char *data = new_pattern(record->written, size);
    int result = rota_stream_write(record->stream, data, size);
    memset(data, 0, size);
    free(data);
    return count_written(record, size, result);
}

struct loan {
    struct record *record;
    size_t size;
    char data[];
};

/* Wiping the bytes shows up a release that comes too soon. */
static void end_loan(rota_loop *owner, int status, void *arg)
{
    struct loan *loan = arg;
    memset(loan->data, 0, loan->size);
    record_release(owner, status, loan->record);
    free(loan);
}

int write_pattern_ref(struct record *record, size_t size)
{
    struct loan *loan = malloc(sizeof *loan + size);
    if (!loan)
        abort();
    loan->record = record;
    loan->size = size;
    fill_pattern(loan->data, record->written, size);
    int result = rota_stream_write_ref(record->stream, loan->data, size, end_loan, loan);
    if (result < 0)
        free(loan);
    return count_written(record, size, result);
}

int write_pattern_file(struct record *record, int file, size_t size)
{
    int result =
        rota_stream_write_file(record->stream, file, record->written, size, record_release, record);
    return count_written(record, size, result);
}

int write_text(struct record *record, const char *text)
{
    return rota_stream_write(record->stream, text, strlen(text));
}

size_t send_until_blocked(size_t offset)
{
    char chunk[16 * KIB];
    for (int refusals = 0; refusals < 5;) {
        fill_pattern(chunk, offset, sizeof chunk);
        size_t sent = peer_send_some(far, chunk, sizeof chunk);
        offset += sent;
        ck_assert_msg(offset < 16 * MIB, "the stream never stopped reading");
        refusals = sent ? 0 : refusals + 1;
        settle();
        if (!sent)
            sleep_ms(2);
    }
    return offset;
}

void settle(void)
{
    await_loopback();
    for (int i = 0; i < 8; i++)
        if (rota_loop_step(loop, rota_ms(0)) < 0)
            ck_abort_msg("the loop failed");
}

void expect_broken(struct record *record)
{
    RUN_UNTIL(record->count[ON_CLOSE]);
    ck_assert_msg(record->status == -ECONNRESET || record->status == -EPIPE, "closed with %s",
                  rota_strerror(record->status));
}

/* Turns are counted rather than CPU time, which a slow machine would inflate. */
void expect_idle(void)
{
    settle();
    rota_timer keeper;
    ck_ok(rota_timer_start(loop, rota_forever(), note_arg, (void *)"never", &keeper));
    int64_t end = monotonic_ns() + rota_ms(IDLE_MS).ns;
    int turns = 0;
    for (; monotonic_ns() < end; turns++)
        ck_assert_int_eq(rota_loop_step(loop, rota_ms(IDLE_MS / 4)), 1);
    ck_assert_int_lt(turns, MOST_IDLE_TURNS);
    ck_ok(rota_timer_cancel(keeper));
}
