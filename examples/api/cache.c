/* All requests share one connection, on which hiredis pipelines their commands. A function in the
 * background keeps it connected. */
#include "cache.h"

#include "hiredis-rota.h"
#include "log.h"
#include "text.h"

#include <netdb.h>

enum { GET_MS = 100, PING_MS = 1000, RECONNECT_MS = 250, EXPIRY_SECONDS = 60 };

static struct {
    rota_loop *loop;
    const char *address;
    rota_promise connecting;  /* of stay_connected() */
    redisAsyncContext *redis; /* NULL while there is no connection */
    bool is_unreachable;      /* and the log has said so */
} cache;

static void log_once(const char *reason)
{
    if (!cache.is_unreachable)
        log_line("Redis", reason);
    cache.is_unreachable = true;
}

/* Commands as promises */

/* hiredis frees a context that fails. It says so here, and by a NULL reply to each command. */
static void on_disconnect(const redisAsyncContext *redis, int status)
{
    (void)status;
    if (redis->err)
        log_once(redis->errstr);
    cache.redis = NULL;
}

static rota_value value_of(const redisReply *reply)
{
    if (!reply)
        return rota_result(-ENOTCONN);
    if (reply->type == REDIS_REPLY_STRING || reply->type == REDIS_REPLY_STATUS)
        return own_text(strdup(reply->str));
    if (reply->type == REDIS_REPLY_ERROR)
        log_once(reply->str);
    return rota_result(reply->type == REDIS_REPLY_NIL ? -ENOENT : -EPROTO);
}

/* If the wait has been given up, the resolver is stale, and rota frees the value. */
static void on_reply(redisAsyncContext *redis, void *reply, void *resolver)
{
    if (!reply)
        on_disconnect(redis, REDIS_ERR);
    rota_promise_resolve(*(rota_resolver *)resolver, value_of(reply));
    free(resolver); // NOLINT(clang-analyzer-unix.Malloc): the promise owns the text
}

/* hiredis sends `argument` as one word, whatever it holds. */
static rota_promise command(const char *name, const char *argument, rota_duration limit)
{
    rota_resolver *resolver = cache.redis ? malloc(sizeof *resolver) : NULL;
    if (!resolver)
        return rota_promise_of(cache.loop, value_of(NULL));
    rota_promise reply = rota_promise_new(cache.loop, resolver);
    if (redisAsyncCommand(cache.redis, on_reply, resolver, "%s %s", name, argument) != REDIS_OK) {
        rota_promise_reject(*resolver, -ENOMEM);
        free(resolver);
    }
    return rota_timeout(reply, limit);
}

rota_value cache_get(const char *key)
{
    rota_value text;
    int64_t error = rota_await(command("GET", key, rota_ms(GET_MS)), &text);
    return error && error != -ECANCELED ? rota_result(-ENOENT) : text;
}

void cache_set(const char *key, const char *text)
{
    if (cache.redis)
        redisAsyncCommand(cache.redis, NULL, NULL, "SET %s %s EX %d", key, text, EXPIRY_SECONDS);
}

/* Staying connected */

/* Returns why the connection ended. The pings find a server that has hung, for which commands would
 * otherwise pile up. */
static int64_t use_address(const rota_address *address)
{
    char ip[NI_MAXHOST];
    if (getnameinfo((const struct sockaddr *)&address->storage, address->length, ip, sizeof ip,
                    NULL, 0, NI_NUMERICHOST) != 0 ||
        !(cache.redis = redisAsyncConnect(ip, rota_address_port(address))))
        return -ENOTCONN;
    redisAsyncSetDisconnectCallback(cache.redis, on_disconnect);
    if (cache.redis->err)
        log_once(cache.redis->errstr);
    int64_t error = cache.redis->err || redisRotaAttach(cache.redis, cache.loop) ? -ENOTCONN : 0;
    while (!error && !(error = rota_await(command("PING", "", rota_ms(PING_MS)), NULL))) {
        cache.is_unreachable = false;
        error = rota_await(rota_sleep(cache.loop, rota_ms(PING_MS)), NULL);
    }
    if (cache.redis)
        redisAsyncFree(cache.redis);
    cache.redis = NULL;
    return error;
}

static void log_failure(int64_t error)
{
    if (error != -ECANCELED)
        log_once(rota_strerror((int)error));
}

static rota_value stay_connected(rota_loop *loop, void *arg)
{
    (void)arg;
    do {
        rota_value found;
        if (rota_await(rota_lookup_start_async(loop, cache.address, AF_UNSPEC), &found) < 0)
            log_failure(found.result);
        const rota_address *addresses = found.data;
        for (int64_t i = 0; i < found.result && !rota_async_is_cancelled(loop); i++)
            log_failure(use_address(&addresses[i]));
        rota_value_free(&found);
    } while (!rota_async_is_cancelled(loop) &&
             rota_await(rota_sleep(loop, rota_ms(RECONNECT_MS)), NULL) == 0);
    return rota_result(0);
}

void cache_open(rota_loop *loop, const char *address)
{
    cache.loop = loop;
    cache.address = address;
    cache.connecting = rota_async(loop, stay_connected, NULL);
}

void cache_close(void)
{
    rota_promise_cancel(cache.connecting);
    rota_promise_drop(cache.connecting);
}
