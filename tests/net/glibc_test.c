/* rota against getaddrinfo(3), on random zones and configurations. A failure prints its seed;
 * ROTA_TEST_SEED=n ROTA_TEST_RUNS=m repeats or extends a run.
 *
 * Both ask the mock at once. glibc is given each name with a capital letter, which tells its
 * questions from rota's. */
#include "tests/support/files.h"
#include "tests/support/names.h"
#include "tests/support/private_etc.h"
#include "tests/support/resolving.h"

#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

enum { NAMES = 24, DOMAINS = 4, HOSTS_PER_NAME = DOMAINS + 1, TEXT_SIZE = 512, DEFAULT_RUNS = 20 };
enum { ROTA, GLIBC };

#define PICK(array) ((array)[below(sizeof(array) / sizeof *(array))])

/* The last is the root. */
static const char *const suffixes[HOSTS_PER_NAME] = {".a.test", ".b.test", ".c.b.test", ".d", ""};

struct trial {
    char name[32];
    int family;
    struct meaning ours;
    const struct meaning *theirs;
    char asked[2][TEXT_SIZE]; /* by each, without repeats */
    bool met_failure;         /* rota did */
    struct {
        char name[48];
        char addresses[2][48];
    } texts[HOSTS_PER_NAME];
};

static uint64_t random_state;
static struct trial trials[NAMES];
static struct host zone[NAMES * HOSTS_PER_NAME + 1];
static struct host broken_zone[2];
static char conf[TEXT_SIZE];

static unsigned below(size_t limit)
{
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)((random_state >> 33) % limit);
}

__attribute__((format(printf, 2, 3))) static void append(char *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + strlen(text), TEXT_SIZE - strlen(text), format, arguments);
    va_end(arguments);
}

static bool is_failure(const struct reply *reply)
{
    return reply->delay_ms == NEVER_ANSWERS || (reply->code && reply->code != NO_SUCH_NAME);
}

/* Making a run. */

static struct reply random_reply(const char *addresses, bool may_be_silent)
{
    static const int codes[] = {SERVER_FAILURE, SERVER_FAILURE, REFUSED, NOT_IMPLEMENTED};
    int delay_ms = below(4) ? 0 : 1 + (int)below(15);
    if (may_be_silent && below(2))
        return (struct reply)SILENT;
    switch (below(8)) {
    case 0:
    case 1:
        return (struct reply){addresses, delay_ms, .is_alias = !below(3), .truncated = !below(4)};
    case 2:
    case 3:
        return (struct reply){.delay_ms = delay_ms, .code = PICK(codes)};
    case 4:
        return (struct reply){.delay_ms = delay_ms, .is_alias = !below(3)};
    default:
        return (struct reply){.delay_ms = delay_ms};
    }
}

static void make_host(struct host *host, const char *ipv4, const char *ipv6, bool may_be_silent)
{
    static const int codes[] = {NO_SUCH_NAME,   NO_SUCH_NAME, NO_SUCH_NAME,
                                NO_SUCH_NAME,   NO_SUCH_NAME, SERVER_FAILURE,
                                SERVER_FAILURE, REFUSED,      FORMAT_ERROR};
    if (!may_be_silent && below(2)) {
        int code = PICK(codes);
        host->ipv4 = host->ipv6 =
            (struct reply){.code = code, .is_alias = code == NO_SUCH_NAME && !below(5)};
        return;
    }
    host->ipv4 = random_reply(ipv4, may_be_silent);
    host->ipv6 = random_reply(ipv6, may_be_silent);
    /* Of two different failures glibc heeds the first to arrive, and rota heeds IPv4's. */
    if (host->ipv4.code && host->ipv6.code)
        host->ipv4.delay_ms = 0;
}

/* After a timeout glibc asks about IPv6 only once IPv4 has been answered, and so misses records
 * that rota finds. */
static void tie_families(struct host *host)
{
    if (host->ipv4.code)
        host->ipv6 = host->ipv4;
    else if (host->ipv4.delay_ms == NEVER_ANSWERS)
        host->ipv6 = (struct reply){.delay_ms = host->ipv6.delay_ms, .code = host->ipv6.code};
}

/* Every address is loopback, and tells its name, its domain and its family. Each silence costs
 * glibc seconds, so a name has one at most. */
static void make_trial(size_t index, bool with_silence)
{
    static const char *const endings[] = {"", "", "", ".x", ".x", ".x.y"};
    static const int families[] = {AF_UNSPEC, BY_CONNECTING, BY_CONNECTING, AF_INET, AF_INET6};
    struct trial *trial = &trials[index];
    *trial = (struct trial){.family = PICK(families)};
    char stem[24];
    snprintf(stem, sizeof stem, "n%zu%s", index, PICK(endings));
    snprintf(trial->name, sizeof trial->name, "%s%s", stem, below(10) ? "" : ".");
    size_t silent = with_silence ? below(2) * DOMAINS : HOSTS_PER_NAME;
    for (size_t i = 0; i < HOSTS_PER_NAME; i++) {
        char(*addresses)[48] = trial->texts[i].addresses;
        snprintf(trial->texts[i].name, sizeof trial->texts[i].name, "%s%s", stem, suffixes[i]);
        snprintf(addresses[0], sizeof *addresses, "127.4.%zu.%zu 127.5.%zu.%zu", index, i, index,
                 i);
        snprintf(addresses[1], sizeof *addresses, "::ffff:127.6.%zu.%zu", index, i);
        struct host *host = &zone[index * HOSTS_PER_NAME + i];
        host->name = trial->texts[i].name;
        make_host(host, addresses[0], addresses[1], i == silent);
        if (with_silence)
            tie_families(host);
    }
}

static void make_conf(bool with_silence)
{
    static const char *const options[] = {"", "", "", " edns0 trust-ad", " no-tld-query"};
    static const int codes[] = {SERVER_FAILURE, REFUSED};
    conf[0] = '\0';
    /* Before the real server may come one whose port is closed, and one that always fails. */
    broken_zone[0] = (struct host){"*", {.code = PICK(codes)}};
    broken_zone[0].ipv6 = broken_zone[0].ipv4;
    if (!below(4))
        append(conf, "nameserver 127.0.0.55\n");
    if (!with_silence && !below(4))
        append(conf, "nameserver 127.0.0.54\n");
    append(conf, "nameserver 127.0.0.53\nsearch");
    size_t first = with_silence ? 0 : below(DOMAINS);
    for (size_t i = 0, count = with_silence ? DOMAINS : below(DOMAINS + 1); i < count; i++)
        append(conf, "%s %s", below(12) ? "" : " .", suffixes[(first + i) % DOMAINS] + 1);
    append(conf, "\noptions ndots:%u", below(4));
    append(conf, " attempts:%u", with_silence ? 1 : 1 + below(2));
    append(conf, " timeout:%d%s\n", with_silence ? 1 : 10, PICK(options));
    put_text("/etc/resolv.conf", conf);
}

/* Judging it. */

static void note_question(const char *name, const struct reply *reply)
{
    struct trial *trial = &trials[strtoul(name + 1, NULL, 10) % NAMES];
    int asker = name[0] == 'N' ? GLIBC : ROTA;
    char word[64];
    snprintf(word, sizeof word, "<n%s>", name + 1);
    if (!strstr(trial->asked[asker], word))
        append(trial->asked[asker], "%s", word);
    bool is_final = reply != &broken_zone->ipv4 && reply != &broken_zone->ipv6;
    trial->met_failure |= asker == ROTA && is_final && is_failure(reply);
}

static bool has_address(const char *list, const char *address)
{
    size_t length = strlen(address);
    for (const char *at = list; (at = strstr(at, address)) != NULL; at++) {
        if (at[length] == ' ' || !at[length])
            return true;
    }
    return false;
}

static bool agrees(const struct trial *trial)
{
    const struct meaning *theirs = trial->theirs;
    if (strcmp(trial->asked[ROTA], trial->asked[GLIBC]) != 0)
        return false;
    /* glibc can call a host missing although a server failed to say so. rota never does. */
    if (theirs->status)
        return trial->ours.status == (trial->met_failure ? -ROTA_EDNS : theirs->status);
    return trial->family == BY_CONNECTING ? has_address(theirs->text, trial->ours.text)
                                          : strcmp(theirs->text, trial->ours.text) == 0;
}

static void print_hosts(size_t index)
{
    for (size_t i = 0; i < 2 * (size_t)HOSTS_PER_NAME; i++) {
        const struct host *host = &zone[index * HOSTS_PER_NAME + i / 2];
        const struct reply *reply = i % 2 ? &host->ipv6 : &host->ipv4;
        printf("%s %s: code %d, delay %d%s%s %s\n", host->name, i % 2 ? "AAAA" : "A", reply->code,
               reply->delay_ms, reply->is_alias ? ", alias" : "",
               reply->truncated ? ", truncated" : "", reply->addresses ? reply->addresses : "");
    }
    fflush(stdout);
}

static void run(unsigned long seed, bool with_silence)
{
    random_state = seed;
    make_conf(with_silence);
    for (size_t i = 0; i < NAMES; i++)
        make_trial(i, with_silence);
    for (size_t i = 0; i < NAMES; i++) {
        trials[i].name[0] = 'N';
        trials[i].theirs = ask_glibc(trials[i].name, trials[i].family);
        trials[i].name[0] = 'n';
        ask_rota(trials[i].name, trials[i].family, &trials[i].ours);
        ck_assert_int_ge(rota_loop_step(loop, rota_ms(0)), 0);
    }
    await_glibc();
    for (size_t i = 0; i < NAMES; i++)
        RUN_UNTIL(trials[i].ours.is_known);
    /* A connection may have opened before its other question was heard. */
    run_for_ms(1);
    for (size_t i = 0; i < NAMES; i++) {
        const struct trial *trial = &trials[i];
        if (agrees(trial))
            continue;
        print_hosts(i);
        ck_abort_msg("seed %lu: %s, family %d\n%srota: %s %s\nglibc: %s %s", seed, trial->name,
                     trial->family, conf, trial->ours.text, trial->asked[ROTA], trial->theirs->text,
                     trial->asked[GLIBC]);
    }
}

static unsigned long setting(const char *name, unsigned long fallback)
{
    const char *text = getenv(name);
    return text ? strtoul(text, NULL, 10) : fallback;
}

static void compare(unsigned long seed, bool with_silence)
{
    enter_private_etc();
    ck_ok(name_server_add(loop, "127.0.0.53:53", zone));
    ck_ok(name_server_add(loop, "127.0.0.54:53", broken_zone));
    name_server.on_question = note_question;
    accept_connections();
    run(setting("ROTA_TEST_SEED", 1) + seed, with_silence);
}

START_TEST(a_name_means_the_same_to_both)
{
    compare((unsigned long)_i, false);
}
END_TEST

START_TEST(a_name_means_the_same_when_a_server_is_silent)
{
    compare((unsigned long)_i, true);
}
END_TEST

void add_tests(void)
{
    int runs = (int)setting("ROTA_TEST_RUNS", DEFAULT_RUNS);
    add_loop_test(a_name_means_the_same_to_both, runs);
    add_loop_test(a_name_means_the_same_when_a_server_is_silent, 1 + runs / 100);
}
