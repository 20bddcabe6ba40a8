# The libraries, and what is installed with them.

lib_LTLIBRARIES = lib/librota.la
include_HEADERS = lib/rota.h

# For both libraries.
LIBRARY_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden $(DIRECT_CALL_CFLAGS)
LIBRARY_LDFLAGS = -version-info $(LIBRARY_VERSION) -no-undefined $(DIRECT_CALL_LDFLAGS)

lib_librota_la_CPPFLAGS = $(AM_CPPFLAGS)
lib_librota_la_CFLAGS = $(LIBRARY_CFLAGS)
lib_librota_la_LDFLAGS = $(LIBRARY_LDFLAGS)
lib_librota_la_LIBADD = $(LIBURING_LIBS) $(KQUEUE_LIBS) $(CARES_LIBS)
EXTRA_lib_librota_la_DEPENDENCIES = lib/librota.map
TLS_LINK_FLAGS = $(LIBRARY_LDFLAGS)
if HAVE_VERSION_SCRIPT
lib_librota_la_LDFLAGS += -Wl,--version-script=$(srcdir)/lib/librota.map
TLS_LINK_FLAGS += -Wl,--version-script=$(srcdir)/lib/librota-tls.map
endif

lib_librota_la_SOURCES = \
	lib/async/await.c \
	lib/async/cancel.c \
	lib/async/chain.c \
	lib/async/combine.c \
	lib/async/context.c \
	lib/async/context.h \
	lib/async/fibre.c \
	lib/async/fibre.h \
	lib/async/frame.c \
	lib/async/frame.h \
	lib/async/idle.c \
	lib/async/main.c \
	lib/async/promise.c \
	lib/async/promise.h \
	lib/async/promised.h \
	lib/async/records.c \
	lib/async/resolver.c \
	lib/async/sleep.c \
	lib/async/task.c \
	lib/async/unhandled.c \
	lib/async/value.c \
	lib/async/value.h \
	lib/async/waiters.c \
	lib/async/waiters.h \
	lib/base/blocks.c \
	lib/base/blocks.h \
	lib/base/clock.h \
	lib/base/compiler.h \
	lib/base/duration.c \
	lib/base/error.c \
	lib/base/histogram.h \
	lib/base/memory.c \
	lib/base/memory.h \
	lib/base/options.h \
	lib/base/queue.c \
	lib/base/queue.h \
	lib/base/slab.c \
	lib/base/slab.h \
	lib/base/version.c \
	lib/base/wheel.c \
	lib/base/wheel.h \
	lib/core/callback.h \
	lib/core/culprit.c \
	lib/core/culprit.h \
	lib/core/drain.c \
	lib/core/drain.h \
	lib/core/handle.c \
	lib/core/handle.h \
	lib/core/immediate.c \
	lib/core/loop.c \
	lib/core/loop.h \
	lib/core/meter.h \
	lib/core/monitor.c \
	lib/core/monitor.h \
	lib/core/operation.c \
	lib/core/operation.h \
	lib/core/phases.h \
	lib/core/poll.c \
	lib/core/prepare.c \
	lib/core/requests.h \
	lib/core/stats.c \
	lib/core/timer.c \
	lib/core/timer.h \
	lib/core/trace.c \
	lib/core/trim.c \
	lib/core/turn.c \
	lib/core/wake.c \
	lib/core/wake.h \
	lib/io/address.c \
	lib/io/address.h \
	lib/io/await/bytes.c \
	lib/io/await/bytes.h \
	lib/io/await/open.c \
	lib/io/await/read.c \
	lib/io/await/write.c \
	lib/io/connect.c \
	lib/io/dial.c \
	lib/io/dial.h \
	lib/io/file/async.c \
	lib/io/file/calls.c \
	lib/io/file/list.c \
	lib/io/file/order.c \
	lib/io/file/order.h \
	lib/io/file/request.c \
	lib/io/file/request.h \
	lib/io/file/transfer.c \
	lib/io/file/watch.c \
	lib/io/group/group.c \
	lib/io/group/group.h \
	lib/io/group/port.c \
	lib/io/listener/activation.c \
	lib/io/listener/listen.c \
	lib/io/listener/listener.c \
	lib/io/listener/listener.h \
	lib/io/names/lookup.c \
	lib/io/names/names.h \
	lib/io/names/race.c \
	lib/io/names/race.h \
	lib/io/names/settings.c \
	lib/io/notifier.h \
	lib/io/process/pipes.c \
	lib/io/process/pipes.h \
	lib/io/process/process.c \
	lib/io/signal/handler.c \
	lib/io/signal/handler.h \
	lib/io/signal/signal.c \
	lib/io/stream/config.c \
	lib/io/stream/deadline.c \
	lib/io/stream/describe.c \
	lib/io/stream/descriptor.c \
	lib/io/stream/dismiss.c \
	lib/io/stream/fds.c \
	lib/io/stream/filter.c \
	lib/io/stream/filter.h \
	lib/io/stream/input.c \
	lib/io/stream/output.c \
	lib/io/stream/output.h \
	lib/io/stream/pipe.c \
	lib/io/stream/printf.c \
	lib/io/stream/rate.c \
	lib/io/stream/rate.h \
	lib/io/stream/segments.c \
	lib/io/stream/segments.h \
	lib/io/stream/serve.c \
	lib/io/stream/stream.c \
	lib/io/stream/stream.h \
	lib/io/stream/write.c \
	lib/io/termination.c \
	lib/io/udp/open.c \
	lib/io/udp/receive.c \
	lib/io/udp/send.c \
	lib/io/udp/socket.c \
	lib/io/udp/udp.h \
	lib/io/watcher.c \
	lib/thread/channel.c \
	lib/thread/channel.h \
	lib/thread/inbox.c \
	lib/thread/inbox.h \
	lib/thread/job.c \
	lib/thread/lane.c \
	lib/thread/lane.h \
	lib/thread/pool.c \
	lib/thread/pool.h \
	lib/thread/thread.c \
	lib/thread/thread.h \
	lib/thread/worker.c
if HAVE_CARES
lib_librota_la_SOURCES += \
	lib/io/names/channel.c \
	lib/io/names/channel.h \
	lib/io/names/resolver.c
else
lib_librota_la_SOURCES += lib/io/names/no_resolver.c
endif

if HAVE_OPENSSL
lib_LTLIBRARIES += lib/librota-tls.la
include_HEADERS += lib/rota-tls.h
lib_librota_tls_la_SOURCES = \
	lib/tls/bio.c \
	lib/tls/context.c \
	lib/tls/query.c \
	lib/tls/session.c \
	lib/tls/tickets.c \
	lib/tls/tls.h
lib_librota_tls_la_CFLAGS = $(LIBRARY_CFLAGS) $(OPENSSL_CFLAGS)
lib_librota_tls_la_LDFLAGS = $(TLS_LINK_FLAGS)
lib_librota_tls_la_LIBADD = lib/librota.la $(OPENSSL_LIBS)
endif

EXTRA_DIST += lib/librota.abi lib/librota.map lib/librota-tls.abi lib/librota-tls.map \
	lib/rota-config.cmake.in lib/rota-config-version.cmake.in

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = lib/rota.pc
if HAVE_OPENSSL
pkgconfig_DATA += lib/rota-tls.pc
endif

# Made here rather than by configure, which leaves directories unexpanded.
cmakedir = $(libdir)/cmake/rota
cmake_DATA = lib/rota-config.cmake lib/rota-config-version.cmake
CLEANFILES += $(cmake_DATA)
FILL_TEMPLATE = $(SED) -e 's|[@]libdir@|$(libdir)|g' -e 's|[@]includedir@|$(includedir)|g' \
	-e 's|[@]version@|$(VERSION)|g' -e 's|[@]tls_libs@|$(OPENSSL_LIBS)|g' \
	-e 's|[@]rota_libs@|$(LIBURING_LIBS) $(KQUEUE_LIBS) $(CARES_LIBS) $(LIBS)|g' $(srcdir)/$@.in >$@

lib/rota-config.cmake: lib/rota-config.cmake.in Makefile
	$(AM_V_GEN)$(FILL_TEMPLATE)
lib/rota-config-version.cmake: lib/rota-config-version.cmake.in Makefile
	$(AM_V_GEN)$(FILL_TEMPLATE)

update-abi: $(lib_LTLIBRARIES)
	for library in $(lib_LTLIBRARIES); do name=`basename $$library .la`; \
	    srcdir='$(srcdir)' VERSION='$(VERSION)' MAKE='$(MAKE)' CC='$(CC)' \
	    $(srcdir)/tools/update-abi $${name#lib} || exit; \
	done
.PHONY: update-abi
