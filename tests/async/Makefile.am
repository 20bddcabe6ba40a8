SUITES += \
	tests/async/awaitable_test \
	tests/async/browser_test \
	tests/async/function_test \
	tests/async/promise_test
