/* A configuration file that is read again only when it has changed, and the words in its text. */
#ifndef ROTA_NET_NAMES_TEXT_FILE_H
#define ROTA_NET_NAMES_TEXT_FILE_H

#include "base/memory.h"

/* Which contents a file had when it was read. All zero matches no file. */
struct file_version {
    bool is_known;
    uint64_t device;
    uint64_t inode;
    int64_t size;
    int64_t changed_at;
};

/* If the file is not as `version` says, stores its text for the caller to free, and updates
 * `version`. Otherwise stores NULL. The text has no null byte but its last, and no byte order mark.
 * A file that is missing, forbidden or not regular is empty. An error changes nothing. */
int rota__text_file_read(struct memory *memory, const char *path, struct file_version *version,
                         char **text);

/* Each cuts the next piece off `*rest` and returns it, or NULL at the end. */
char *rota__take_line(char **rest);
char *rota__take_word(char **rest);

#endif
