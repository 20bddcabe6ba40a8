/* Notifiers: descriptors that poll readable when a file has changed or a child has exited. */
#ifndef ROTA_OS_NOTIFY_H
#define ROTA_OS_NOTIFY_H

#include "rota.h"

#include <sys/types.h>

/* Beside ROTA_FILE_CHANGED and ROTA_FILE_ENTRIES: the path may name something else now. */
enum { CHANGE_IDENTITY = 256 };
/* In place of a key: changes were lost, so any watch may have had any. */
enum { EVERY_WATCH = -1 };

struct change {
    int key;
    int events;
    const char *name; /* or NULL; lent until the batch is read again */
};

/* The target of a path gives every change, and links to it are followed. The others are steps on
 * the way to a target, which need give only CHANGE_IDENTITY. */
enum watch_role { WATCH_TARGET, WATCH_DIRECTORY_STEP, WATCH_LINK_STEP, WATCH_FILE_STEP };

enum { CHANGE_BATCH = 256 };

struct change_batch {
    struct change changes[CHANGE_BATCH];
    _Alignas(max_align_t) char names[CHANGE_BATCH * 16];
};

/* Returns a notifier for any number of paths. */
int rota__changes_open(void);
/* Returns a key, which is not negative. Two watches of one file may share theirs, and their events.
 * -ENOTSUP if the system does not watch such a step. */
int rota__changes_add(int notifier, const char *path, enum watch_role role);
bool rota__changes_same_file(int key, int other_key);
/* `forked`, here and below: the kernel's objects are the parent's. */
void rota__changes_remove(int notifier, int key, bool forked);
/* Returns how many were stored, without waiting. */
int rota__changes_read(int notifier, struct change_batch *batch);

/* Returns a notifier of the child's exit; -ESRCH if it is too late for one. */
int rota__exit_notifier(pid_t child);

void rota__notifier_close(int notifier, bool forked);

#endif
