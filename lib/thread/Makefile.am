LIBRARY_FILES += \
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
