LIBRARY_FILES += \
	lib/stream/await_read.c \
	lib/stream/await_write.c \
	lib/stream/bytes.c \
	lib/stream/bytes.h \
	lib/stream/config.c \
	lib/stream/deadline.c \
	lib/stream/describe.c \
	lib/stream/descriptor.c \
	lib/stream/dismiss.c \
	lib/stream/fds.c \
	lib/stream/filter.c \
	lib/stream/filter.h \
	lib/stream/input.c \
	lib/stream/output.c \
	lib/stream/output.h \
	lib/stream/pipe.c \
	lib/stream/printf.c \
	lib/stream/rate.c \
	lib/stream/rate.h \
	lib/stream/segments.c \
	lib/stream/segments.h \
	lib/stream/serve.c \
	lib/stream/stream.c \
	lib/stream/stream.h \
	lib/stream/write.c
