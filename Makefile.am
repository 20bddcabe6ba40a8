ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir)/lib -I$(top_srcdir) $(DEPENDENCY_CFLAGS)
DEPENDENCY_CFLAGS = $(LIBURING_CFLAGS) $(KQUEUE_CFLAGS) $(CARES_CFLAGS) $(OPENSSL_CFLAGS) \
	$(CHECK_CFLAGS) $(SECCOMP_CFLAGS) $(JANSSON_CFLAGS) $(HIREDIS_CFLAGS) $(LIBCURL_CFLAGS) \
	$(BENCHMARK_CFLAGS)
AM_CFLAGS = -std=c11 -pthread $(WARNINGS) $(WERROR_CFLAGS)
WARNINGS = -Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion -Wformat=2 -Wundef -Wvla \
	-Wstrict-prototypes -Wmissing-prototypes -Wpointer-arith -Wwrite-strings \
	-Wno-missing-field-initializers
LDADD = lib/librota.la

# The fragments add to these.
lib_LTLIBRARIES = lib/librota.la
include_HEADERS = lib/rota.h
bin_PROGRAMS =
noinst_PROGRAMS =
noinst_LTLIBRARIES =
check_PROGRAMS =
check_LTLIBRARIES =
dist_man_MANS =
TESTS =
# The suites that start threads, which CI also runs under ThreadSanitizer.
THREADED_TESTS =
AM_TESTS_ENVIRONMENT =
EXTRA_DIST =
CLEANFILES =

# For both libraries.
LIBRARY_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden $(DIRECT_CALL_CFLAGS)
LIBRARY_LDFLAGS = -version-info $(LIBRARY_VERSION) -no-undefined $(DIRECT_CALL_LDFLAGS)

lib_librota_la_SOURCES =
lib_librota_la_CPPFLAGS = $(AM_CPPFLAGS)
lib_librota_la_CFLAGS = $(LIBRARY_CFLAGS)
lib_librota_la_LDFLAGS = $(LIBRARY_LDFLAGS)
lib_librota_la_LIBADD = $(LIBURING_LIBS) $(KQUEUE_LIBS) $(CARES_LIBS)
EXTRA_lib_librota_la_DEPENDENCIES = lib/librota.map
TLS_LINK_FLAGS = $(LIBRARY_LDFLAGS)
if HAVE_VERSION_SCRIPT
lib_librota_la_LDFLAGS += -Wl,--version-script=$(srcdir)/lib/librota.map
TLS_LINK_FLAGS += -Wl,--version-script=$(srcdir)/lib/librota-tls.map
endif

# A suite is tests/NAME_test.c; link it with $(TEST_LDADD).
TEST_LDADD = tests/libsupport.la lib/librota.la $(CHECK_LIBS)

include parts/lead.am
include parts/build.am
include parts/coretest.am
include parts/streamtest.am
include parts/async.am
include parts/thread.am
include parts/net.am
include parts/system.am
include parts/plumbing.am
include parts/tls.am
include parts/review.am
include parts/examples.am
include parts/observe.am
include parts/faults.am
include parts/bench.am
include parts/micro.am
