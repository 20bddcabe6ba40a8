/* The exit codes of tests/stream/activated. */
#ifndef TESTS_ACTIVATED_H
#define TESTS_ACTIVATED_H

enum {
    SERVED = 0,
    FAILED_TO_SERVE = 10,
    FOUND_NO_SOCKET,
    NOT_PRIVILEGED,
    CANNOT_START = 127, /* as the dynamic linker has it */
};

#endif
