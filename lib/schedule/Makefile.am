LIBRARY_FILES += \
	lib/schedule/frame.c \
	lib/schedule/frame.h \
	lib/schedule/idle.c \
	lib/schedule/observer.c \
	lib/schedule/task.c
