/* The C++ runtime's record of the exceptions that a thread is throwing or handling. The runtime
 * expects handlers to end in the reverse of the order in which they began, which is true only
 * within one stack. */
#ifndef ROTA_ASYNC_EXCEPTIONS_H
#define ROTA_ASYNC_EXCEPTIONS_H

#include <stdbool.h>
#include <stddef.h>

/* __cxa_eh_globals, of the Itanium C++ ABI. */
struct exceptions {
    void *caught;
    unsigned uncaught;
#if defined(__ARM_EABI__) && !defined(__ARM_DWARF_EH__) && !defined(__USING_SJLJ_EXCEPTIONS__)
    void *propagating; /* set only while `uncaught` is not 0 */
#endif
};

typedef struct exceptions *exceptions_fn(void);

#ifdef __ELF__
__attribute__((weak, visibility("default"))) exceptions_fn __cxa_get_globals;

static inline exceptions_fn *find_exceptions_fn(void)
{
    return __cxa_get_globals;
}
#else
#include <dlfcn.h>

/* Mach-O's linker wants a library that defines even a weak symbol. */
static inline exceptions_fn *find_exceptions_fn(void)
{
    static exceptions_fn *_Atomic found;
    if (!found)
        found = (exceptions_fn *)dlsym(RTLD_DEFAULT, "__cxa_get_globals");
    return found;
}
#endif

/* NULL in a program that has no C++ runtime. */
static inline struct exceptions *thread_exceptions(void)
{
    exceptions_fn *get = find_exceptions_fn();
    return get ? get() : NULL;
}

static inline bool has_exceptions(const struct exceptions *exceptions)
{
    return exceptions->caught || exceptions->uncaught;
}

static inline struct exceptions take_exceptions(struct exceptions *exceptions)
{
    struct exceptions taken = *exceptions;
    *exceptions = (struct exceptions){0};
    return taken;
}

#endif
