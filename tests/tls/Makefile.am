SUITES += \
	tests/tls/defaults_test \
	tests/tls/delivery_test \
	tests/tls/handshake_test \
	tests/tls/peer_gone_test \
	tests/tls/reload_test \
	tests/tls/resumption_test \
	tests/tls/shutdown_test \
	tests/tls/starttls_test \
	tests/tls/storm_test \
	tests/tls/stream_test \
	tests/tls/ticket_test
THREADED_TESTS += tests/tls/reload_test
TLS_TEST_LIBS = tests/libtlspair.la lib/librota-tls.la $(LDADD) $(OPENSSL_LIBS)
tests_tls_defaults_test_LDADD = $(TLS_TEST_LIBS)
tests_tls_delivery_test_LDADD = $(TLS_TEST_LIBS)
tests_tls_handshake_test_LDADD = $(TLS_TEST_LIBS)
tests_tls_peer_gone_test_LDADD = $(TLS_TEST_LIBS)
tests_tls_reload_test_LDADD = $(TLS_TEST_LIBS)
tests_tls_resumption_test_LDADD = $(TLS_TEST_LIBS)
tests_tls_shutdown_test_LDADD = $(TLS_TEST_LIBS)
tests_tls_starttls_test_LDADD = $(TLS_TEST_LIBS)
tests_tls_storm_test_LDADD = $(TLS_TEST_LIBS)
tests_tls_stream_test_LDADD = $(TLS_TEST_LIBS)
tests_tls_ticket_test_LDADD = $(TLS_TEST_LIBS)

# rota as a client and as a server, against other programs.
check_PROGRAMS += tests/tls/get
tests_tls_get_LDADD = lib/librota-tls.la lib/librota.la $(OPENSSL_LIBS)
TESTS += tests/tls/peers.sh
