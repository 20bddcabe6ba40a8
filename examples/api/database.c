/* The pool is two channels. Requests take connections from the one that holds the idle ones. A
 * connection that is broken or in mid-query goes to the other, for repair() to deal with in the
 * background, so no request waits for the cleaning up. */
#include "database.h"

#include "log.h"

#include <errno.h>
#include <poll.h>
#include <string.h>

enum { POOL_SIZE = 8, RECONNECT_MS = 250, CANCEL_MS = 100, CANCEL_ATTEMPTS = 10 };

struct connection {
    PGconn *pg;
    rota_watcher watcher;
    PGresult *result; /* of the latest query, until it is taken */
};

static struct {
    rota_loop *loop;
    const char *conninfo;
    struct connection connections[POOL_SIZE];
    rota_channel idle, to_repair;
    bool is_closed;
    bool is_unreachable; /* and the log has said so */
} pool;

/* libpq blocks in these two, so they run as jobs, on another thread. Even PQconnectStart() and
 * PQconnectPoll() would block, to look names up, read files and hash the password. */

static int connect_blocking(void *arg)
{
    struct connection *connection = arg;
    /* The connection string overrides what comes before it. */
    const char *keys[] = {"connect_timeout", "tcp_user_timeout", "dbname", "client_encoding", NULL};
    const char *values[] = {"5", "5000", pool.conninfo, "UTF8", NULL};
    connection->pg = PQconnectdbParams(keys, values, true);
    return PQstatus(connection->pg) == CONNECTION_OK ? 0 : -ENOTCONN;
}

static int cancel_blocking(void *pg)
{
    char reason[256];
    PGcancel *cancel = PQgetCancel(pg);
    bool is_sent = cancel && PQcancel(cancel, reason, sizeof reason);
    PQfreeCancel(cancel);
    return is_sent ? 0 : -ENOTCONN;
}

/* One connection */

static void disconnect(struct connection *connection)
{
    rota_watcher_close(connection->watcher);
    PQclear(connection->result);
    PQfinish(connection->pg);
    *connection = (struct connection){0};
}

static void log_notice(void *arg, const char *message)
{
    (void)arg;
    log_line("PostgreSQL", message);
}

static int64_t reconnect(struct connection *connection)
{
    disconnect(connection);
    int64_t error = rota_await(rota_job_start_async(pool.loop, connect_blocking, connection), NULL);
    if (error == -ENOTCONN && !pool.is_unreachable)
        log_line("PostgreSQL", PQerrorMessage(connection->pg));
    pool.is_unreachable = error != 0;
    if (error)
        return error;
    PQsetNoticeProcessor(connection->pg, log_notice, NULL);
    PQsetnonblocking(connection->pg, true);
    return rota_watch(pool.loop, PQsocket(connection->pg), 0, NULL, NULL, &connection->watcher);
}

/* Sends the rest of the query, and receives the rest of its result. */
static int64_t finish_query(struct connection *connection)
{
    for (int unsent; (unsent = PQflush(connection->pg)) >= 0;) {
        while (!PQisBusy(connection->pg)) {
            PGresult *result = PQgetResult(connection->pg);
            if (!result)
                return 0;
            PQclear(connection->result);
            connection->result = result;
        }
        int events = unsent ? ROTA_READABLE | ROTA_WRITABLE : ROTA_READABLE;
        int64_t ready = rota_await(rota_watcher_ready(connection->watcher, events), NULL);
        if (ready < 0)
            return ready;
        if (!PQconsumeInput(connection->pg))
            break;
    }
    return -EIO;
}

static rota_value finish_abandoned_query(rota_loop *loop, void *connection)
{
    (void)loop;
    return rota_result(finish_query(connection));
}

/* Most queries end sooner than they could be cancelled, so this waits a little first. It repeats
 * because the server ignores a cancellation that arrives before the query has begun. */
static void cancel_query(struct connection *connection)
{
    for (int i = 0; i < CANCEL_ATTEMPTS; i++) {
        rota_promise finished = rota_async(pool.loop, finish_abandoned_query, connection);
        if (rota_await(rota_timeout(finished, rota_ms(CANCEL_MS)), NULL) != -ETIMEDOUT ||
            rota_await(rota_job_start_async(pool.loop, cancel_blocking, connection->pg), NULL) < 0)
            return;
    }
}

static bool is_idle(const struct connection *connection)
{
    return PQtransactionStatus(connection->pg) == PQTRANS_IDLE;
}

/* An idle connection has input only if its server has said goodbye. */
static bool is_dismissed(const struct connection *connection)
{
    return poll(&(struct pollfd){PQsocket(connection->pg), POLLIN}, 1, 0) > 0;
}

/* The pool */

static void disconnect_value(rota_value *value)
{
    disconnect(value->data);
}

/* Once the pool is closed, this disconnects instead. */
static void put(rota_channel channel, struct connection *connection)
{
    rota_value value = {.data = connection, .destroy = disconnect_value};
    if (rota_channel_try_send(channel, &value) < 0)
        rota_value_free(&value);
}

/* Makes each connection that it is sent idle, however long that takes. */
static rota_value repair(rota_loop *loop, void *arg)
{
    (void)arg;
    rota_value value;
    while (rota_await(rota_channel_receive(pool.to_repair), &value) == 0) {
        struct connection *connection = value.data;
        if (PQtransactionStatus(connection->pg) == PQTRANS_ACTIVE)
            cancel_query(connection);
        while (!is_idle(connection) && !pool.is_closed && !rota_async_is_cancelled(loop)) {
            if (reconnect(connection) < 0) {
                disconnect(connection);
                rota_await(rota_sleep(loop, rota_ms(RECONNECT_MS)), NULL);
            }
        }
        put(pool.idle, connection);
    }
    return rota_result(0);
}

/* Gives a value whose `data` is a connection, or an error. */
static rota_value take(void)
{
    rota_value value;
    while (rota_await(rota_channel_receive(pool.idle), &value) == 0 && is_dismissed(value.data)) {
        disconnect(value.data);
        put(pool.to_repair, value.data);
    }
    return value;
}

static int64_t query(struct connection *connection, const char *sql, const char *parameter)
{
    if (!PQsendQueryParams(connection->pg, sql, parameter ? 1 : 0, NULL, &parameter, NULL, NULL, 0))
        return -EIO;
    int64_t error = finish_query(connection);
    return error || PQresultStatus(connection->result) == PGRES_TUPLES_OK ? error : -EIO;
}

int64_t database_query(const char *sql, const char *parameter, PGresult **rows)
{
    rota_value taken = take();
    if (taken.result < 0)
        return taken.result;
    struct connection *connection = taken.data;
    int64_t error = query(connection, sql, parameter);
    if (error == -EIO)
        log_line("PostgreSQL", PQerrorMessage(connection->pg));
    if (!error) {
        *rows = connection->result;
        connection->result = NULL;
    }
    put(is_idle(connection) ? pool.idle : pool.to_repair, connection);
    return error;
}

bool database_accepts(const char *conninfo)
{
    char *complaint = NULL;
    if (strchr(conninfo, '=') || strstr(conninfo, "://")) /* anything else names a database */
        PQconninfoFree(PQconninfoParse(conninfo, &complaint));
    if (!complaint)
        return true;
    fprintf(stderr, "api: CONNINFO: %s", complaint);
    PQfreemem(complaint);
    return false;
}

int database_open(rota_loop *loop, const char *conninfo)
{
    pool.loop = loop;
    pool.conninfo = conninfo;
    /* Every connection may be blocking a thread, and the log needs one more. */
    int error = rota_pool_configure(loop, &(rota_pool_options){.job_threads = POOL_SIZE + 1});
    if (!error)
        error = rota_channel_new(loop, POOL_SIZE, &pool.idle);
    if (!error)
        error = rota_channel_new(loop, POOL_SIZE, &pool.to_repair);
    for (int i = 0; i < POOL_SIZE && !error; i++) {
        put(pool.to_repair, &pool.connections[i]);
        error = rota_async_start(loop, repair, NULL);
    }
    return error;
}

void database_close(void)
{
    pool.is_closed = true;
    rota_channel_free(pool.idle);
}
