/* Pointing `loop` at the mock name server, and at nothing else. */
#ifndef TESTS_NAMES_H
#define TESTS_NAMES_H

#include "name_server.h"
#include "sockets.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The hosts, then the empty one that ends them. They last for the enclosing block. */
#define HOSTS(...) ((const struct host[]){__VA_ARGS__, {0}})

#define SILENT                    \
    {                             \
        .delay_ms = NEVER_ANSWERS \
    }

/* Without `servers`, the options name the mock. The machine's hosts file is never read. */
static inline void serve_with(const struct host *hosts, rota_lookup_options options)
{
    ck_ok(name_server_start(loop, hosts));
    options.servers = options.servers ? options.servers : name_server.address.text;
    options.no_hosts_file = !getenv("CARES_HOSTS");
    int error = rota_lookup_configure(loop, &options);
    if (error == -ENOTSUP)
        skip_test("built without c-ares");
    ck_ok(error);
}

static inline void serve(const struct host *hosts)
{
    serve_with(hosts, (rota_lookup_options){0});
}

static inline void ignore_lookup(rota_loop *unused, int status, const rota_address *addresses,
                                 size_t count, void *arg)
{
    (void)unused, (void)status, (void)addresses, (void)count, (void)arg;
}

/* Call it after serving. Some builds of c-ares keep /dev/urandom open from their first query, so
 * this makes one, which the mock does not count. */
static inline int descriptors_between_lookups(void)
{
    rota_lookup lookup;
    ck_ok(rota_lookup_start(loop, "first.invalid", AF_INET, ignore_lookup, NULL, &lookup));
    RUN_UNTIL(name_server.questions);
    rota_lookup_cancel(lookup);
    ck_ok(rota_loop_run(loop));
    name_server.questions = 0;
    return open_descriptors();
}

/* Call it before serving, and unlink the path that it returns. */
static inline const char *use_hosts_file(const char *text)
{
    static char path[] = "/tmp/rota-hosts-XXXXXX";
    int fd = mkstemp(path);
    ck_assert_int_eq(write(fd, text, strlen(text)), strlen(text));
    close(fd);
    setenv("CARES_HOSTS", path, 1);
    return path;
}

#endif
