#include "net/names/text_file.h"

#include "base/compiler.h"
#include "os/file.h"
#include "os/system.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SPACES " \t\r\n\v\f"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
/* Twice the longest tick of the clock that dates files. */
#define FILE_CLOCK_TICK (20 * MILLISECOND)

/* Any other error may pass, and treating it as an empty file would give wrong answers meanwhile. */
static bool means_no_file(int error)
{
    return error == -ENOENT || error == -ENOTDIR || error == -EACCES || error == -EPERM ||
           error == -ELOOP || error == -ENAMETOOLONG;
}

/* A file that was changed in this tick could change again and keep its date. Some file systems
 * count whole seconds. */
static bool is_recent(int64_t changed_at)
{
    int64_t tick = FILE_CLOCK_TICK + (changed_at % SECOND ? 0 : SECOND);
    int64_t now = file_clock_now();
    return changed_at > now - tick && changed_at < now + tick;
}

static int find_version(const char *path, struct file_version *version)
{
    union file_status status;
    int error = rota__file_perform(&(struct file_call){FILE_STAT, .path = path, .buffer = &status});
    const rota_file_info *info = &status.info;
    *version = (struct file_version){.is_known = true};
    if (error || info->type != ROTA_FILE_REGULAR)
        return means_no_file(error) ? 0 : error;
    if (info->size >= INT_MAX)
        return -EFBIG;
    *version = (struct file_version){!is_recent(info->changed_ns), info->device, info->inode,
                                     (int64_t)info->size, info->changed_ns};
    return 0;
}

/* Returns how many bytes it read. */
static int read_start(const char *path, char *buffer, int size)
{
    int fd = checked(open(path, O_RDONLY | FILE_OPEN_FLAGS));
    if (fd < 0)
        return means_no_file(fd) ? 0 : fd;
    int total = 0;
    int count;
    do {
        count = checked(read(fd, buffer + total, (size_t)(size - total)));
        total += LARGER(count, 0);
    } while (total < size && (count > 0 || count == -EINTR));
    close(fd);
    return count < 0 ? count : total;
}

int rota__text_file_read(struct memory *memory, const char *path, struct file_version *version,
                         char **result)
{
    *result = NULL;
    struct file_version now;
    int error = find_version(path, &now);
    if (error ||
        (version->is_known && version->device == now.device && version->inode == now.inode &&
         version->size == now.size && version->changed_at == now.changed_at))
        return error;
    char *text = memory_alloc(memory, (size_t)now.size + 1);
    if (!text)
        return -ENOMEM;
    int size = now.size ? read_start(path, text, (int)now.size) : 0;
    if (size < 0) {
        rota__memory_free(memory, text);
        return size;
    }
    text[size] = '\0';
    for (char *null = text; (null += strlen(null)) < text + size;)
        *null = '#';
    if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        memmove(text, text + strlen(BYTE_ORDER_MARK), (size_t)size + 1 - strlen(BYTE_ORDER_MARK));
    *version = now;
    *result = text;
    return 0;
}

static char *take_until(char **rest, const char *ends)
{
    char *start = *rest;
    if (!*start)
        return NULL;
    *rest += strcspn(start, ends);
    if (**rest)
        *(*rest)++ = '\0';
    return start;
}

char *rota__take_line(char **rest)
{
    return take_until(rest, "\n");
}

char *rota__take_word(char **rest)
{
    *rest += strspn(*rest, SPACES);
    return take_until(rest, SPACES);
}
