SUITES += \
	tests/core/busy_descriptor_test \
	tests/core/clock_test \
	tests/core/embedding_test \
	tests/core/interruption_test \
	tests/core/loop_test \
	tests/core/memory_test \
	tests/core/observe_test \
	tests/core/ownership_test \
	tests/core/phase_test \
	tests/core/ring_test \
	tests/core/timer_test \
	tests/core/value_test \
	tests/core/watcher_test
