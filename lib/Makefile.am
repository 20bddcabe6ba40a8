# The libraries, and what is installed with them.

lib_LTLIBRARIES = lib/librota.la
include_HEADERS = lib/rota.h

# For both libraries.
LIBRARY_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden $(DIRECT_CALL_CFLAGS)
LIBRARY_LDFLAGS = -version-info $(LIBRARY_VERSION) -no-undefined $(DIRECT_CALL_LDFLAGS)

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

# Each folder's fragment adds to this. The fault tests build these files again, with a table of
# backends of their own.
LIBRARY_FILES =
include lib/base/Makefile.am
include lib/os/Makefile.am
include lib/core/Makefile.am
include lib/async/Makefile.am
include lib/schedule/Makefile.am
include lib/thread/Makefile.am
include lib/stream/Makefile.am
include lib/system/Makefile.am
include lib/net/Makefile.am
lib_librota_la_SOURCES = $(LIBRARY_FILES) backends/table.c

if HAVE_OPENSSL
lib_LTLIBRARIES += lib/librota-tls.la
include_HEADERS += lib/rota-tls.h
lib_librota_tls_la_SOURCES = \
	lib/tls/bio.c \
	lib/tls/certificates.c \
	lib/tls/client_tickets.c \
	lib/tls/filter.c \
	lib/tls/peer_name.c \
	lib/tls/query.c \
	lib/tls/server_tickets.c \
	lib/tls/session.c \
	lib/tls/settings.c \
	lib/tls/tls.h
lib_librota_tls_la_CFLAGS = $(LIBRARY_CFLAGS) $(OPENSSL_CFLAGS)
lib_librota_tls_la_LDFLAGS = $(TLS_LINK_FLAGS)
lib_librota_tls_la_LIBADD = lib/librota.la $(OPENSSL_LIBS)
endif

EXTRA_DIST += lib/librota.abi lib/librota.map lib/librota-tls.abi lib/librota-tls.map \
	lib/rota-config.cmake.in lib/rota-config-version.cmake.in

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = lib/rota.pc
if HAVE_OPENSSL
pkgconfig_DATA += lib/rota-tls.pc
endif

# Made here rather than by configure, which leaves directories unexpanded.
cmakedir = $(libdir)/cmake/rota
cmake_DATA = lib/rota-config.cmake lib/rota-config-version.cmake
CLEANFILES += $(cmake_DATA)
FILL_TEMPLATE = $(SED) -e 's|[@]libdir@|$(libdir)|g' -e 's|[@]includedir@|$(includedir)|g' \
	-e 's|[@]version@|$(VERSION)|g' -e 's|[@]tls_libs@|$(OPENSSL_LIBS)|g' \
	-e 's|[@]rota_cflags@|$(STACK_PROBE_CFLAGS)|g' \
	-e 's|[@]rota_libs@|$(LIBURING_LIBS) $(KQUEUE_LIBS) $(CARES_LIBS) $(LIBS)|g' $(srcdir)/$@.in >$@

lib/rota-config.cmake: lib/rota-config.cmake.in Makefile
	$(AM_V_GEN)$(FILL_TEMPLATE)
lib/rota-config-version.cmake: lib/rota-config-version.cmake.in Makefile
	$(AM_V_GEN)$(FILL_TEMPLATE)

update-abi: $(lib_LTLIBRARIES)
	for library in $(lib_LTLIBRARIES); do name=`basename $$library .la`; \
	    srcdir='$(srcdir)' VERSION='$(VERSION)' MAKE='$(MAKE)' CC='$(CC)' \
	    $(srcdir)/tools/update-abi $${name#lib} || exit; \
	done
.PHONY: update-abi
