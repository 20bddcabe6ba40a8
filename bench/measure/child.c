#include "bench/measure/child.h"

#include "bench/common/clock.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { READY_SECONDS = 10, MAX_ARGUMENTS = 16 };

static const int fatal_signals[] = {SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGPIPE};

/* What a signal handler has to clean up. */
static volatile sig_atomic_t running;
static char socket_directory[96];
static char socket_path[sizeof socket_directory + 8];

/* Safe in a signal handler. Returns the child's wait status. */
static int clean_up(void)
{
    int status = 0;
    pid_t pid = running;
    if (pid) {
        kill(-pid, SIGKILL);
        running = 0;
        waitpid(pid, &status, 0);
    }
    if (*socket_directory) {
        unlink(socket_path);
        rmdir(socket_directory);
        *socket_directory = '\0';
    }
    return status;
}

static void on_fatal_signal(int number)
{
    clean_up();
    signal(number, SIG_DFL);
    raise(number);
}

void child_guard_signals(void)
{
    struct sigaction action = {.sa_handler = on_fatal_signal};
    sigfillset(&action.sa_mask);
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++) {
        struct sigaction before;
        sigaction(fatal_signals[i], NULL, &before);
        /* nohup(1) must keep working. */
        if (fatal_signals[i] != SIGHUP || before.sa_handler != SIG_IGN)
            sigaction(fatal_signals[i], &action, NULL);
    }
}

static bool fresh_path(struct endpoint *endpoint, struct line *problem)
{
    const char *parent = getenv("TMPDIR");
    if (!parent || parent[0] != '/' || strlen(parent) > 64)
        parent = "/tmp";
    snprintf(socket_directory, sizeof socket_directory, "%s/rota-bench-XXXXXX", parent);
    if (!mkdtemp(socket_directory))
        return FAIL(problem, "%s: %s", parent, strerror(errno));
    snprintf(socket_path, sizeof socket_path, "%s/socket", socket_directory);
    *endpoint = endpoint_from(socket_path);
    return true;
}

static bool free_port(int type, struct endpoint *endpoint, struct line *problem)
{
    *endpoint = endpoint_with_port(*endpoint, 0);
    int fd = socket(endpoint->any.sa_family, type | SOCK_CLOEXEC, 0);
    bool found = fd >= 0 && bind(fd, &endpoint->any, endpoint->length) == 0 &&
                 getsockname(fd, &endpoint->any, &endpoint->length) == 0;
    if (!found)
        *problem = line_of("no free port: %s", strerror(errno));
    if (fd >= 0)
        close(fd);
    return found;
}

bool child_endpoint(const struct scenario *scenario, struct endpoint *endpoint,
                    struct line *problem)
{
    if (scenario_get(scenario, AXIS_TRANSPORT, TRANSPORT_TCP) == TRANSPORT_UNIX)
        return fresh_path(endpoint, problem);
    bool datagrams = scenario->workload->traffic == TRAFFIC_DATAGRAMS;
    return free_port(datagrams ? SOCK_DGRAM : SOCK_STREAM, endpoint, problem);
}

static _Noreturn void become(const struct contender *contender, const char *const *arguments)
{
    const char *argv[MAX_ARGUMENTS] = {contender->program};
    size_t count = 1;
    if (contender->kind == KIND_ROTA)
        argv[count++] = "job";
    while (*arguments)
        argv[count++] = *arguments++;
    if (contender->backend)
        setenv("ROTA_BACKEND", contender->backend, 1);
    execvp(argv[0], (char *const *)argv);
    fprintf(stderr, "%s: %s\n", argv[0], strerror(errno));
    _exit(127);
}

bool child_start(struct child *child, const struct contender *contender,
                 const char *const *arguments, const cpu_set_t *cores, struct line *problem)
{
    *child = (struct child){.channel.fd = -1};
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return FAIL(problem, "socketpair: %s", strerror(errno));

    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    pid_t parent = getpid();
    pid_t pid = fork();
    int error = errno;
    if (pid == 0) {
        setpgid(0, 0);
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
            _exit(127);
        for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
            dup2(ends[1], fd);
        if (cores)
            sched_setaffinity(0, sizeof *cores, cores);
        sigprocmask(SIG_SETMASK, &before, NULL);
        become(contender, arguments);
    }
    if (pid > 0) {
        /* Its own group, so that whatever it starts is stopped with it. */
        setpgid(pid, pid);
        running = child->pid = pid;
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
    close(ends[1]);
    child->channel.fd = ends[0];
    return pid > 0 || FAIL(problem, "fork: %s", strerror(error));
}

bool child_await_ready(struct child *child, struct line *problem)
{
    int64_t deadline = now_ns() + READY_SECONDS * SECOND;
    *problem = line_of("it did not print 'ready'");
    while (channel_read(&child->channel, deadline, problem))
        if (strcmp(problem->text, "ready") == 0)
            return true;
    return false;
}

void child_pause(const struct child *child)
{
    siginfo_t change;
    kill(-child->pid, SIGSTOP);
    waitid(P_PID, child->pid, &change, WSTOPPED | WEXITED | WNOWAIT);
}

void child_resume(const struct child *child)
{
    kill(-child->pid, SIGCONT);
}

struct line child_stop(struct child *child)
{
    int status = clean_up();
    struct line last_words = {""};
    if (child->channel.fd >= 0) {
        int64_t deadline = now_ns() + 100 * MILLISECOND;
        while (channel_read(&child->channel, deadline, &last_words))
            continue;
        channel_close(&child->channel);
    }
    if (WIFSIGNALED(status) && WTERMSIG(status) != SIGKILL)
        return line_of("it died: %s", strsignal(WTERMSIG(status)));
    return WIFEXITED(status) ? last_words : line_of("%s", "");
}
