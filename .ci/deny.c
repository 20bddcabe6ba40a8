/* Runs a program with some system calls failing: deny EPERM|ENOSYS CALL[,CALL...] PROGRAM... */
#include <errno.h>
#include <seccomp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int fail(const char *what, int error)
{
    fprintf(stderr, "deny: %s: %s\n", what, strerror(error));
    return 99; /* Automake's "hard error" */
}

int main(int argc, char **argv)
{
    if (argc < 4 || (strcmp(argv[1], "EPERM") != 0 && strcmp(argv[1], "ENOSYS") != 0))
        return fail("usage: deny EPERM|ENOSYS CALL[,CALL...] PROGRAM...", EINVAL);
    int denial = strcmp(argv[1], "EPERM") == 0 ? EPERM : ENOSYS;

    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    if (!filter)
        return fail("filter", ENOMEM);
    for (char *call = strtok(argv[2], ","); call; call = strtok(NULL, ",")) {
        int number = seccomp_syscall_resolve_name(call);
        int error = seccomp_rule_add(filter, SCMP_ACT_ERRNO(denial), number, 0);
        if (error)
            return fail(call, -error);
    }
    int error = seccomp_load(filter);
    if (error)
        return fail("filter", -error);

    execv(argv[3], argv + 3);
    return fail(argv[3], errno);
}
