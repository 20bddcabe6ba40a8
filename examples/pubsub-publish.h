/* Taking messages to the subscribers on every loop. */
#ifndef EXAMPLES_PUBSUB_PUBLISH_H
#define EXAMPLES_PUBSUB_PUBLISH_H

#include "pubsub-command.h"

#include <rota.h>

bool is_publish(const struct command *command);
/* Publishes the run of PUBLISH commands at the start of `data`, and returns how many bytes that
 * was, or 0 for want of memory. The publisher is paused until each has been answered. */
size_t publish(rota_stream publisher, const char *data, size_t size);

#endif
