# The backends, and in os/, the other things that differ by kernel.

lib_librota_la_SOURCES += \
	backends/attempt.c \
	backends/attempt.h \
	backends/backend.h \
	backends/os/cpu.c \
	backends/os/cpu.h \
	backends/os/datagram.c \
	backends/os/datagram.h \
	backends/os/datagram_options.c \
	backends/os/file.c \
	backends/os/file.h \
	backends/os/notify.h \
	backends/os/spawn.c \
	backends/os/spawn.h \
	backends/os/spawn_waiter.c \
	backends/os/stack.c \
	backends/os/stack.h \
	backends/os/system.c \
	backends/os/system.h \
	backends/readiness.c \
	backends/readiness.h \
	backends/select.c \
	backends/table.c \
	backends/uring.h
if ON_LINUX
lib_librota_la_SOURCES += \
	backends/epoll.c \
	backends/os/file_linux.c \
	backends/os/notify_linux.c
else
lib_librota_la_SOURCES += backends/os/notify_kqueue.c
endif
if HAVE_KQUEUE
lib_librota_la_SOURCES += backends/kqueue.c
endif
if HAVE_LIBURING
lib_librota_la_SOURCES += \
	backends/uring/buffers.c \
	backends/uring/buffers.h \
	backends/uring/completions.c \
	backends/uring/file.c \
	backends/uring/requests.c \
	backends/uring/ring.c \
	backends/uring/ring.h
endif
