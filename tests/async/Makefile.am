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
