LIBRARY_FILES += \
	lib/base/assert.h \
	lib/base/blocks.c \
	lib/base/blocks.h \
	lib/base/clock.h \
	lib/base/compiler.h \
	lib/base/duration.c \
	lib/base/error.c \
	lib/base/histogram.h \
	lib/base/list.h \
	lib/base/memory.c \
	lib/base/memory.h \
	lib/base/options.h \
	lib/base/queue.c \
	lib/base/queue.h \
	lib/base/slab.c \
	lib/base/slab.h \
	lib/base/text.h \
	lib/base/version.c \
	lib/base/wheel.c \
	lib/base/wheel.h
