ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir)/lib -I$(top_srcdir)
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
EXTRA_DIST =
CLEANFILES =

lib_librota_la_SOURCES =
lib_librota_la_CPPFLAGS = $(AM_CPPFLAGS) $(LIBURING_CFLAGS)
lib_librota_la_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden -fno-semantic-interposition
lib_librota_la_LIBADD = $(LIBURING_LIBS)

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
include parts/examples.am
include parts/observe.am
include parts/faults.am
include parts/bench.am
include parts/micro.am
