LIBRARY_FILES += \
	lib/system/await_ready.c \
	lib/system/file/async.c \
	lib/system/file/calls.c \
	lib/system/file/list.c \
	lib/system/file/order.c \
	lib/system/file/order.h \
	lib/system/file/path_walk.c \
	lib/system/file/path_walk.h \
	lib/system/file/request.c \
	lib/system/file/request.h \
	lib/system/file/transfer.c \
	lib/system/file/watch.c \
	lib/system/file/watch_table.c \
	lib/system/file/watch_table.h \
	lib/system/notifier.h \
	lib/system/process/descriptors.c \
	lib/system/process/descriptors.h \
	lib/system/process/process.c \
	lib/system/signal/handler.c \
	lib/system/signal/handler.h \
	lib/system/signal/signal.c \
	lib/system/termination.c \
	lib/system/watcher.c \
	lib/system/watcher.h
