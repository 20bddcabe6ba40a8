/* rota's side of each job in common/job.h: the public API, with default options. */
#ifndef BENCH_SERVE_H
#define BENCH_SERVE_H

#include <rota.h>

/* What `rota-bench job` runs. */
int serve_main(int argc, char **argv);

extern rota_loop *serve_loop;
/* Ends the program if `result` is an error. */
void serve_check(int result, const char *what);
void serve_run_loop(void);

void serve_echo(void);
void serve_pipeline(void);
void serve_awaited_frames(void);
void serve_frames(void);
void serve_tls(void);
void serve_proxy(void);
void serve_watchers(void);
void serve_fanout(void);
void serve_timers(void);
void serve_lateness(void);
void serve_udp(void);
void serve_posts(void);
void serve_files(void);

#endif
