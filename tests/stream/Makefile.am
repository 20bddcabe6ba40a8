SUITES += \
	tests/stream/activation_test \
	tests/stream/adopting_test \
	tests/stream/backpressure_test \
	tests/stream/bounds_test \
	tests/stream/bulk_pipe_test \
	tests/stream/connecting_test \
	tests/stream/deadlines_test \
	tests/stream/delivery_test \
	tests/stream/detach_test \
	tests/stream/echo_test \
	tests/stream/ending_test \
	tests/stream/fairness_test \
	tests/stream/large_message_test \
	tests/stream/lifetime_test \
	tests/stream/listener_test \
	tests/stream/load_test \
	tests/stream/memory_test \
	tests/stream/passing_test \
	tests/stream/peer_gone_test \
	tests/stream/pipe_test \
	tests/stream/property_test \
	tests/stream/rate_test \
	tests/stream/reading_test \
	tests/stream/sharing_test \
	tests/stream/waiting_test \
	tests/stream/writing_test

if ON_LINUX
SUITES += tests/stream/privileged_activation_test
EXTRA_tests_stream_privileged_activation_test_DEPENDENCIES = tests/stream/activated
check_PROGRAMS += tests/stream/activated
tests_stream_activated_SOURCES = tests/stream/activated.c tests/stream/activated.h
tests_stream_activated_LDADD = lib/librota.la
# Run with privileges, it cannot be told where the library is.
tests_stream_activated_LDFLAGS = -no-install
endif
