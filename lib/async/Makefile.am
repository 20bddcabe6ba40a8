LIBRARY_FILES += \
	lib/async/adopt.c \
	lib/async/await.c \
	lib/async/cancel.c \
	lib/async/chain.c \
	lib/async/combine.c \
	lib/async/context.c \
	lib/async/context.h \
	lib/async/fibre.c \
	lib/async/fibre.h \
	lib/async/main.c \
	lib/async/promise.c \
	lib/async/promise.h \
	lib/async/promised.c \
	lib/async/promised.h \
	lib/async/reference.c \
	lib/async/resolver.c \
	lib/async/sleep.c \
	lib/async/value.c \
	lib/async/value.h \
	lib/async/waiters.c \
	lib/async/waiters.h
