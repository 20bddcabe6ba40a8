SUITES += \
	tests/stream/activation_test \
	tests/stream/adopting_test \
	tests/stream/backpressure_test \
	tests/stream/bounds_test \
	tests/stream/connecting_test \
	tests/stream/deadlines_test \
	tests/stream/delivery_test \
	tests/stream/detach_test \
	tests/stream/echo_test \
	tests/stream/ending_test \
	tests/stream/lifetime_test \
	tests/stream/listener_test \
	tests/stream/load_test \
	tests/stream/memory_test \
	tests/stream/passing_test \
	tests/stream/pipe_test \
	tests/stream/property_test \
	tests/stream/rate_test \
	tests/stream/reading_test \
	tests/stream/sharing_test \
	tests/stream/writing_test
