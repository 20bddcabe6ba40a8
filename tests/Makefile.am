# A suite is tests/AREA/NAME_test.c, listed in SUITES. It links with LDADD unless it says otherwise.

LDADD = tests/libsupport.la lib/librota.la $(CHECK_LIBS)
SUITES =
check_PROGRAMS += $(SUITES)
TESTS += $(SUITES)

if HAVE_CHECK
check_LTLIBRARIES += tests/libsupport.la
tests_libsupport_la_SOURCES = \
	tests/support/allocator.c \
	tests/support/core.c \
	tests/support/core.h \
	tests/support/datagrams.c \
	tests/support/datagrams.h \
	tests/support/files.c \
	tests/support/files.h \
	tests/support/harness.c \
	tests/support/harness.h \
	tests/support/kernel.c \
	tests/support/kernel.h \
	tests/support/loopback.c \
	tests/support/loopback.h \
	tests/support/name_server.c \
	tests/support/name_server.h \
	tests/support/names.h \
	tests/support/outcome.c \
	tests/support/outcome.h \
	tests/support/private_etc.c \
	tests/support/private_etc.h \
	tests/support/recorder.c \
	tests/support/recorder.h \
	tests/support/resolving.c \
	tests/support/resolving.h \
	tests/support/sockets.c \
	tests/support/sockets.h \
	tests/support/thread_survey.c \
	tests/support/thread_survey.h \
	tests/support/threads.c \
	tests/support/threads.h

include tests/api/Makefile.am
include tests/async/Makefile.am
include tests/core/Makefile.am
include tests/net/Makefile.am
include tests/stream/Makefile.am
include tests/system/Makefile.am
include tests/thread/Makefile.am
EXTRA_tests_stream_echo_test_DEPENDENCIES = examples/echo examples/echo-await

# The suites that start threads or switch stacks, which CI also runs under ThreadSanitizer.
THREADED_TESTS = \
	tests/api/draining_test \
	tests/async/awaitable_test \
	tests/async/context_test \
	tests/async/shared_channel_test \
	tests/core/ownership_test \
	tests/net/lookup_test \
	tests/stream/lifetime_test \
	tests/system/async_test \
	tests/system/file_lifetime_test \
	tests/system/file_test \
	tests/system/process_identity_test \
	tests/system/process_test \
	tests/system/signal_test \
	tests/thread/failure_test \
	tests/thread/group_run_test \
	tests/thread/group_test \
	tests/thread/job_test \
	tests/thread/post_test \
	tests/thread/worker_test

if HAVE_JANSSON
SUITES += tests/core/trace_test
tests_core_trace_test_LDADD = $(LDADD) $(JANSSON_LIBS)
endif

if HAVE_OPENSSL
check_LTLIBRARIES += tests/libtlspair.la
tests_libtlspair_la_SOURCES = \
	tests/support/certificates.c \
	tests/support/certificates.h \
	tests/support/tls_pair.c \
	tests/support/tls_pair.h
include tests/tls/Makefile.am
endif

if ON_LINUX
SUITES += tests/core/linux_test
THREADED_TESTS += tests/core/linux_test
endif

if BUILD_BENCH
SUITES += tests/bench/options_test tests/bench/report_test tests/bench/run_test
check_PROGRAMS += tests/bench/mock_server
SUITES += tests/bench/plan_test
tests_bench_plan_test_LDADD = bench/libbench.la $(LDADD)
tests_bench_options_test_LDADD = bench/libbench.la $(LDADD)
tests_bench_report_test_LDADD = bench/libbench.la $(LDADD)
tests_bench_run_test_LDADD = bench/libbench.la $(LDADD)
tests_bench_run_test_SOURCES = tests/bench/run_test.c tests/bench/command.c tests/bench/command.h
SUITES += tests/bench/remote_test
tests_bench_remote_test_SOURCES = tests/bench/remote_test.c tests/bench/command.c
tests_bench_remote_test_LDADD = bench/libbench.la $(LDADD)
EXTRA_tests_bench_remote_test_DEPENDENCIES = bench/rota-bench
TESTS += tests/bench/network.sh
EXTRA_tests_bench_run_test_DEPENDENCIES = bench/rota-bench tests/bench/mock_server
tests_bench_mock_server_LDADD = bench/libcommon.la
endif
endif

# The examples, against real clients, and the environment of a set-id program.

TESTS += tests/api/chat.sh tests/examples.sh tests/restart.sh tests/core/set-id.sh
EXTRA_DIST += tests/servers.sh tests/tls/peers.js tests/tls/peers.sh
EXTRA_DIST += tests/api/chat.sh tests/examples.sh tests/restart.sh tests/core/set-id.sh

GROUP_EXAMPLE_TESTS = tests/examples/http2.sh tests/examples/pubsub.sh
TESTS += $(GROUP_EXAMPLE_TESTS) tests/examples/glib.sh
if HAVE_CHECK
THREADED_TESTS += $(GROUP_EXAMPLE_TESTS)
endif
EXTRA_DIST += $(GROUP_EXAMPLE_TESTS) tests/examples/glib.sh

# The server that rota-restart(7) prints, in both of its versions.

TESTS += tests/manual/restart.sh
EXTRA_DIST += tests/manual/restart.sh
check_PROGRAMS += tests/manual/awaited tests/manual/callbacks
nodist_tests_manual_awaited_SOURCES = tests/manual/handover.c tests/manual/awaited.c
nodist_tests_manual_callbacks_SOURCES = tests/manual/handover.c tests/manual/callbacks.c
tests_manual_awaited_CFLAGS = -pthread $(STACK_PROBE_CFLAGS)
tests_manual_callbacks_CFLAGS = -pthread $(STACK_PROBE_CFLAGS)
tests_manual_awaited_LDADD = lib/librota.la
tests_manual_callbacks_LDADD = lib/librota.la
tests_manual_awaited_LDFLAGS = -no-install
tests_manual_callbacks_LDFLAGS = -no-install
PRINTED_FILES = tests/manual/handover.c tests/manual/awaited.c tests/manual/callbacks.c
CLEANFILES += $(PRINTED_FILES)
$(PRINTED_FILES): $(srcdir)/man/rota-restart.7 $(srcdir)/tests/tree/examples.awk
	$(AM_V_GEN)$(MKDIR_P) tests/manual && awk -v name="$$(basename $@)" \
		-f $(srcdir)/tests/tree/examples.awk $(srcdir)/man/rota-restart.7 >$@

# Callback order, against Node's.

noinst_PROGRAMS += tests/scenario
tests_scenario_LDADD = lib/librota.la
# Run as set-id, it cannot be told where the library is.
tests_scenario_LDFLAGS = -no-install
tests_scenario_SOURCES = tests/ordering/form.c tests/ordering/form.h tests/ordering/scenario.c

TESTS += tests/ordering/cases.sh
EXTRA_DIST += tests/ordering/README.md tests/ordering/cases tests/ordering/cases.sh \
	tests/ordering/compare tests/ordering/generate.js tests/ordering/generated.sh \
	tests/ordering/oracle.js

FIRST_SEED = 1
SEED_COUNT = 1000
check-ordering: tests/scenario$(EXEEXT)
	$(srcdir)/tests/ordering/generated.sh tests/scenario$(EXEEXT) $(FIRST_SEED) $(SEED_COUNT)
.PHONY: check-ordering

# The API example. The first of these skips unless PostgreSQL and Redis are installed.

API_EXAMPLE_TESTS = tests/examples/api.sh tests/examples/api-names.sh
TESTS += $(API_EXAMPLE_TESTS)
EXTRA_DIST += $(API_EXAMPLE_TESTS) tests/examples/databases.sh
if HAVE_CHECK
if HAVE_HIREDIS
SUITES += tests/examples/hiredis_test
tests_examples_hiredis_test_SOURCES = tests/examples/hiredis_test.c examples/api/hiredis-rota.h
tests_examples_hiredis_test_LDADD = $(LDADD) $(HIREDIS_LIBS)
endif
if HAVE_GLIB
SUITES += tests/examples/glib_test
tests_examples_glib_test_SOURCES = tests/examples/glib_test.c examples/glib-source.c
tests_examples_glib_test_CPPFLAGS = $(AM_CPPFLAGS) $(GLIB_CFLAGS)
tests_examples_glib_test_LDADD = $(LDADD) $(GLIB_LIBS)
endif
endif

# Checks of the tree itself.

TREE_TESTS = tests/tree/agreement.sh tests/tree/headers.sh tests/tree/layers.sh \
	tests/tree/manual-examples.sh tests/tree/manual-lint.sh
TESTS += $(TREE_TESTS)
EXTRA_DIST += $(TREE_TESTS) tests/tree/examples.awk tests/tree/report.sh
AM_TESTS_ENVIRONMENT = export CC='$(CC)' CXX='$(CXX)' NM='$(NM)' VERSION='$(VERSION)' \
	MAN_PAGES='$(dist_man_MANS)' PUBLIC_HEADERS='$(include_HEADERS)' \
	EXAMPLE_CFLAGS='$(CPPFLAGS) $(DEPENDENCY_CFLAGS) $(WERROR_CFLAGS)' \
	LIBRARY_OBJECTS='$(lib_librota_la_OBJECTS) $(lib_librota_tls_la_OBJECTS)';
