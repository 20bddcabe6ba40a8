#include "tests/bench/command.h"

#include <check.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

char output[65536];

struct command_run start(const char *command)
{
    FILE *file = tmpfile();
    ck_assert_ptr_nonnull(file);
    pid_t pid = fork();
    if (pid == 0) {
        dup2(fileno(file), STDOUT_FILENO);
        dup2(fileno(file), STDERR_FILENO);
        execl("/bin/sh", "sh", "-c", command, (char *)NULL);
        _exit(127);
    }
    ck_assert_int_gt(pid, 0);
    return (struct command_run){pid, file};
}

void read_output(struct command_run running)
{
    ssize_t size = pread(fileno(running.file), output, sizeof output - 1, 0);
    ck_assert_int_ge(size, 0);
    output[size] = '\0';
}

int finish(struct command_run running)
{
    int status = 0;
    waitpid(running.pid, &status, 0);
    read_output(running);
    fclose(running.file);
    ck_assert_msg(WIFEXITED(status), "%.1500s", output);
    return WEXITSTATUS(status);
}

int run(const char *command)
{
    return finish(start(command));
}

void expect(const char *command, int status, const char *text)
{
    ck_assert_msg(run(command) == status && strstr(output, text), "%s: %.1500s", command, output);
}
