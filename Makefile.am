ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -I$(top_srcdir)/lib -I$(top_srcdir) \
	$(TIME_CPPFLAGS) $(ASSERTION_CPPFLAGS) $(DEPENDENCY_CFLAGS)
DEPENDENCY_CFLAGS = $(LIBURING_CFLAGS) $(KQUEUE_CFLAGS) $(CARES_CFLAGS) $(OPENSSL_CFLAGS) \
	$(LIBPQ_CFLAGS) \
	$(CHECK_CFLAGS) $(JANSSON_CFLAGS) $(HIREDIS_CFLAGS) $(LIBCURL_CFLAGS) \
	$(BENCHMARK_CFLAGS)
AM_CFLAGS = -std=c11 -pthread $(WARNINGS) $(WERROR_CFLAGS)
WARNINGS = -Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion -Wformat=2 -Wundef -Wvla \
	-Wstrict-prototypes -Wmissing-prototypes -Wpointer-arith -Wwrite-strings \
	-Wno-missing-field-initializers

# The fragments add to these.
bin_PROGRAMS =
noinst_PROGRAMS =
noinst_LTLIBRARIES =
check_PROGRAMS =
check_LTLIBRARIES =
TESTS =
CLEANFILES =
EXTRA_DIST = NEWS.md README.md bootstrap docs tools

include lib/Makefile.am
include backends/Makefile.am
include man/Makefile.am
include examples/Makefile.am
include examples/api/Makefile.am
include bench/Makefile.am
include tests/Makefile.am
include tests/faults/Makefile.am
