/* Runs shell commands for rota-bench's tests. */
#ifndef TESTS_COMMAND_H
#define TESTS_COMMAND_H

#include <stdio.h>
#include <sys/types.h>

/* What the last command to be finished printed, on standard output and error. */
extern char output[65536];

struct command_run {
    pid_t pid;
    FILE *file;
};

struct command_run start(const char *command);
/* Fills `output` with what it has printed so far. */
void read_output(struct command_run running);
/* Waits for it, fills `output`, and returns its exit status. */
int finish(struct command_run running);
int run(const char *command);
void expect(const char *command, int status, const char *text);

#endif
