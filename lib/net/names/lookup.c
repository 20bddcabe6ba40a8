/* A look-up's life, and the names that need no resolver. */
#include "async/promised.h"
#include "base/assert.h"
#include "core/callback.h"
#include "core/culprit.h"
#include "net/names/names.h"

#include <string.h>

static void stop(rota_loop *loop, struct lookup *lookup)
{
    rota__resolver_forget(loop, lookup);
    rota__handle_close(loop, &lookup->handle);
}

void rota__lookup_drop(rota_loop *loop, struct lookup *lookup)
{
    lookup->tell = NULL;
    stop(loop, lookup);
}

static void tell_program(rota_loop *loop, struct lookup *lookup)
{
    rota__lookup_drop(loop, lookup);
    size_t count = lookup->count;
    CALL_BACK(loop, "lookup", lookup->fn, loop, count ? 0 : lookup->status,
              count ? lookup->addresses : NULL, count, lookup->arg);
}

static void cancel(rota_loop *loop, struct lookup *lookup)
{
    lookup->count = 0;
    lookup->status = -ECANCELED;
    rota__handle_defer(loop, &lookup->handle);
    stop(loop, lookup);
}

static void run_callback(rota_loop *loop, struct handle *handle)
{
    struct lookup *lookup = (struct lookup *)handle;
    if (lookup->tell)
        lookup->tell(loop, lookup);
}

static void abort_lookup(rota_loop *loop, struct handle *handle)
{
    struct lookup *lookup = (struct lookup *)handle;
    if (lookup->fn)
        cancel(loop, lookup);
    else
        rota__lookup_drop(loop, lookup);
}

static void finish_lookup(rota_loop *loop, struct handle *handle)
{
    struct lookup *lookup = (struct lookup *)handle;
    ASSERT(lookup_is_complete(lookup));
    loop_free(loop, lookup->addresses);
}

static void describe_lookup(struct handle *handle, struct listing *listing)
{
    const struct lookup *lookup = (struct lookup *)handle;
    rota__listing_add(listing, "lookup", (any_fn *)lookup->fn, "of %s", lookup->name.host);
}

struct kind rota__lookup_kind = {
    .name = "lookup",
    .handle_size = sizeof(struct lookup),
    .pending = run_callback,
    .abort = abort_lookup,
    .finish = finish_lookup,
    .describe = describe_lookup,
};

/* Starting. */

static int answer_with(rota_loop *loop, struct lookup *lookup, int family,
                       const rota_address *known, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (family != AF_UNSPEC && family != known[i].storage.ss_family)
            continue;
        rota_address *address = lookup_extend(loop, lookup, 1);
        if (!address)
            return -ENOMEM;
        *address = known[i];
    }
    lookup->is_local = true;
    rota__handle_defer(loop, &lookup->handle);
    return 0;
}

static int ask(rota_loop *loop, struct lookup *lookup, int family, bool separately)
{
    if (!rota__is_localhost(lookup->name.host))
        return rota__resolver_ask(loop, lookup, family, separately);
    /* IPv4 first, since that is where a listener on "localhost" is. */
    rota_address loopbacks[2];
    uint16_t port = lookup->name.port;
    rota__address_from_ip(&loopbacks[0], AF_INET, &(struct in_addr){htonl(INADDR_LOOPBACK)}, port);
    rota__address_from_ip(&loopbacks[1], AF_INET6, &in6addr_loopback, port);
    return answer_with(loop, lookup, family, loopbacks, COUNT_OF(loopbacks));
}

/* `literal` is the answer, if the name was an address already. */
static int start(rota_loop *loop, const struct host_and_port *name, const rota_address *literal,
                 int family, bool separately, struct lookup **result)
{
    struct handle *handle;
    int error = rota__handle_new(loop, &rota__lookup_kind, &handle);
    if (error)
        return error;
    struct lookup *lookup = *result = (struct lookup *)handle;
    lookup->name = *name;
    lookup->status = -ROTA_ENOHOST;
    error = literal ? answer_with(loop, lookup, family, literal, 1)
                    : ask(loop, lookup, family, separately);
    if (error) {
        rota__resolver_forget(loop, lookup);
        finish_lookup(loop, handle);
        rota__handle_discard(loop, handle);
    }
    return error;
}

int rota__lookup_each_family(rota_loop *loop, const struct host_and_port *name,
                             void (*tell)(rota_loop *loop, struct lookup *lookup), void *arg,
                             uint64_t *id)
{
    struct lookup *lookup;
    int error = start(loop, name, NULL, AF_UNSPEC, true, &lookup);
    if (error)
        return error;
    lookup->tell = tell;
    lookup->arg = arg;
    *id = handle_id(&lookup->handle);
    return rota__handle_set_ref(loop, &rota__lookup_kind, *id, false);
}

int rota_lookup_start(rota_loop *loop, const char *text, int family, rota_lookup_fn *fn, void *arg,
                      rota_lookup *result)
{
    if (!fn)
        return -EINVAL;
    if (family != AF_UNSPEC && family != AF_INET && family != AF_INET6)
        return -EAFNOSUPPORT;
    rota_address address;
    struct host_and_port name;
    int error = rota__parse_name(text, 0, &address, &name);
    if (error && error != -ROTA_ENOHOST)
        return error;
    bool literal = !error && !rota__is_localhost(name.host);
    struct lookup *lookup;
    if ((error = start(loop, &name, literal ? &address : NULL, family, false, &lookup)) != 0)
        return error;
    lookup->tell = tell_program;
    lookup->fn = fn;
    lookup->arg = arg;
    if (result)
        *result = (rota_lookup){loop, handle_id(&lookup->handle)};
    return 0;
}

int rota_lookup_cancel(rota_lookup handle)
{
    struct lookup *lookup = handle_find(handle.loop, &rota__lookup_kind, handle.id);
    if (!lookup)
        return stale_error(handle.loop);
    cancel(handle.loop, lookup);
    return 0;
}

int rota_lookup_configure(rota_loop *loop, const rota_lookup_options *options)
{
    struct name_settings settings = {0};
    int error = loop_check(loop);
    if (!error && options)
        error = rota__read_name_settings(options, &settings);
    return error ? error : rota__resolver_configure(loop, &settings);
}

/* As a promise. */

static void keep_promise(rota_loop *loop, int status, const rota_address *addresses, size_t count,
                         void *promise)
{
    rota__promised_finish(loop, promise,
                          status ? rota_result(status)
                                 : rota__value_addresses(loop, addresses, count));
}

static void cancel_promised(rota_loop *loop, struct promise *promise, uint64_t id)
{
    (void)promise;
    rota_lookup_cancel((rota_lookup){loop, id});
}

rota_promise rota_lookup_start_async(rota_loop *loop, const char *name, int family)
{
    static const struct promised_calls calls = {"a look-up", cancel_promised};
    struct promise *promise;
    rota_lookup lookup = {0};
    int error = rota__promised_new(loop, &calls, &promise);
    if (!error)
        error = rota_lookup_start(loop, name, family, keep_promise, promise, &lookup);
    return rota__promised_start(loop, promise, error, lookup.id);
}
