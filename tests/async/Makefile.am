SUITES += \
	tests/async/awaitable_test \
	tests/async/browser_test \
	tests/async/cancel_test \
	tests/async/channel_test \
	tests/async/context_test \
	tests/async/function_test \
	tests/async/promise_test \
	tests/async/scope_test \
	tests/async/semaphore_test \
	tests/async/shared_channel_test

# The shared library hides this file's functions. The flags give its object a name of its own.
tests_async_context_test_SOURCES = tests/async/context_test.c lib/async/context.c
tests_async_context_test_CFLAGS = $(AM_CFLAGS)

if HAVE_SWAPCONTEXT
SUITES += tests/async/portable_context_test
tests_async_portable_context_test_SOURCES = $(tests_async_context_test_SOURCES)
tests_async_portable_context_test_CFLAGS = $(AM_CFLAGS) -DROTA_PORTABLE_SWITCH
endif

SUITES += tests/async/frame_test
tests_async_frame_test_CFLAGS = $(AM_CFLAGS) $(STACK_PROBE_CFLAGS)

if ON_LINUX
SUITES += tests/async/stack_test
endif

if HAVE_CXX
SUITES += tests/async/exception_test
tests_async_exception_test_SOURCES = tests/async/exception_test.c tests/async/throwing.cc \
	tests/async/throwing.h
tests_async_exception_test_CXXFLAGS = -std=c++17 -pthread -Wall -Wextra $(WERROR_CFLAGS)
endif

check_PROGRAMS += tests/async/debuggee
tests_async_debuggee_LDADD = lib/librota.la
# gdb needs the program itself, and not libtool's script.
tests_async_debuggee_LDFLAGS = -no-install
TESTS += tests/async/debugger.sh tests/async/registers.sh
EXTRA_DIST += tests/async/debugger.sh tests/async/registers.sh
