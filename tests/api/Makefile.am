SUITES += \
	tests/api/address_test \
	tests/api/main_test \
	tests/api/serving_test \
	tests/api/shutdown_test
