/* Files, signals and children on libuv. */
#include "bench/micro/system.h"

#include <stdlib.h>
#include <unistd.h>
#include <uv.h>

/* One of the chains of requests that run side by side. */
struct lane {
    uv_fs_t request;
    uv_buf_t buffer;
    uv_file fd;
};

static uv_loop_t loop;
static int64_t unstarted, unfinished;
static const char *path;
static void (*begin)(struct lane *lane);

static void go_on(struct lane *lane)
{
    if (unstarted-- > 0)
        begin(lane);
}

static void prepare(const struct micro *run)
{
    MICRO_CHECK(uv_loop_init(&loop) == 0);
    unstarted = unfinished = run->iterations;
}

static void finish(struct micro *run)
{
    uv_run(&loop, UV_RUN_DEFAULT);
    micro_stop(run);
    MICRO_CHECK(unfinished == 0 && uv_loop_close(&loop) == 0);
}

static void run_lanes(struct micro *run, void (*first)(struct lane *), size_t size, int64_t count)
{
    struct lane lanes[MICRO_DEPTH];
    path = micro_file(size);
    int fd = open(path, O_RDWR);
    for (int64_t i = 0; i < count; i++)
        lanes[i] = (struct lane){.buffer = {micro_touched(size), size}, .fd = fd};
    begin = first;
    prepare(run);
    micro_start(run);
    for (int64_t i = 0; i < count; i++)
        go_on(&lanes[i]);
    finish(run);
    for (int64_t i = 0; i < count; i++)
        free(lanes[i].buffer.base);
    close(fd);
}

static void request_ended(uv_fs_t *request)
{
    struct lane *lane = (struct lane *)request;
    bool moves_bytes = request->fs_type == UV_FS_READ || request->fs_type == UV_FS_WRITE;
    MICRO_CHECK(request->result == (moves_bytes ? (ssize_t)lane->buffer.len : 0));
    uv_fs_req_cleanup(request);
    unfinished--;
    go_on(lane);
}

static void begin_read(struct lane *lane)
{
    uv_fs_read(&loop, &lane->request, lane->fd, &lane->buffer, 1, 0, request_ended);
}

static void begin_write(struct lane *lane)
{
    uv_fs_write(&loop, &lane->request, lane->fd, &lane->buffer, 1, micro_page_offset(unstarted),
                request_ended);
}

static void begin_stat(struct lane *lane)
{
    uv_fs_stat(&loop, &lane->request, path, request_ended);
}

static void was_read(uv_fs_t *request)
{
    struct lane *lane = (struct lane *)request;
    MICRO_CHECK(request->result == (ssize_t)lane->buffer.len);
    uv_fs_req_cleanup(request);
    uv_fs_close(&loop, request, lane->fd, request_ended);
}

static void was_opened(uv_fs_t *request)
{
    struct lane *lane = (struct lane *)request;
    lane->fd = (uv_file)request->result;
    uv_fs_req_cleanup(request);
    uv_fs_read(&loop, request, lane->fd, &lane->buffer, 1, 0, was_read);
}

static void begin_open(struct lane *lane)
{
    uv_fs_open(&loop, &lane->request, path, O_RDONLY, 0, was_opened);
}

static void reads(struct micro *run)
{
    run_lanes(run, begin_read, (size_t)run->arg, 1);
}

static void many_reads(struct micro *run)
{
    run_lanes(run, begin_read, MICRO_SMALL_FILE, run->arg);
}

static void writes(struct micro *run)
{
    run_lanes(run, begin_write, MICRO_SMALL_FILE, run->arg);
}

static void stats(struct micro *run)
{
    run_lanes(run, begin_stat, MICRO_SMALL_FILE, run->arg);
}

static void opens(struct micro *run)
{
    run_lanes(run, begin_open, MICRO_SMALL_FILE, run->arg);
}

static void signalled(uv_signal_t *watcher, int number)
{
    if (--unfinished > 0)
        raise(number);
    else
        uv_close((uv_handle_t *)watcher, NULL);
}

static void signals(struct micro *run)
{
    uv_signal_t watcher;
    prepare(run);
    MICRO_CHECK(uv_signal_init(&loop, &watcher) == 0);
    MICRO_CHECK(uv_signal_start(&watcher, signalled, SIGUSR1) == 0);
    micro_start(run);
    raise(SIGUSR1);
    finish(run);
}

static void spawn_next(uv_handle_t *handle);

static void exited(uv_process_t *process, int64_t code, int signal_number)
{
    MICRO_CHECK(code == 0 && signal_number == 0);
    uv_close((uv_handle_t *)process, --unfinished > 0 ? spawn_next : NULL);
}

static void spawn_next(uv_handle_t *handle)
{
    char program[] = MICRO_PROGRAM;
    uv_process_options_t options = {exited, program, (char *[]){program, NULL}};
    MICRO_CHECK(uv_spawn(&loop, (uv_process_t *)handle, &options) == 0);
}

static void spawns(struct micro *run)
{
    uv_process_t process;
    void *memory = micro_touched((size_t)run->arg << 20);
    prepare(run);
    micro_start(run);
    spawn_next((uv_handle_t *)&process);
    finish(run);
    free(memory);
}

#define LIBUV_CASE(...) MICRO_CASE(.rival = "libuv", __VA_ARGS__)

LIBUV_CASE(.workload = "file/read", .run = reads, .args = {MICRO_READ_SIZES});
LIBUV_CASE(.workload = "file/read_many", .run = many_reads, .args = {MICRO_DEPTH});
LIBUV_CASE(.workload = "file/write", .run = writes, .args = {MICRO_DEPTHS});
LIBUV_CASE(.workload = "file/stat", .run = stats, .args = {MICRO_DEPTHS});
LIBUV_CASE(.workload = "file/open_read_close", .run = opens, .args = {MICRO_DEPTHS});
LIBUV_CASE(.workload = "signal", .run = signals);
LIBUV_CASE(.workload = "spawn", .run = spawns, .args = {MICRO_PARENT_SIZES});
