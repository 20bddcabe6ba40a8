/* Runs a rota loop inside GLib's, on the same thread. Copy this and glib-source.c as they are. */
#ifndef EXAMPLES_GLIB_SOURCE_H
#define EXAMPLES_GLIB_SOURCE_H

#include <glib.h>
#include <rota.h>

/* Makes a source for g_source_attach(), or returns a negative error. From then on the callbacks of
 * either loop may call the other library. If a rota callback or an async function runs a nested
 * GLib loop, as a modal dialog does, rota pauses until that loop has ended.
 *
 * If the loop fails, as it does for an unhandled rejection, `on_error` runs and the source removes
 * itself. Otherwise it stays, even while the loop has nothing to do. Destroy it before freeing the
 * loop. */
int loop_source_new(rota_loop *loop, rota_status_fn *on_error, void *arg, GSource **source);

#endif
