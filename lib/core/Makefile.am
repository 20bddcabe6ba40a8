LIBRARY_FILES += \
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
	lib/core/wake.h
