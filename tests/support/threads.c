#include "threads.h"

#include <dirent.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

int count_threads(void)
{
    DIR *tasks = opendir("/proc/self/task");
    if (!tasks)
        skip_test("there is no /proc/self/task to count threads in");
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(tasks)) != NULL;)
        count += entry->d_name[0] != '.';
    closedir(tasks);
    return count;
}

/* Counts the caller too; 0 where there is no /proc. */
static int threads_awake(void)
{
    int count = 0;
    glob_t found;
    if (glob("/proc/self/task/*/stat", 0, NULL, &found) != 0)
        return 0;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char state = 'S';
        FILE *file = fopen(found.gl_pathv[i], "r");
        if (file && fscanf(file, "%*[^)]) %c", &state) == 1)
            count += state != 'S';
        if (file)
            fclose(file);
    }
    globfree(&found);
    return count;
}

void let_threads_rest(void)
{
    for (int waits = 0; waits < 2000 && threads_awake() > 1; waits++)
        sleep_ms(1);
}

void assert_in_child(bool (*body)(void))
{
    pid_t child = fork();
    ck_assert_int_ge(child, 0);
    if (child == 0)
        _exit(!body());
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
}

bool signals_are_blocked(void)
{
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    return sigismember(&mask, SIGTERM) && sigismember(&mask, SIGINT) &&
           sigismember(&mask, SIGCHLD) && !sigismember(&mask, SIGSEGV);
}
