#include "bench/peers/peer.h"

#include "bench/common/work.h"

#include <malloc.h>
#include <pthread.h>
#include <string.h>
#include <sys/socket.h>

enum service service;

static bool works; /* spares each reply a call when there is no work */
static void **subscribers;
static size_t subscriber_count;

static void *serve_on_thread(void *listener)
{
    peer_serve(*(int *)listener);
    return NULL;
}

void peer_keep_freed_memory(void)
{
#ifdef M_TRIM_THRESHOLD
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 1 << 30);
#endif
}

static void serve(enum service chosen)
{
    static int *listeners;
    service = chosen;
    works = work_wanted();
    peer_keep_freed_memory();
    listeners = job_allocate(job.threads, sizeof *listeners);
    for (size_t i = 0; i < job.threads; i++)
        listeners[i] = job_socket(SOCK_STREAM);
    for (size_t i = 1; i < job.threads; i++) {
        pthread_t thread;
        int error = pthread_create(&thread, NULL, serve_on_thread, &listeners[i]);
        if (error)
            job_fail("pthread_create", strerror(error));
    }
    peer_serve(listeners[0]);
}

void peer_ready(void)
{
    static _Atomic size_t ready;
    if (++ready == job.threads)
        job_ready();
}

void peer_echo(void)
{
    serve(ECHO);
}

void peer_pipeline(void)
{
    serve(PIPELINE);
}

void peer_batched(void)
{
    serve(BATCHED);
}

void peer_fanout(void)
{
    subscribers = job_allocate(job.count, sizeof *subscribers);
    serve(FANOUT);
}

char *peer_read_buffer(void)
{
    /* The second half is where replies are gathered. */
    static _Thread_local char *buffer;
    if (!buffer)
        buffer = job_allocate(2, READ_SIZE);
    return buffer;
}

void peer_answer(void *connection, const char *data, size_t size,
                 void (*reply)(void *connection, const char *data, size_t size))
{
    if (service == ECHO) {
        reply(connection, data, size);
    } else if (service == PIPELINE) {
        for (size_t at = 0; at < size; at += job.size) {
            if (works)
                work_do(job_reply_size(size - at));
            reply(connection, data + at, job_reply_size(size - at));
        }
    } else if (service == BATCHED) {
        char *gathered = peer_read_buffer() + READ_SIZE;
        for (size_t at = 0; at < size; at += job.size) {
            if (works)
                work_do(job_reply_size(size - at));
            memcpy(gathered + at, data + at, job_reply_size(size - at));
        }
        reply(connection, gathered, size);
    } else {
        for (size_t i = 0; i < subscriber_count; i++)
            reply(subscribers[i], data, size);
    }
}

void peer_joined(void *connection, void (*reply)(void *connection, const char *data, size_t size))
{
    if (service != FANOUT)
        return;
    if (subscriber_count == job.count)
        job_fail("fanout", "too many connections");
    subscribers[subscriber_count++] = connection;
    reply(connection, "+", 1);
}

void peer_left(void *connection)
{
    for (size_t i = 0; i < subscriber_count; i++)
        if (subscribers[i] == connection)
            subscribers[i] = subscribers[--subscriber_count];
}
