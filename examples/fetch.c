/* Fetches URLs side by side, with libcurl driven by rota, and prints their bodies in order:
 * fetch URL... */
#include <rota.h>

#include <curl/curl.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

enum { AT_ONCE = 16, MAX_WAITING_BYTES = 16 << 20, MAX_REDIRECTS = 20, MAX_SILENT_SECONDS = 60 };

struct transfer {
    CURL *easy;    /* NULL once it is done */
    FILE *waiting; /* a temporary file, for the body until it is first in line */
    size_t waiting_bytes;
    bool can_pause; /* libcurl cannot pause a local file */
};

static rota_loop *loop;
static rota_timer timer;
static CURLM *multi;
static char **urls;
static int url_count, started, printed;
static struct transfer transfers[AT_ONCE];
static int exit_status;

static void check(bool ok, const char *what)
{
    if (ok)
        return;
    fprintf(stderr, "fetch: cannot %s\n", what);
    exit(1);
}

/* A body that must wait its turn is paused at a limit, so that no server can fill the disk. */
static size_t take_bytes(char *bytes, size_t one, size_t size, void *arg)
{
    struct transfer *transfer = arg;
    if (!transfer->waiting)
        return fwrite(bytes, one, size, stdout);
    if (transfer->can_pause && transfer->waiting_bytes >= MAX_WAITING_BYTES)
        return CURL_WRITEFUNC_PAUSE;
    transfer->waiting_bytes += size;
    return fwrite(bytes, one, size, transfer->waiting);
}

static void start_more(void)
{
    for (; started < url_count && started < printed + AT_ONCE; started++) {
        struct transfer *transfer = &transfers[started % AT_ONCE];
        CURL *easy = curl_easy_init();
        bool is_first = started == printed;
        *transfer = (struct transfer){easy, is_first ? NULL : tmpfile(),
                                      .can_pause = strncasecmp(urls[started], "file:", 5) != 0};
        check(easy && (is_first || transfer->waiting), "start a transfer");
        curl_easy_setopt(easy, CURLOPT_URL, urls[started]);
        curl_easy_setopt(easy, CURLOPT_PRIVATE, &urls[started]);
        curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, take_bytes);
        curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
        curl_easy_setopt(easy, CURLOPT_FOLLOWLOCATION, 1L);
        curl_easy_setopt(easy, CURLOPT_MAXREDIRS, (long)MAX_REDIRECTS);
        curl_easy_setopt(easy, CURLOPT_LOW_SPEED_LIMIT, 1L);
        curl_easy_setopt(easy, CURLOPT_LOW_SPEED_TIME, (long)MAX_SILENT_SECONDS);
        curl_easy_setopt(easy, CURLOPT_FAILONERROR, 1L);
        check(curl_multi_add_handle(multi, easy) == CURLM_OK, "start a transfer");
    }
}

/* Prints what has waited, and sends the rest of the body straight to standard output. */
static void give_turn(struct transfer *transfer)
{
    check(fseek(transfer->waiting, 0, SEEK_SET) == 0, "keep a body");
    char buffer[65536];
    for (size_t size; (size = fread(buffer, 1, sizeof buffer, transfer->waiting)) > 0;)
        fwrite(buffer, 1, size, stdout);
    fclose(transfer->waiting);
    transfer->waiting = NULL;
    if (transfer->easy && transfer->waiting_bytes >= MAX_WAITING_BYTES)
        check(curl_easy_pause(transfer->easy, CURLPAUSE_CONT) == CURLE_OK, "resume a transfer");
}

static void print_in_order(void)
{
    for (; printed < started; printed++) {
        struct transfer *transfer = &transfers[printed % AT_ONCE];
        if (transfer->waiting)
            give_turn(transfer);
        if (transfer->easy)
            return;
    }
}

static void drive(curl_socket_t fd, int events)
{
    int count;
    curl_multi_socket_action(multi, fd, events, &count);
    for (CURLMsg *message; (message = curl_multi_info_read(multi, &count)) != NULL;) {
        CURL *easy = message->easy_handle;
        char *private;
        curl_easy_getinfo(easy, CURLINFO_PRIVATE, &private);
        char **url = (void *)private;
        if (message->data.result != CURLE_OK) {
            fprintf(stderr, "fetch: %s: %s\n", *url, curl_easy_strerror(message->data.result));
            exit_status = 1;
        }
        transfers[(url - urls) % AT_ONCE].easy = NULL;
        curl_multi_remove_handle(multi, easy);
        curl_easy_cleanup(easy);
    }
    print_in_order();
    start_more();
}

struct watched {
    rota_watcher watcher;
    curl_socket_t fd;
};

static void on_ready(rota_watcher watcher, int events, void *arg)
{
    (void)watcher;
    drive(((struct watched *)arg)->fd, (events & ROTA_READABLE ? CURL_CSELECT_IN : 0) |
                                           (events & ROTA_WRITABLE ? CURL_CSELECT_OUT : 0));
}

static void on_close(rota_loop *unused, int status, void *watched)
{
    (void)unused, (void)status;
    free(watched);
}

static int watch_socket(CURL *easy, curl_socket_t fd, int what, void *unused, void *assigned)
{
    (void)easy, (void)unused;
    struct watched *watched = assigned;
    int events =
        (what & CURL_POLL_IN ? ROTA_READABLE : 0) | (what & CURL_POLL_OUT ? ROTA_WRITABLE : 0);
    if (what == CURL_POLL_REMOVE) {
        if (watched)
            rota_watcher_close(watched->watcher);
    } else if (watched) {
        check(rota_watcher_set_events(watched->watcher, events) == 0, "watch a socket");
    } else {
        rota_watcher_options options = {.on_ready = on_ready, .on_close = on_close};
        watched = malloc(sizeof *watched);
        check(watched && rota_watch(loop, fd, events, &options, watched, &watched->watcher) == 0,
              "watch a socket");
        watched->fd = fd;
        curl_multi_assign(multi, fd, watched);
    }
    return 0;
}

static void on_timeout(rota_loop *unused, void *arg)
{
    (void)unused, (void)arg;
    drive(CURL_SOCKET_TIMEOUT, 0);
}

static int set_timeout(CURLM *unused, long ms, void *arg)
{
    (void)unused, (void)arg;
    rota_timer_cancel(timer); /* harmless if it has fired */
    check(ms < 0 || rota_timer_start(loop, rota_ms(ms), on_timeout, NULL, &timer) == 0,
          "start a timer");
    return 0;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        fprintf(stderr, "usage: fetch URL...\n");
        return 2;
    }
    urls = argv + 1;
    url_count = argc - 1;
    check(rota_loop_new(NULL, &loop) == 0, "make a loop");
    check(curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK && (multi = curl_multi_init()),
          "start libcurl");
    curl_multi_setopt(multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(multi, CURLMOPT_TIMERFUNCTION, set_timeout);
    start_more();
    check(rota_loop_run(loop) == 0, "run the loop");
    check(fflush(stdout) == 0 && !ferror(stdout), "write to standard output");
    curl_multi_cleanup(multi);
    curl_global_cleanup();
    rota_loop_free(loop);
    return exit_status;
}
