/* Files, signals and children. In each chain, one request's callback makes the next. */
#include "system.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char file_path[4096];

static void remove_file(void)
{
    unlink(file_path);
}

void *micro_touched(size_t size)
{
    volatile char *memory = calloc(1, size);
    MICRO_CHECK(memory);
    for (size_t i = 0; i < size; i += 4096)
        memory[i] = 1;
    return (void *)memory;
}

const char *micro_file(size_t size)
{
    if (!*file_path) {
        const char *directory = getenv("TMPDIR");
        snprintf(file_path, sizeof file_path, "%s/rota-XXXXXX", directory ? directory : "/var/tmp");
        MICRO_CHECK(close(mkstemp(file_path)) == 0 && atexit(remove_file) == 0);
    }
    int fd = open(file_path, O_WRONLY);
    void *data = micro_touched(size);
    MICRO_CHECK(write(fd, data, size) == (ssize_t)size && ftruncate(fd, (off_t)size) == 0);
    close(fd);
    free(data);
    return file_path;
}

static struct {
    int64_t to_start;
    int64_t to_end;
    void (*start)(rota_loop *loop);
    int fd;
    size_t size;
    void *buffer;
} chain;

static void start_next(rota_loop *loop)
{
    if (chain.to_start-- > 0)
        chain.start(loop);
}

static void ended(rota_loop *loop, int status, void *arg)
{
    (void)arg;
    MICRO_CHECK(status == 0);
    chain.to_end--;
    start_next(loop);
}

static void run_chains(struct micro *run, void (*start)(rota_loop *loop), int64_t depth)
{
    chain.to_start = chain.to_end = run->iterations;
    chain.start = start;
    micro_start(run);
    for (int64_t i = 0; i < depth; i++)
        start_next(run->loop);
    MICRO_CHECK(rota_loop_run(run->loop) == 0);
    micro_stop(run);
    MICRO_CHECK(chain.to_end == 0);
}

static void run_on_file(struct micro *run, void (*start)(rota_loop *loop), size_t size,
                        int64_t depth)
{
    chain.fd = open(micro_file(size), O_RDWR);
    chain.size = size;
    chain.buffer = micro_touched(size);
    /* A first round touches the loop's buffers, as the rival's are touched beforehand. */
    run_chains(&(struct micro){.iterations = depth, .loop = run->loop}, start, depth);
    run_chains(run, start, depth);
    free(chain.buffer);
    close(chain.fd);
}

static void got_data(rota_loop *loop, int status, const char *data, size_t size, void *arg)
{
    MICRO_CHECK(size == chain.size && *data == 1);
    ended(loop, status, arg);
}

static void start_read(rota_loop *loop)
{
    MICRO_CHECK(rota_file_read(loop, chain.fd, chain.size, 0, got_data, NULL, NULL) == 0);
}

static void read_in_turn(struct micro *run)
{
    run_on_file(run, start_read, (size_t)run->arg, 1);
}

static void read_together(struct micro *run)
{
    run_on_file(run, start_read, MICRO_SMALL_FILE, run->arg);
}

static rota_value await_reads(rota_loop *loop, void *arg)
{
    for (; chain.to_end > 0; chain.to_end--) {
        int64_t size = rota_await(rota_file_read_async(loop, chain.fd, chain.size, 0), arg);
        MICRO_CHECK(size == (int64_t)chain.size);
    }
    return rota_result(0);
}

static void start_awaiting(rota_loop *loop)
{
    rota_promise_drop(rota_async(loop, await_reads, NULL));
}

static void read_awaited(struct micro *run)
{
    run_on_file(run, start_awaiting, (size_t)run->arg, 1);
}

static void start_write(rota_loop *loop)
{
    int64_t offset = micro_page_offset(chain.to_start);
    MICRO_CHECK(
        rota_file_write(loop, chain.fd, chain.buffer, chain.size, offset, ended, NULL, NULL) == 0);
}

static void write_pages(struct micro *run)
{
    run_on_file(run, start_write, MICRO_SMALL_FILE, run->arg);
}

static void got_info(rota_loop *loop, int status, const rota_file_info *info, void *arg)
{
    MICRO_CHECK(info && info->size == chain.size);
    ended(loop, status, arg);
}

static void start_stat(rota_loop *loop)
{
    MICRO_CHECK(rota_file_stat(loop, file_path, got_info, NULL, NULL) == 0);
}

static void stat_file(struct micro *run)
{
    run_on_file(run, start_stat, MICRO_SMALL_FILE, run->arg);
}

static void close_after_read(rota_loop *loop, int status, const char *data, size_t size, void *fd)
{
    MICRO_CHECK(status == 0 && size == chain.size && *data == 1);
    MICRO_CHECK(rota_file_close(loop, (int)(intptr_t)fd, ended, NULL, NULL) == 0);
}

static void read_after_open(rota_loop *loop, int fd, void *arg)
{
    arg = (void *)(intptr_t)fd;
    MICRO_CHECK(rota_file_read(loop, fd, chain.size, 0, close_after_read, arg, NULL) == 0);
}

static void start_open(rota_loop *loop)
{
    MICRO_CHECK(rota_file_open(loop, file_path, O_RDONLY, 0, read_after_open, NULL, NULL) == 0);
}

static void open_read_close(struct micro *run)
{
    run_on_file(run, start_open, MICRO_SMALL_FILE, run->arg);
}

static void start_read_all(rota_loop *loop)
{
    MICRO_CHECK(rota_file_read_all(loop, file_path, chain.size, got_data, NULL, NULL) == 0);
}

static void read_all(struct micro *run)
{
    run_on_file(run, start_read_all, MICRO_SMALL_FILE, run->arg);
}

static void start_signal(rota_loop *loop)
{
    (void)loop;
    raise(SIGUSR1);
}

static void got_signal(rota_signal watcher, int number, void *arg)
{
    ended(watcher.loop, number != SIGUSR1, arg);
    if (chain.to_end == 0)
        rota_signal_close(watcher);
}

static void deliver_signals(struct micro *run)
{
    const rota_signal_options options = {.on_signal = got_signal};
    MICRO_CHECK(rota_signal_watch(run->loop, SIGUSR1, &options, NULL, NULL) == 0);
    run_chains(run, start_signal, 1);
}

static void start_change(rota_loop *loop)
{
    (void)loop;
    MICRO_CHECK(pwrite(chain.fd, "", 1, 0) == 1);
}

static void got_change(rota_file_watcher watcher, int events, const char *name, void *arg)
{
    (void)name;
    ended(watcher.loop, events != ROTA_FILE_CHANGED, arg);
    if (chain.to_end == 0)
        rota_file_watcher_close(watcher);
}

static void watch_changes(struct micro *run)
{
    const rota_file_watcher_options options = {.on_change = got_change};
    chain.fd = open(micro_file(MICRO_SMALL_FILE), O_WRONLY);
    MICRO_CHECK(rota_file_watch(run->loop, file_path, &options, NULL, NULL) == 0);
    run_chains(run, start_change, 1);
    close(chain.fd);
}

static void start_child(rota_loop *loop)
{
    const char *argv[] = {MICRO_PROGRAM, NULL};
    MICRO_CHECK(rota_process_spawn(loop, argv, NULL, ended, NULL, NULL) == 0);
}

static void spawn_children(struct micro *run)
{
    void *memory = micro_touched((size_t)run->arg << 20);
    run_chains(run, start_child, 1);
    free(memory);
}

#define SYSTEM_CASE(...) MICRO_CASE(.every_backend = true, __VA_ARGS__)

SYSTEM_CASE(.workload = "file/read", .run = read_in_turn, .args = {MICRO_READ_SIZES});
SYSTEM_CASE(.workload = "file/read", .variant = "await", .run = read_awaited,
            .args = {MICRO_READ_SIZES});
SYSTEM_CASE(.workload = "file/read_many", .run = read_together, .args = {MICRO_DEPTH});
SYSTEM_CASE(.workload = "file/write", .run = write_pages, .args = {MICRO_DEPTHS});
SYSTEM_CASE(.workload = "file/stat", .run = stat_file, .args = {MICRO_DEPTHS});
SYSTEM_CASE(.workload = "file/open_read_close", .run = open_read_close, .args = {MICRO_DEPTHS});
SYSTEM_CASE(.workload = "file/open_read_close", .variant = "read_all", .run = read_all,
            .args = {MICRO_DEPTHS});
SYSTEM_CASE(.workload = "file/watch", .run = watch_changes);
SYSTEM_CASE(.workload = "signal", .run = deliver_signals);
SYSTEM_CASE(.workload = "spawn", .run = spawn_children, .args = {MICRO_PARENT_SIZES});
