LIBRARY_FILES += \
	lib/thread/inbox.c \
	lib/thread/inbox.h \
	lib/thread/job.c \
	lib/thread/lane.c \
	lib/thread/lane.h \
	lib/thread/pool.c \
	lib/thread/pool.h \
	lib/thread/post_queue.h \
	lib/thread/post_receive.c \
	lib/thread/post_send.c \
	lib/thread/thread.c \
	lib/thread/thread.h \
	lib/thread/worker.c \
	lib/thread/worker.h
