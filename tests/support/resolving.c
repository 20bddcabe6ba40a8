#include "resolving.h"

#include "kernel.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <nss.h>
#endif

enum { MOST_ADDRESSES = 8, MOST_CHILDREN = 64, CHILD_LIFE_S = 25 };

static int port;
static struct meaning *glibc_meanings; /* shared with the children */
static pid_t children[MOST_CHILDREN];
static size_t child_count;

static int compare_texts(const void *a, const void *b)
{
    return strcmp(a, b);
}

static void describe(struct meaning *meaning, int status, const rota_address *addresses,
                     size_t count)
{
    char texts[MOST_ADDRESSES][INET6_ADDRSTRLEN] = {""};
    count = count < MOST_ADDRESSES ? count : MOST_ADDRESSES;
    for (size_t i = 0; i < count; i++)
        getnameinfo((const struct sockaddr *)&addresses[i].storage, addresses[i].length, texts[i],
                    sizeof texts[i], NULL, 0, NI_NUMERICHOST);
    *meaning = (struct meaning){true, status};
    snprintf(meaning->first, sizeof meaning->first, "%s", texts[0]);
    qsort(texts, count, sizeof *texts, compare_texts);
    for (size_t i = 0, used = 0; i < count; i++, used = strlen(meaning->text))
        snprintf(meaning->text + used, sizeof meaning->text - used, "%s%.45s", i ? " " : "",
                 texts[i]);
    if (status)
        snprintf(meaning->text, sizeof meaning->text, "%s",
                 status == -ROTA_ENOHOST ? "no host"
                 : status == -ROTA_EDNS  ? "no answer"
                                         : rota_strerror(status));
}

/* rota. */

static size_t discard(rota_stream stream, const char *data, size_t size, void *arg)
{
    (void)stream, (void)data, (void)arg;
    return size;
}

void accept_connections(void)
{
    rota_listener listener;
    rota_address address;
    rota_listener_options options = {.stream.on_data = discard};
    ck_ok(
        rota_listen(loop, network_is_isolated() ? ":0" : "127.0.0.1:0", &options, NULL, &listener));
    ck_ok(rota_listener_address(listener, &address));
    port = rota_address_port(&address);
}

static void on_found(rota_loop *unused, int status, const rota_address *addresses, size_t count,
                     void *meaning)
{
    (void)unused;
    describe(meaning, status, addresses, count);
}

static void on_open(rota_stream stream, void *meaning)
{
    rota_address peer;
    ck_ok(rota_stream_peer_address(stream, &peer));
    describe(meaning, 0, &peer, 1);
    ((struct meaning *)meaning)->is_known = false; /* until it is no longer borrowed */
    ck_ok(rota_stream_abort(stream));
}

static void on_close(rota_stream stream, int status, size_t unsent, void *arg)
{
    (void)stream, (void)unsent;
    struct meaning *meaning = arg;
    if (!meaning->text[0])
        describe(meaning, status, NULL, 0);
    meaning->is_known = true;
}

void ask_rota(const char *name, int family, struct meaning *meaning)
{
    char target[320];
    snprintf(target, sizeof target, "%s:%d", name, port);
    rota_stream_options options = {on_open, .on_close = on_close};
    *meaning = (struct meaning){0};
    int error = family == BY_CONNECTING
                    ? rota_connect(loop, target, &options, meaning, NULL)
                    : rota_lookup_start(loop, name, family, on_found, meaning, NULL);
    if (error)
        describe(meaning, error, NULL, 0);
}

const char *rota_says(const char *name, int family)
{
    static struct meaning meaning;
    ask_rota(name, family, &meaning);
    RUN_UNTIL(meaning.is_known);
    return meaning.text;
}

/* glibc. */

static void call_getaddrinfo(const char *name, int family, struct meaning *meaning)
{
    struct addrinfo hints = {.ai_family = family == BY_CONNECTING ? AF_UNSPEC : family,
                             .ai_socktype = SOCK_STREAM};
    struct addrinfo *list = NULL;
    int result = getaddrinfo(name, NULL, &hints, &list);
    rota_address addresses[MOST_ADDRESSES];
    size_t count = 0;
    for (const struct addrinfo *node = list; node && count < MOST_ADDRESSES; node = node->ai_next) {
        memcpy(&addresses[count].storage, node->ai_addr, node->ai_addrlen);
        addresses[count++].length = node->ai_addrlen;
    }
    bool failed = result == EAI_AGAIN || result == EAI_FAIL || result == EAI_SYSTEM;
    describe(meaning, !result ? 0 : failed ? -ROTA_EDNS : -ROTA_ENOHOST, addresses, count);
}

/* A child reads the configuration afresh, and can block while this process runs the mock. */
const struct meaning *ask_glibc(const char *name, int family)
{
    if (!glibc_meanings) {
#ifdef __GLIBC__
        /* This also keeps glibc from asking the machine's nscd. */
        ck_ok(__nss_configure_lookup("hosts", "files dns"));
#else
        skip_test("the C library is not glibc");
#endif
        glibc_meanings = mmap(NULL, MOST_CHILDREN * sizeof *glibc_meanings, PROT_READ | PROT_WRITE,
                              MAP_SHARED | MAP_ANON, -1, 0);
    }
    ck_assert(network_is_isolated() && glibc_meanings != MAP_FAILED && child_count < MOST_CHILDREN);
    struct meaning *meaning = &glibc_meanings[child_count];
    pid_t child = children[child_count++] = fork();
    if (child == 0) {
        alarm(CHILD_LIFE_S);
        call_getaddrinfo(name, family, meaning);
        _exit(0);
    }
    ck_assert_int_gt(child, 0);
    return meaning;
}

void await_glibc(void)
{
    /* The mock alone would not keep the loop running. */
    rota_timer timer;
    ck_ok(rota_timer_start(loop, rota_seconds(CHILD_LIFE_S), note_arg, (void *)"late", &timer));
    for (size_t i = 0; i < child_count; i++) {
        int status = 0;
        while (waitpid(children[i], &status, WNOHANG) == 0)
            ck_assert_int_ge(rota_loop_step(loop, rota_ms(1)), 0);
        ck_ok(status);
    }
    child_count = 0;
    ck_ok(rota_timer_cancel(timer));
}

const char *glibc_says(const char *name, int family)
{
    const struct meaning *meaning = ask_glibc(name, family);
    await_glibc();
    return meaning->text;
}
