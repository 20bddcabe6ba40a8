/* Each family is answered separately, and dialling begins with the first useful answer. Addresses
 * are tried in alternating families, each as soon as the one before has failed or has had its head
 * start, and earlier dials go on meanwhile. */
#include "net/names/race.h"

#include "core/timer.h"
#include "net/dial.h"
#include "net/names/names.h"

/* The values that the RFC recommends. */
#define RESOLUTION_DELAY (50 * MILLISECOND)
#define ATTEMPT_DELAY (250 * MILLISECOND)

struct race {
    struct stream_hook hook;
    struct stream *stream;
    rota_address local;
    uint64_t lookup;
    rota_timer alarm;
    int64_t next_dial; /* not before this */
    size_t cursors[2]; /* by whether IPv6: where that family's untried addresses begin */
    bool ipv6_next;
    bool begun;
    int error; /* the most telling so far */
};

static void free_race(rota_loop *loop, struct race *race)
{
    struct lookup *lookup = handle_find(loop, &rota__lookup_kind, race->lookup);
    if (lookup)
        rota__lookup_drop(loop, lookup);
    rota_timer_cancel(race->alarm);
    loop_free(loop, race);
}

static void stream_closed(rota_loop *loop, struct stream_hook *hook, int status)
{
    (void)status;
    free_race(loop, CONTAINER_OF(hook, struct race, hook));
}

static const struct stream_hook_calls race_calls = {.closed = stream_closed};

/* That this host lacks a family says less than whatever the other family met. */
static void note_error(struct race *race, int error)
{
    int before = -race->error;
    bool says_little = before == EAFNOSUPPORT || before == EADDRNOTAVAIL || before == ENETUNREACH;
    if (!before || (says_little && error != -EAFNOSUPPORT))
        race->error = error;
}

static bool is_ipv6(const rota_address *address)
{
    return address->storage.ss_family == AF_INET6;
}

static bool has_untried(struct race *race, const struct lookup *lookup, bool ipv6)
{
    size_t *cursor = &race->cursors[ipv6];
    while (*cursor < lookup->count && is_ipv6(&lookup->addresses[*cursor]) != ipv6)
        ++*cursor;
    return *cursor < lookup->count;
}

static rota_address *take_address(struct race *race, const struct lookup *lookup)
{
    bool ipv6 = has_untried(race, lookup, race->ipv6_next) ? race->ipv6_next : !race->ipv6_next;
    if (!has_untried(race, lookup, ipv6))
        return NULL;
    race->ipv6_next = !ipv6;
    return &lookup->addresses[race->cursors[ipv6]++];
}

static dial_fn dial_ended;

static void advance(rota_loop *loop, void *arg)
{
    struct race *race = arg;
    const struct lookup *lookup = handle_find(loop, &rota__lookup_kind, race->lookup);
    if (!lookup || race->stream->life == LIFE_CLOSED)
        return;
    int64_t now = loop_now(loop);
    for (rota_address *address; now >= race->next_dial && (address = take_address(race, lookup));) {
        race->begun = true;
        int error = rota__dial(loop, race->stream, address, &race->local, dial_ended);
        if (error)
            note_error(race, error);
        else
            race->next_dial = now + ATTEMPT_DELAY;
    }
    if (now < race->next_dial)
        rota__alarm_set(race->alarm, race->next_dial);
    else if (lookup_is_complete(lookup) && !rota__is_dialling(race->stream))
        rota__stream_close_now(loop, race->stream, lookup->count ? race->error : lookup->status);
}

static void dial_ended(rota_loop *loop, struct stream *stream, int error)
{
    struct race *race =
        CONTAINER_OF(rota__stream_find_hook(stream, &race_calls), struct race, hook);
    if (!error) {
        rota__stream_remove_hook(loop, stream, &race->hook);
        free_race(loop, race);
        return;
    }
    note_error(race, error);
    race->next_dial = 0;
    advance(loop, race);
}

static void answered(rota_loop *loop, struct lookup *lookup)
{
    struct race *race = lookup->arg;
    if (!race->begun) {
        race->ipv6_next = !lookup->is_local || (lookup->count && is_ipv6(lookup->addresses));
        bool awaits_ipv6 = lookup->count && lookup->awaits_ipv6;
        race->next_dial = awaits_ipv6 ? loop_now(loop) + RESOLUTION_DELAY : 0;
    }
    advance(loop, race);
}

int rota__race_start(rota_loop *loop, struct stream *stream, const struct host_and_port *name,
                     const rota_address *local)
{
    struct race *race = loop_alloc(loop, sizeof *race);
    if (!race)
        return -ENOMEM;
    *race = (struct race){.hook.calls = &race_calls, .stream = stream, .local = *local};
    int error = rota__alarm_new(loop, advance, race, &race->alarm);
    if (!error)
        error = rota__lookup_each_family(loop, name, answered, race, &race->lookup);
    if (!error)
        error = rota__stream_add_hook(loop, stream, &race->hook);
    if (error)
        free_race(loop, race);
    return error;
}
