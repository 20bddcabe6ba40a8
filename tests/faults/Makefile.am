# Random calls, a backend that misbehaves, fuzzing and the soak.

if HAVE_CHECK
check_LTLIBRARIES += tests/faults/libchoices.la tests/faults/libdriver.la tests/fuzz/libreplay.la
tests_faults_libchoices_la_SOURCES = tests/faults/choices.c tests/faults/choices.h
tests_faults_libdriver_la_SOURCES = tests/faults/driver.c tests/faults/driver.h \
	tests/faults/famine.c tests/faults/famine.h tests/faults/functions.c tests/faults/heartbeat.c \
	tests/faults/udp.c tests/faults/watchers.c tests/faults/work.c \
	tests/faults/streams/bounds.c tests/faults/streams/detach.c \
	tests/faults/streams/ends.c tests/faults/streams/ends.h \
	tests/faults/streams/input.c tests/faults/streams/links.c \
	tests/faults/streams/listeners.c tests/faults/streams/names.c \
	tests/faults/streams/options.c tests/faults/streams/outcomes.c \
	tests/faults/streams/pipes.c tests/faults/streams/reads.c \
	tests/faults/streams/sharing.c tests/faults/streams/starttls.c \
	tests/faults/streams/streams.c tests/faults/streams/writes.c

# The library with its assertions on, and without its table of backends.
check_LTLIBRARIES += tests/faults/libchecked.la
tests_faults_libchecked_la_SOURCES = $(LIBRARY_FILES)
tests_faults_libchecked_la_CPPFLAGS = $(AM_CPPFLAGS) -DROTA_ASSERTIONS
tests_faults_libchecked_la_LIBADD = $(lib_librota_la_LIBADD)
CHECKED_LIBS = tests/libsupport.la tests/faults/libchecked.la
if HAVE_OPENSSL
tests_faults_libchecked_la_SOURCES += $(lib_librota_tls_la_SOURCES)
tests_faults_libchecked_la_LIBADD += $(OPENSSL_LIBS)
FAULT_LIBS = tests/libtlspair.la $(CHECKED_LIBS)
else
FAULT_LIBS = $(CHECKED_LIBS)
endif
FAULTY_POLLER = tests/faults/faulty_poller.c tests/faults/faulty_poller.h
DRIVER_LIBS = tests/faults/libdriver.la tests/faults/libchoices.la

SUITES += tests/faults/cancel_points_test tests/faults/exhaustion_test tests/faults/faulty_backend_test \
	tests/faults/pipe_ends_test tests/faults/random_calls_test tests/faults/regression_test
tests_faults_pipe_ends_test_SOURCES = tests/faults/pipe_ends_test.c $(FAULTY_POLLER)
tests_faults_pipe_ends_test_LDADD = $(CHECKED_LIBS) $(CHECK_LIBS)
tests_faults_exhaustion_test_SOURCES = tests/faults/exhaustion_test.c backends/table.c
tests_faults_random_calls_test_SOURCES = tests/faults/random_calls_test.c tests/faults/seeds.c \
	backends/table.c
tests_faults_cancel_points_test_SOURCES = tests/faults/cancel_points_test.c tests/faults/seeds.c \
	backends/table.c
tests_faults_regression_test_SOURCES = tests/faults/regression_test.c backends/table.c
tests_faults_exhaustion_test_LDADD = $(FAULT_LIBS) $(CHECK_LIBS)
tests_faults_regression_test_LDADD = $(tests_faults_exhaustion_test_LDADD)
tests_faults_random_calls_test_LDADD = $(DRIVER_LIBS) $(tests_faults_exhaustion_test_LDADD)
tests_faults_cancel_points_test_LDADD = $(tests_faults_random_calls_test_LDADD)
tests_faults_faulty_backend_test_SOURCES = tests/faults/faulty_backend.c $(FAULTY_POLLER) \
	tests/faults/random_calls_test.c tests/faults/seeds.c
tests_faults_faulty_backend_test_LDADD = $(DRIVER_LIBS) $(FAULT_LIBS) $(CHECK_LIBS)

# tests/fuzz/run sets FUZZ_LDFLAGS to bring in libFuzzer, whose main() then comes before replay's.
tests_fuzz_libreplay_la_SOURCES = tests/fuzz/fuzz.h tests/fuzz/replay.c
FUZZ_LIBS = tests/fuzz/libreplay.la tests/faults/libchoices.la
FUZZ_TARGETS = tests/fuzz/address tests/fuzz/calls tests/fuzz/http
if ON_LINUX
FUZZ_TARGETS += tests/fuzz/options
endif
check_PROGRAMS += $(FUZZ_TARGETS)
TESTS += tests/fuzz/samples.sh
AM_TESTS_ENVIRONMENT += export FUZZ_TARGETS='$(FUZZ_TARGETS)';
tests_fuzz_address_LDADD = $(FUZZ_LIBS) lib/librota.la
tests_fuzz_calls_SOURCES = tests/fuzz/calls.c tests/faults/faulty_backend.c $(FAULTY_POLLER)
tests_fuzz_calls_LDADD = tests/fuzz/libreplay.la $(DRIVER_LIBS) $(CHECKED_LIBS)
tests_fuzz_http_SOURCES = tests/fuzz/http.c examples/http-request.c
tests_fuzz_http_LDADD = $(FUZZ_LIBS)
tests_fuzz_options_LDADD = $(FUZZ_LIBS) bench/libbench.la
tests_fuzz_address_LDFLAGS = $(FUZZ_LDFLAGS)
tests_fuzz_calls_LDFLAGS = $(FUZZ_LDFLAGS)
tests_fuzz_http_LDFLAGS = $(FUZZ_LDFLAGS)
tests_fuzz_options_LDFLAGS = $(FUZZ_LDFLAGS)
endif
EXTRA_DIST += tests/fuzz/run tests/fuzz/samples tests/fuzz/samples.sh

# For each target.
FUZZ_SECONDS = 60
fuzz:
	MAKE='$(MAKE)' $(srcdir)/tests/fuzz/run $(FUZZ_SECONDS) $(FUZZ_TARGETS)
.PHONY: fuzz

# It reads its memory and descriptors from /proc. `make check` only builds it.
if ON_LINUX
if HAVE_CHECK
check_PROGRAMS += tests/soak/soak
tests_soak_soak_SOURCES = tests/soak/client.c tests/soak/main.c tests/soak/server.c \
	tests/soak/soak.h
tests_soak_soak_LDADD = tests/faults/libchoices.la lib/librota.la
endif
endif

# For each backend.
SOAK_SECONDS = 600
soak: tests/soak/soak
	tests/soak/soak $(SOAK_SECONDS)
.PHONY: soak
