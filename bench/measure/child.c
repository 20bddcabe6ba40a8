#include "bench/measure/child.h"

#include "bench/common/clock.h"
#include "bench/common/sockets.h"
#include "bench/os/os.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { READY_SECONDS = 10, MAX_ARGUMENTS = 16 };

static const int fatal_signals[] = {SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGPIPE};

/* What a signal handler has to clean up. */
static volatile sig_atomic_t running;
static char directory[96];
static char paths[CHILD_FILES][sizeof directory + 8];

/* Safe in a signal handler. Returns the child's wait status. */
static int clean_up(void)
{
    int status = 0;
    pid_t pid = (pid_t)running;
    if (pid) {
        kill(-pid, SIGKILL);
        running = 0;
        waitpid(pid, &status, 0);
    }
    if (*directory) {
        for (size_t i = 0; i < CHILD_FILES; i++)
            unlink(paths[i]);
        rmdir(directory);
        *directory = '\0';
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

const char *child_file(enum child_file file, struct line *problem)
{
    static const char *const names[CHILD_FILES] = {
        [CHILD_SOCKET] = "socket", [CHILD_CERTIFICATE] = "key.pem"};
    if (!*directory) {
        const char *parent = getenv("TMPDIR");
        if (!parent || parent[0] != '/' || strlen(parent) > 64)
            parent = "/tmp";
        snprintf(directory, sizeof directory, "%s/rota-bench-XXXXXX", parent);
        if (!mkdtemp(directory)) {
            *problem = line_of("%s: %s", parent, strerror(errno));
            *directory = '\0';
            return NULL;
        }
    }
    snprintf(paths[file], sizeof paths[file], "%s/%s", directory, names[file]);
    return paths[file];
}

static bool fresh_path(struct endpoint *endpoint, struct line *problem)
{
    const char *path = child_file(CHILD_SOCKET, problem);
    if (path)
        *endpoint = endpoint_from(path);
    return path != NULL;
}

static bool free_port(int type, struct endpoint *endpoint, struct line *problem)
{
    *endpoint = endpoint_with_port(*endpoint, 0);
    int fd = socket_blocking(endpoint->any.sa_family, type);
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
                 const char *const *arguments, const struct cores *cores, struct line *problem)
{
    *child = (struct child){.channel.fd = -1};
    int ends[2];
    if (socket_pair(ends) < 0)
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
        os_die_with_parent();
        if (getppid() != parent)
            _exit(127);
        for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
            dup2(ends[1], fd);
        if (cores)
            cores_pin(pthread_self(), *cores);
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

void await_idle_process(pid_t pid)
{
    enum { IDLE_LOOKS = 3, MOST_LOOKS = 3000 };
    for (int looks = 0, idle = 0; idle < IDLE_LOOKS && looks < MOST_LOOKS; looks++) {
        sleep_ns(MILLISECOND);
        idle = process_is_running(pid) ? 0 : idle + 1;
    }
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
