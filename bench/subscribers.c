/* subscribers PORT SUBSCRIBERS CHANNELS PUBLISHERS DEPTH BYTES MILLISECONDS: a load on a server of
 * Redis's publish-and-subscribe commands at 127.0.0.1, for bench/services.
 *
 * The subscribers are spread evenly over the channels. In each round, every publisher sends DEPTH
 * messages of BYTES at once, to one channel after another. The next round begins when they have all
 * been answered and delivered, so no subscriber falls behind. Prints the deliveries, and their
 * rate.
 */
#include "bench/common/text.h"

#include <errno.h>
#include <rota.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PORT, SUBSCRIBERS, CHANNELS, PUBLISHERS, DEPTH, BYTES, MILLISECONDS, SETTINGS };

static uint64_t settings[SETTINGS];
static rota_stream *publishers;
static char *commands; /* a PUBLISH for each channel, and DEPTH more so that a run need not wrap */
static size_t command_size;
static uint64_t awaited_bytes;
static rota_resolver all_received;

static _Noreturn void fail(const char *what, int error)
{
    fprintf(stderr, "subscribers: %s: %s\n", what, rota_strerror(error));
    exit(1);
}

static size_t count_bytes(rota_stream stream, const char *data, size_t size, void *arg)
{
    (void)stream, (void)data, (void)arg;
    if (size > awaited_bytes)
        fail("the server sent too much", -EPROTO);
    if ((awaited_bytes -= size) == 0)
        rota_promise_resolve(all_received, rota_result(0));
    return size;
}

static void on_close(rota_stream stream, int status, size_t unsent, void *arg)
{
    (void)stream, (void)unsent, (void)arg;
    if (status != -ECANCELED)
        fail("a connection ended", status ? status : -ROTA_EEOF);
}

static rota_stream open_client(rota_loop *loop)
{
    rota_stream_options options = {.on_data = count_bytes, .on_close = on_close};
    struct line address = line_of("127.0.0.1:%u", (unsigned)settings[PORT]);
    rota_stream stream;
    int error = rota_connect(loop, address.text, &options, NULL, &stream);
    if (error)
        fail("connect", error);
    rota_stream_unref(stream);
    return stream;
}

static void receive(rota_loop *loop, uint64_t bytes)
{
    awaited_bytes = bytes;
    rota_promise received = rota_promise_new(loop, &all_received);
    int64_t result = rota_await(rota_timeout(received, rota_seconds(10)), NULL);
    if (result < 0)
        fail("the server sent too little", (int)result);
}

static void make_commands(void)
{
    size_t count = (size_t)(settings[CHANNELS] + settings[DEPTH]), size = (size_t)settings[BYTES];
    for (size_t i = 0; i < count; i++) {
        char head[64];
        int length = snprintf(head, sizeof head, "*3\r\n$7\r\nPUBLISH\r\n$6\r\n%06u\r\n$%zu\r\n",
                              (unsigned)(i % settings[CHANNELS]), size);
        command_size = (size_t)length + size + 2;
        if (!commands && !(commands = malloc(count * command_size + 1)))
            fail("messages", -ENOMEM);
        sprintf(commands + i * command_size, "%s%*s\r\n", head, (int)size, "");
    }
}

/* Returns the deliveries. A message is as long as the command that published it. */
static uint64_t run_round(rota_loop *loop)
{
    static size_t channel;
    for (size_t i = 0; i < settings[PUBLISHERS]; i++) {
        rota_stream_write(publishers[i], commands + channel * command_size,
                          (size_t)settings[DEPTH] * command_size);
        channel = (size_t)((channel + settings[DEPTH]) % settings[CHANNELS]);
    }
    uint64_t messages = settings[PUBLISHERS] * settings[DEPTH];
    uint64_t audience = settings[SUBSCRIBERS] / settings[CHANNELS];
    size_t answer_size = (size_t)snprintf(NULL, 0, ":%u\r\n", (unsigned)audience);
    receive(loop, messages * (answer_size + audience * command_size));
    return messages * audience;
}

static int run(rota_loop *loop, void *arg)
{
    (void)arg;
    static const char confirmation[] = "*3\r\n$9\r\nsubscribe\r\n$6\r\n000000\r\n:1\r\n";
    for (size_t i = 0; i < settings[SUBSCRIBERS]; i++)
        rota_stream_printf(open_client(loop), "*2\r\n$9\r\nSUBSCRIBE\r\n$6\r\n%06u\r\n",
                           (unsigned)(i % settings[CHANNELS]));
    receive(loop, settings[SUBSCRIBERS] * strlen(confirmation));
    for (size_t i = 0; i < settings[PUBLISHERS]; i++)
        publishers[i] = open_client(loop);

    uint64_t deliveries = 0;
    int64_t began = rota_now(loop).ns, elapsed;
    do {
        deliveries += run_round(loop);
        elapsed = rota_now(loop).ns - began;
    } while (elapsed < rota_ms((int64_t)settings[MILLISECONDS]).ns);
    printf("%.0f %.0f\n", (double)deliveries, (double)deliveries * 1e9 / (double)elapsed);
    return 0;
}

int main(int argc, char **argv)
{
    bool is_valid = argc == SETTINGS + 1;
    for (int i = 0; is_valid && i < SETTINGS; i++)
        is_valid = quantity_parse(argv[i + 1], strlen(argv[i + 1]), UNIT_COUNT, &settings[i]) &&
                   settings[i] > 0 && settings[i] <= 1000000;
    if (!is_valid || settings[SUBSCRIBERS] % settings[CHANNELS] != 0) {
        fprintf(stderr, "usage: subscribers PORT SUBSCRIBERS CHANNELS PUBLISHERS DEPTH BYTES "
                        "MILLISECONDS\nCHANNELS must divide SUBSCRIBERS.\n");
        return 2;
    }
    make_commands();
    if (!(publishers = calloc((size_t)settings[PUBLISHERS], sizeof *publishers)))
        fail("publishers", -ENOMEM);
    int error = rota_main(NULL, run, NULL);
    if (error)
        fail("loop", error);
    return 0;
}
