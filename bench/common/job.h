/* The measured program's side of its contract with rota-bench.
 *
 *   PROGRAM describe
 *       prints its version, then its jobs
 *   PROGRAM JOB ENDPOINT SIZE DEPTH COUNT THREADS SPIN WORK EXTRA
 *       prints "ready" and does the job
 *
 * ENDPOINT is such as 127.0.0.1:80, [::1]:80 or /a/path. These jobs serve there until the program
 * is killed:
 *   echo      send back what arrives
 *   pipeline  the same, with one write call for each SIZE bytes
 *   batched   the same, but gather those replies by hand and write once
 *   await     in straight-line code, wait for each whole frame of SIZE bytes and write it back
 *   framed    the same, with a callback for each frame
 *   fanout    greet each connection with a byte; send what arrives to every connection
 *   tls       echo over TLS, with the key and certificate in the file EXTRA; with WORK, answer
 *             each SIZE bytes by itself
 *   watch     echo, through the loop's descriptor watchers
 *   proxy     connect each connection to the port EXTRA on 127.0.0.1, and relay both ways
 *   spliced   the same, with splice(2)
 *   udp       send each datagram back
 *
 * The others make their own load. For each line of input, they work for that many nanoseconds,
 * print "sample NANOSECONDS" for anything they time, and print "done OPERATIONS":
 *   timers    start, restart and cancel COUNT timers, then start them again and let them expire
 *   lateness  start one timer on an idle loop and time how late it fires
 *   posts     post to the loop from another thread
 *   files     keep DEPTH reads of SIZE bytes in flight
 *
 * A program that serves on THREADS loops at once lists "threads" among its jobs. A raw one that
 * never sleeps when SPIN is not 0 lists "spin". One that does WORK before each reply, as work.h
 * describes, lists "work"; "echo" is never given any.
 */
#ifndef BENCH_JOB_H
#define BENCH_JOB_H

#include <stddef.h>
#include <stdint.h>

struct job {
    const char *endpoint, *extra;
    size_t size, depth, count, threads;
    int64_t spin_ns;
};

/* A program's list of these ends with an empty one. */
struct job_handler {
    const char *name;
    void (*run)(void);
};

/* Set before a handler runs. */
extern struct job job;

/* `prepare`, if not NULL, runs before any job or description, and fails if nothing can work. */
int job_main(int argc, char **argv, const char *version, void (*prepare)(void),
             const struct job_handler *handlers);
void job_ready(void);
_Noreturn void job_fail(const char *what, const char *why);
/* Zeroed memory, or the end of the program. */
void *job_allocate(size_t count, size_t size);
/* A non-blocking socket bound to the endpoint. A stream socket listens, with TCP_NODELAY. */
int job_socket(int type);

/* What a server that reads for itself asks for at a time. */
enum { READ_SIZE = 256 * 1024 };

/* The size of the next pipelined reply, when `left` bytes remain to be answered. */
static inline size_t job_reply_size(size_t left)
{
    return left < job.size ? left : job.size;
}

/* Runs a job that makes its own load. `step` returns how many operations it did. */
void job_repeat(size_t (*step)(void *arg), void *arg);

/* What one loop's timers do for job_timers(). Delays are whole milliseconds. */
struct job_timer_calls {
    void (*start)(size_t index, unsigned delay_ms);
    void (*restart)(size_t index, unsigned delay_ms);
    void (*cancel)(size_t index);
    /* Runs the loop until no timer is left. Each one that fires adds 1 to job_timers_fired. */
    void (*run)(void);
};

extern size_t job_timers_fired;
void job_timers(const struct job_timer_calls *calls);

/* `wait` starts one timer, runs the loop, and returns now_ns() as the callback saw it. */
void job_lateness(int64_t (*wait)(int64_t delay_ns));

/* While `run` runs the loop, another thread calls `produce`, which posts the numbers from 0 to
 * JOB_POSTS - 1. Their callback calls job_post_arrived(), and ends the run when that returns 1. */
enum { JOB_POSTS = 100000 };
void job_posts(void *(*produce)(void *unused), void (*run)(void));
int job_post_arrived(uintptr_t number);

struct job_read {
    int fd;
    uint64_t offset;
    char *buffer; /* job.size bytes, for a loop that reads into the caller's memory */
    size_t index; /* below job.depth */
};

/* `start` begins a read whose callback calls job_read_done(); `run` runs until none is left. */
void job_files(void (*start)(struct job_read *read), void (*run)(void));
void job_read_done(struct job_read *read, const char *data, int64_t size);

#endif
