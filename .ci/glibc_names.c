/* What Debian's builds of Check, Jansson and libgcc take from glibc and musl lacks, so that the
 * suites can link. */
#define _GNU_SOURCE 1
#include <link.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* NOLINTBEGIN: glibc chose these names and parameters. */

int __vfprintf_chk(FILE *file, int level, const char *format, va_list arguments)
{
    return vfprintf(file, format, arguments);
}

int __vsnprintf_chk(char *text, size_t size, int level, size_t room, const char *format,
                    va_list arguments)
{
    return vsnprintf(text, size, format, arguments);
}

#define RETURN_WITH_ARGUMENTS(call) \
    va_list arguments;              \
    va_start(arguments, format);    \
    int result = (call);            \
    va_end(arguments);              \
    return result

int __printf_chk(int level, const char *format, ...)
{
    RETURN_WITH_ARGUMENTS(vprintf(format, arguments));
}

int __fprintf_chk(FILE *file, int level, const char *format, ...)
{
    RETURN_WITH_ARGUMENTS(vfprintf(file, format, arguments));
}

int __snprintf_chk(char *text, size_t size, int level, size_t room, const char *format, ...)
{
    RETURN_WITH_ARGUMENTS(vsnprintf(text, size, format, arguments));
}

char *__strncpy_chk(char *to, const char *from, size_t size, size_t room)
{
    return strncpy(to, from, size);
}

void __longjmp_chk(jmp_buf place, int value)
{
    longjmp(place, value);
}

/* These would unlock Check's mutex in a thread that is cancelled while it asserts. */

void __pthread_register_cancel(void *handler)
{
}

void __pthread_unregister_cancel(void *handler)
{
}

void __pthread_unwind_next(void *handler)
{
    abort();
}

/* The start of glibc's struct dl_find_object. The unwinder reads only `unwind_table`. */
struct found_object {
    unsigned long long flags;
    void *start, *end, *link_map, *unwind_table;
};

/* `start` holds the address that is looked for. */
static int look_in(struct dl_phdr_info *object, size_t size, void *arg)
{
    struct found_object *found = arg;
    int has_address = 0;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *part = &object->dlpi_phdr[i];
        size_t start = object->dlpi_addr + part->p_vaddr;
        has_address |= part->p_type == PT_LOAD && (size_t)found->start - start < part->p_memsz;
        if (part->p_type == PT_GNU_EH_FRAME)
            found->unwind_table = (void *)start;
    }
    if (!has_address)
        found->unwind_table = NULL;
    return has_address;
}

#ifndef __GLIBC__
int _dl_find_object(void *address, void *result)
{
    *(struct found_object *)result = (struct found_object){.start = address};
    return dl_iterate_phdr(look_in, result) ? 0 : -1;
}
#endif

/* NOLINTEND */
