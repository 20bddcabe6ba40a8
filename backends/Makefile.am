# The backends.

LIBRARY_FILES += \
	backends/attempt.c \
	backends/attempt.h \
	backends/backend.h \
	backends/readiness.c \
	backends/readiness.h \
	backends/select.c \
	backends/uring.h
if ON_LINUX
LIBRARY_FILES += backends/epoll.c
endif
if HAVE_KQUEUE
LIBRARY_FILES += backends/kqueue.c
endif
if HAVE_LIBURING
LIBRARY_FILES += \
	backends/uring/buffers.c \
	backends/uring/buffers.h \
	backends/uring/completions.c \
	backends/uring/file.c \
	backends/uring/host.c \
	backends/uring/requests.c \
	backends/uring/ring.c \
	backends/uring/ring.h \
	backends/uring/set.c \
	backends/uring/set.h \
	backends/uring/wait.c
endif
