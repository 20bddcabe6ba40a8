noinst_PROGRAMS += examples/chat examples/echo examples/echo-await examples/http examples/order \
	examples/proxy
examples_chat_LDADD = lib/librota.la
examples_echo_LDADD = lib/librota.la
examples_echo_await_LDADD = lib/librota.la
examples_echo_await_CFLAGS = $(AM_CFLAGS) $(STACK_PROBE_CFLAGS)
examples_order_LDADD = lib/librota.la
examples_proxy_LDADD = lib/librota.la
SERVE_FILES = examples/serve.c examples/serve.h
examples_chat_SOURCES = examples/chat.c $(SERVE_FILES)
examples_echo_await_SOURCES = examples/echo-await.c $(SERVE_FILES)
examples_http_SOURCES = examples/http.c examples/handover.c examples/handover.h \
	examples/http-request.c examples/http-request.h examples/http-respond.c \
	examples/http-respond.h
examples_proxy_SOURCES = examples/proxy.c $(SERVE_FILES)
examples_http_CPPFLAGS = $(AM_CPPFLAGS)
examples_http_LDADD = lib/librota.la
if HAVE_OPENSSL
examples_http_CPPFLAGS += -DWITH_TLS
examples_http_LDADD += lib/librota-tls.la
endif
SERVE_GROUP_FILES = examples/serve-group.c examples/serve-group.h
noinst_PROGRAMS += examples/pubsub
examples_pubsub_SOURCES = examples/pubsub.c examples/pubsub-channels.c examples/pubsub-channels.h \
	examples/pubsub-command.c examples/pubsub-command.h examples/pubsub-publish.c \
	examples/pubsub-publish.h $(SERVE_GROUP_FILES)
examples_pubsub_CFLAGS = $(AM_CFLAGS) $(STACK_PROBE_CFLAGS)
examples_pubsub_LDADD = lib/librota.la
if HAVE_NGHTTP2
if HAVE_OPENSSL
noinst_PROGRAMS += examples/http2
examples_http2_SOURCES = examples/http2.c examples/http2-connection.c examples/http2-connection.h \
	examples/http2-files.c examples/http2-files.h examples/http2-respond.c \
	examples/http2-respond.h $(SERVE_GROUP_FILES)
examples_http2_CPPFLAGS = $(AM_CPPFLAGS) $(NGHTTP2_CFLAGS)
examples_http2_LDADD = lib/librota.la lib/librota-tls.la $(NGHTTP2_LIBS)
endif
endif
if HAVE_GLIB
noinst_PROGRAMS += examples/glib
examples_glib_SOURCES = examples/glib.c examples/glib-source.c examples/glib-source.h
examples_glib_CPPFLAGS = $(AM_CPPFLAGS) $(GLIB_CFLAGS)
examples_glib_CFLAGS = $(AM_CFLAGS) $(STACK_PROBE_CFLAGS)
examples_glib_LDADD = lib/librota.la $(GLIB_LIBS)
endif
if HAVE_HIREDIS
noinst_PROGRAMS += examples/kv
examples_kv_SOURCES = examples/kv.c examples/kv-table.c examples/kv-table.h $(SERVE_FILES)
examples_kv_LDADD = lib/librota.la $(HIREDIS_LIBS)
endif
if HAVE_LIBCURL
noinst_PROGRAMS += examples/fetch
examples_fetch_LDADD = lib/librota.la $(LIBCURL_LIBS)
endif

# Real programs rather than libtool's scripts, so that gdb, strace and valgrind work on them.
examples_chat_LDFLAGS = -no-install
examples_echo_LDFLAGS = -no-install
examples_echo_await_LDFLAGS = -no-install
examples_fetch_LDFLAGS = -no-install
examples_glib_LDFLAGS = -no-install
examples_http_LDFLAGS = -no-install
examples_http2_LDFLAGS = -no-install
examples_kv_LDFLAGS = -no-install
examples_order_LDFLAGS = -no-install
examples_proxy_LDFLAGS = -no-install
examples_pubsub_LDFLAGS = -no-install

# The manual points to these, so they are installed with it, even those that were not built.
EXAMPLE_FILES = examples/*.[ch] examples/api/*.[ch] examples/api/schema.sql
install-data-local:
	$(MKDIR_P) '$(DESTDIR)$(docdir)/examples/api'
	for file in $$(cd $(srcdir) && echo $(EXAMPLE_FILES)); do \
	    $(INSTALL_DATA) $(srcdir)/$$file '$(DESTDIR)$(docdir)'/$$file || exit; \
	done
uninstall-local:
	for file in $$(cd $(srcdir) && echo $(EXAMPLE_FILES)); do rm -f '$(DESTDIR)$(docdir)'/$$file; done
