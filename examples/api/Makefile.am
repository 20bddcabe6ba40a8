EXTRA_DIST += examples/api/schema.sql

if HAVE_LIBPQ
if HAVE_HIREDIS
if HAVE_JANSSON
noinst_PROGRAMS += examples/api/api
examples_api_api_SOURCES = \
	examples/api/cache.c \
	examples/api/cache.h \
	examples/api/client.c \
	examples/api/client.h \
	examples/api/database.c \
	examples/api/database.h \
	examples/api/hiredis-rota.h \
	examples/api/log.c \
	examples/api/log.h \
	examples/api/main.c \
	examples/api/metrics.c \
	examples/api/metrics.h \
	examples/api/notes.c \
	examples/api/notes.h \
	examples/api/text.h \
	examples/http-request.c \
	examples/http-request.h
examples_api_api_CFLAGS = $(AM_CFLAGS) $(STACK_PROBE_CFLAGS)
examples_api_api_LDADD = lib/librota.la $(LIBPQ_LIBS) $(HIREDIS_LIBS) $(JANSSON_LIBS)
examples_api_api_LDFLAGS = -no-install
endif
endif
endif
