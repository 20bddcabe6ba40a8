SUITES += \
	tests/api/address_test \
	tests/api/awkward_moments_test \
	tests/api/draining_test \
	tests/api/main_test \
	tests/api/serving_test \
	tests/api/shutdown_test \
	tests/api/socket_setup_test

if HAVE_OPENSSL
SUITES += tests/api/tls_pause_test
tests_api_tls_pause_test_LDADD = $(TLS_TEST_LIBS)
endif
