#include "os/descriptor.h"

#include "os/system.h"
#ifdef __linux__
#include "os/linux_calls.h"
#endif

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef F_KINFO
#include <sys/user.h>
#endif

/* Each descriptor's marks. */
enum { CLAIMED = 1, UNBLOCKED = 2, MARK_BITS = 2, ALL_MARKS = 3, MARKS_PER_WORD = 16 };
/* Higher numbers go unrecorded. Only the pages of the table that are used cost memory. */
enum { RECORDED_DESCRIPTORS = 1 << 22 };
/* dup(2) takes the lowest free number, and what is inherited or opened early is low too. */
enum { SEARCHED_FOR_COPIES = 64 };

static atomic_uint marks[RECORDED_DESCRIPTORS / MARKS_PER_WORD];
static atomic_int words_used;

/* A child may close its copies as it likes, and must leave the parent's flags alone. */
static void forget_marks(void)
{
    for (int word = 0; word < words_used; word++)
        marks[word] = 0;
}

static void forget_marks_at_fork(void)
{
    pthread_atfork(NULL, NULL, forget_marks);
}

/* Returns the marks that `fd` had before. */
static unsigned add_mark(int fd, unsigned mark)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (fd < 0 || fd >= RECORDED_DESCRIPTORS)
        return 0;
    int word = fd / MARKS_PER_WORD;
    int shift = fd % MARKS_PER_WORD * MARK_BITS;
    for (int used = words_used; used <= word;) {
        pthread_once(&once, forget_marks_at_fork);
        atomic_compare_exchange_weak(&words_used, &used, word + 1);
    }
    return atomic_fetch_or(&marks[word], mark << shift) >> shift & ALL_MARKS;
}

static unsigned take_marks(int fd)
{
    if (fd < 0 || fd >= RECORDED_DESCRIPTORS)
        return 0;
    int shift = fd % MARKS_PER_WORD * MARK_BITS;
    unsigned others = ~((unsigned)ALL_MARKS << shift);
    return atomic_fetch_and(&marks[fd / MARKS_PER_WORD], others) >> shift & ALL_MARKS;
}

int rota__descriptor_claim(int fd)
{
    return add_mark(fd, CLAIMED) & CLAIMED ? -EEXIST : 0;
}

void rota__descriptor_take_over(int fd, bool is_socket)
{
    if (fd > STDERR_FILENO)
        fcntl(fd, F_SETFD, FD_CLOEXEC);
    rota__forbid_sigpipe(fd);
#ifdef __APPLE__
    /* There, a send waits for room whatever MSG_DONTWAIT says. */
    if (is_socket)
        rota__descriptor_unblock(fd);
#else
    (void)is_socket;
#endif
}

void rota__descriptor_release(int fd)
{
    if (take_marks(fd) & UNBLOCKED)
        rota__set_blocking(fd, true);
}

void rota__descriptor_close(int fd)
{
    rota__descriptor_release(fd);
    close(fd);
}

bool rota__descriptor_is_blocking(int fd)
{
    return !(fcntl(fd, F_GETFL) & O_NONBLOCK);
}

void rota__descriptor_unblock(int fd)
{
    if (rota__set_blocking(fd, false) > 0)
        add_mark(fd, UNBLOCKED);
}

#ifdef F_KINFO

static bool describe(int fd, int type, struct kinfo_file *file)
{
    file->kf_structsize = sizeof *file;
    return fcntl(fd, F_KINFO, file) == 0 && file->kf_type == type;
}

/* The kernel keeps both ends in one structure, with the one for reading first. */
static int direction_of_pipe(int fd)
{
    struct kinfo_file file;
    if (!describe(fd, KF_TYPE_PIPE, &file))
        return O_RDWR;
    return file.kf_un.kf_pipe.kf_pipe_addr < file.kf_un.kf_pipe.kf_pipe_peer ? O_RDONLY : O_WRONLY;
}

/* The same for all copies of a socket, and for no other descriptor; 0 if that is unknown. */
static uint64_t identity_of_socket(int fd)
{
    struct kinfo_file file;
    return describe(fd, KF_TYPE_SOCKET, &file) ? file.kf_un.kf_sock.kf_sock_pcb : 0;
}

#else

static int direction_of_pipe(int fd)
{
    (void)fd;
    return O_RDWR;
}

static bool get_status(int fd, struct stat *status)
{
#ifdef AT_EMPTY_PATH
    /* The descriptor may be another thread's. ThreadSanitizer would report fstat(2) as a race. */
    return fstatat(fd, "", status, AT_EMPTY_PATH) == 0;
#else
    return fstat(fd, status) == 0;
#endif
}

/* The other BSDs and macOS give TCP sockets no inode. */
static uint64_t identity_of_socket(int fd)
{
    struct stat status;
    return get_status(fd, &status) && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

#endif

int rota__descriptor_direction(int fd)
{
    int mode = fcntl(fd, F_GETFL) & O_ACCMODE;
    struct stat status;
    /* A named pipe has links, and is open both ways only if that was asked for. */
    if (mode != O_RDWR || fstat(fd, &status) < 0 || !S_ISFIFO(status.st_mode) || status.st_nlink)
        return mode;
    /* FreeBSD's popen(3) can give a child one end as both its input and its output. */
    if (fd <= STDERR_FILENO)
        return fd == STDIN_FILENO ? O_RDONLY : O_WRONLY;
    return direction_of_pipe(fd);
}

/* Those that are not open get POLLNVAL. macOS looks at a number only if an event is asked for. */
static void find_open_numbers(struct pollfd *entries, int first, int count)
{
    for (int i = 0; i < count; i++)
        entries[i] = (struct pollfd){.fd = first + i, .events = POLLIN};
    poll(entries, (nfds_t)count, 0);
}

size_t rota__descriptors_free(size_t enough)
{
    enum { BATCH = 512 };
    long limit = sysconf(_SC_OPEN_MAX);
    size_t found = 0;
    if (limit < 0 || limit > INT_MAX - BATCH)
        limit = INT_MAX - BATCH;
    /* From the top, where most of the free numbers are. */
    for (int end = (int)limit; end > 0 && found < enough; end -= BATCH) {
        struct pollfd entries[BATCH];
        int count = end < BATCH ? end : BATCH;
        find_open_numbers(entries, end - count, count);
        for (int i = 0; i < count; i++)
            found += (entries[i].revents & POLLNVAL) != 0;
    }
    return found;
}

static bool is_open_below(int fd, int limit)
{
    if (fd <= STDERR_FILENO)
        return true;
    uint64_t identity = identity_of_socket(fd);
    if (!identity)
        return false;
    struct pollfd others[SEARCHED_FOR_COPIES];
    find_open_numbers(others, 0, limit);
    for (int other = 0; other < limit; other++) {
        if (other != fd && !(others[other].revents & POLLNVAL) &&
            identity_of_socket(other) == identity)
            return true;
    }
    return false;
}

bool rota__socket_has_copy(int fd)
{
    return is_open_below(fd, SEARCHED_FOR_COPIES);
}

bool rota__socket_is_standard_stream(int fd)
{
    return is_open_below(fd, STDERR_FILENO + 1);
}

static bool has_hung_up(int fd)
{
    struct pollfd entry = {fd, POLLIN, 0};
    return poll(&entry, 1, 0) > 0 && entry.revents & POLLHUP;
}

#ifdef __linux__

static bool names_file(int fd, const struct stat *file)
{
    struct stat status;
    return get_status(fd, &status) && status.st_dev == file->st_dev &&
           status.st_ino == file->st_ino;
}

/* 0 for what is not a terminal. A name such as /dev/tty may lead to another one by now. */
static unsigned terminal_device(int fd)
{
    unsigned device = 0;
    return ioctl(fd, TIOCGDEV, &device) == 0 ? device : 0;
}

int rota__descriptor_reopen(int fd)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return -errno;
    unsigned number;
    /* Opening a pseudo-terminal's master again would make a new terminal. */
    bool is_terminal = isatty(fd) && ioctl(fd, TIOCGPTN, &number) < 0;
    if (!is_terminal && !S_ISFIFO(status.st_mode))
        return -ENOTSUP;
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    int mode = fcntl(fd, F_GETFL) & O_ACCMODE;
    int own = checked(open(path, mode | O_NONBLOCK | O_CLOEXEC | O_NOCTTY));
    if (own < 0)
        return own;
    /* A named pipe that is opened after its last writer has left never polls as ended. */
    bool is_same = is_terminal ? terminal_device(own) == terminal_device(fd) : !has_hung_up(fd);
    if (is_same && names_file(own, &status))
        return own;
    close(own);
    return -ENOTSUP;
}

#else

int rota__descriptor_reopen(int fd)
{
    (void)fd;
    return -ENOTSUP; /* there, /dev/fd only makes copies */
}

#endif

static ssize_t transfer(int fd, const struct iovec *vectors, int count, bool writing)
{
    return writing ? writev(fd, vectors, count) : readv(fd, vectors, count);
}

static ssize_t transfer_shared(int fd, const struct iovec *vectors, int count, bool writing)
{
    ssize_t result;
#ifdef RWF_NOWAIT
    result = (writing ? pwritev2 : preadv2)(fd, vectors, count, -1, RWF_NOWAIT);
    if (result >= 0 || errno == EAGAIN)
        return result;
#endif
    /* The last resort: others can see the flag, but only during this call. */
    bool was_blocking = rota__set_blocking(fd, false) > 0;
    result = transfer(fd, vectors, count, writing);
    int error = errno;
    if (was_blocking)
        rota__set_blocking(fd, true);
    errno = error;
    return result;
}

ssize_t rota__descriptor_read(int fd, bool shared, const struct iovec *vector)
{
    ssize_t result = (shared ? transfer_shared : transfer)(fd, vector, 1, false);
    if (result >= 0 || errno != EIO)
        return result;
    /* This is how Linux tells a master that the last slave has closed. */
    if (has_hung_up(fd))
        return 0;
    errno = EIO;
    return -1;
}

ssize_t rota__descriptor_write(int fd, bool shared, const struct iovec *vectors, int count)
{
    ssize_t result = (shared ? transfer_shared : transfer)(fd, vectors, count, true);
    /* A master whose slave has gone stays full, and yet always polls as ready. */
    if (result < 0 && errno == EAGAIN)
        errno = has_hung_up(fd) ? EPIPE : EAGAIN;
    return result;
}
