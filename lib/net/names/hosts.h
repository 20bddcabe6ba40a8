/* The hosts file, indexed by name. */
#ifndef ROTA_NET_NAMES_HOSTS_H
#define ROTA_NET_NAMES_HOSTS_H

#include "base/list.h"
#include "net/names/names.h"
#include "net/names/text_file.h"

/* All zero is a file that has yet to be read. */
struct hosts {
    struct file_version version;
    char *text;                  /* which the entries point into */
    struct hosts_entry *entries; /* one for each name on each line */
    size_t count;
    struct lifo *buckets; /* `count` of them, each in the file's order */
};

/* Gives the look-up the addresses that the file has for its name now, if there are any. */
int rota__hosts_find(rota_loop *loop, struct hosts *hosts, struct lookup *lookup, int family);
void rota__hosts_free(struct memory *memory, struct hosts *hosts);

#endif
