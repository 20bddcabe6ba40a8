# rota-bench and its peers.

EXTRA_DIST += bench/peers/haproxy.sh bench/peers/node.js bench/services tests/bench/format-1.json \
	tests/bench/network.sh
EXTRA_DIST += bench/peers/api.js
GO_PEER_FILES = bench/peers/go/main.go bench/peers/go/micro.go bench/peers/go/serve.go \
	bench/peers/go/work.go
TOKIO_PEER_FILES = bench/peers/tokio/Cargo.toml bench/peers/tokio/src/main.rs \
	bench/peers/tokio/src/micro.rs bench/peers/tokio/src/serve.rs bench/peers/tokio/src/work.rs
EXTRA_DIST += $(GO_PEER_FILES) $(TOKIO_PEER_FILES)

if BUILD_BENCH
bin_PROGRAMS += bench/rota-bench
noinst_LTLIBRARIES += bench/libcommon.la bench/libtls.la bench/libbench.la

bench_libcommon_la_SOURCES = \
	bench/common/backlog.c \
	bench/common/backlog.h \
	bench/common/clock.h \
	bench/common/cores.c \
	bench/common/cores.h \
	bench/common/drills.c \
	bench/common/endpoint.c \
	bench/common/endpoint.h \
	bench/common/job.c \
	bench/common/job.h \
	bench/common/pattern.c \
	bench/common/pattern.h \
	bench/common/sockets.c \
	bench/common/sockets.h \
	bench/common/text.c \
	bench/common/text.h \
	bench/common/work.c \
	bench/common/work.h

bench_libtls_la_SOURCES = bench/tls/tls.h
if HAVE_OPENSSL
bench_libtls_la_SOURCES += bench/tls/certificate.c bench/tls/session.c
bench_libtls_la_LIBADD = $(OPENSSL_LIBS)
else
bench_libtls_la_SOURCES += bench/tls/absent.c
endif

bench_libbench_la_SOURCES = \
	bench/measure/channel.c \
	bench/measure/channel.h \
	bench/measure/child.c \
	bench/measure/child.h \
	bench/measure/host.h \
	bench/measure/load/datagrams.c \
	bench/measure/load/dial.c \
	bench/measure/load/flood.c \
	bench/measure/load/helper.c \
	bench/measure/load/load.h \
	bench/measure/load/own.c \
	bench/measure/load/quiet.c \
	bench/measure/load/storm.c \
	bench/measure/load/streams.c \
	bench/measure/load/upstream.c \
	bench/measure/load/wire.c \
	bench/measure/load/wire.h \
	bench/measure/local.c \
	bench/measure/machine.c \
	bench/measure/machine.h \
	bench/measure/rounds.c \
	bench/measure/stats.c \
	bench/measure/stats.h \
	bench/measure/trial.c \
	bench/measure/usage.c \
	bench/options.c \
	bench/options.h \
	bench/os/os.h \
	bench/os/poller.h \
	bench/plan/axes.c \
	bench/plan/axes.h \
	bench/plan/contenders.c \
	bench/plan/plan.c \
	bench/plan/scenario.c \
	bench/plan/workloads.c \
	bench/plan/workloads.h \
	bench/remote/address.c \
	bench/remote/address.h \
	bench/remote/client.c \
	bench/remote/protocol.c \
	bench/remote/protocol.h \
	bench/remote/remote.h \
	bench/remote/requests.c \
	bench/remote/server.c \
	bench/report/chart.c \
	bench/report/compare.c \
	bench/report/html.c \
	bench/report/json.c \
	bench/report/json_read.c \
	bench/report/json_read.h \
	bench/report/judge.c \
	bench/report/overview.c \
	bench/report/progress.c \
	bench/report/report.h \
	bench/report/row.c \
	bench/report/save.c \
	bench/report/summary.c \
	bench/report/svg.c \
	bench/report/table.c \
	bench/report/verdict.c \
	bench/session.h
if ON_LINUX
bench_libbench_la_SOURCES += bench/os/epoll.c bench/os/linux.c
else
bench_libbench_la_SOURCES += bench/os/bsd.c bench/os/kqueue.c
endif
bench_libcommon_la_LIBADD = -lm
bench_libbench_la_LIBADD = bench/libcommon.la bench/libtls.la lib/librota.la $(JANSSON_LIBS)

bench_rota_bench_SOURCES = bench/main.c bench/serve/serve.c bench/serve/serve.h \
	bench/serve/files.c bench/serve/posts.c bench/serve/streams.c bench/serve/timers.c \
	bench/serve/udp.c bench/serve/watchers.c
bench_rota_bench_LDADD = bench/libbench.la lib/librota.la
if HAVE_OPENSSL
bench_rota_bench_LDADD += lib/librota-tls.la
endif

noinst_PROGRAMS += bench/subscribers
bench_subscribers_LDADD = bench/libbench.la lib/librota.la

# The rest of this section uses calls that only Linux has.
if ON_LINUX
if HAVE_OPENSSL
noinst_PROGRAMS += bench/https-storm
bench_https_storm_SOURCES = bench/https_storm.c
bench_https_storm_LDADD = bench/libbench.la lib/librota.la
endif

if ENABLE_PEERS
noinst_LTLIBRARIES += bench/peers/libpeer.la
bench_peers_libpeer_la_SOURCES = bench/peers/peer.c bench/peers/peer.h
bench_peers_libpeer_la_LIBADD = bench/libcommon.la

# Only the peers that do TLS link OpenSSL.
if HAVE_OPENSSL
noinst_LTLIBRARIES += bench/peers/libsecure.la
bench_peers_libsecure_la_SOURCES = bench/peers/secure.c bench/peers/secure.h
bench_peers_libsecure_la_LIBADD = bench/libtls.la
SECURE_PEER_LIBS = bench/peers/libsecure.la
endif

noinst_PROGRAMS += bench/peers/libev-peer bench/peers/libuv-peer bench/peers/libevent-peer \
	bench/peers/raw-epoll-peer
bench_peers_libev_peer_SOURCES = bench/peers/libev.c bench/peers/libev-proxy.c bench/peers/libev.h
# libev's macros alias its watcher types.
bench_peers_libev_peer_CFLAGS = $(AM_CFLAGS) -fno-strict-aliasing
bench_peers_libev_peer_LDADD = $(SECURE_PEER_LIBS) bench/peers/libpeer.la $(LIBEV_LIBS)
bench_peers_libuv_peer_SOURCES = bench/peers/libuv.c bench/peers/libuv-net.c bench/peers/libuv.h
bench_peers_libuv_peer_CPPFLAGS = $(AM_CPPFLAGS) $(LIBUV_CFLAGS)
bench_peers_libuv_peer_LDADD = $(SECURE_PEER_LIBS) bench/peers/libpeer.la $(LIBUV_LIBS)
bench_peers_libevent_peer_SOURCES = bench/peers/libevent.c
bench_peers_libevent_peer_CPPFLAGS = $(AM_CPPFLAGS) $(LIBEVENT_CFLAGS)
bench_peers_libevent_peer_LDADD = bench/peers/libpeer.la $(LIBEVENT_LIBS)
bench_peers_raw_epoll_peer_SOURCES = bench/peers/raw-epoll.c
bench_peers_raw_epoll_peer_LDADD = bench/peers/libpeer.la

if HAVE_LIBURING
noinst_PROGRAMS += bench/peers/raw-io_uring-peer
bench_peers_raw_io_uring_peer_SOURCES = bench/peers/raw-io_uring.c
bench_peers_raw_io_uring_peer_LDADD = bench/peers/libpeer.la $(LIBURING_LIBS)
endif

noinst_SCRIPTS = bench/peers/haproxy-peer bench/peers/node-peer
CLEANFILES += bench/peers/haproxy-peer bench/peers/node-peer
bench/peers/haproxy-peer: bench/peers/haproxy.sh
	$(AM_V_GEN)$(MKDIR_P) bench/peers && $(INSTALL_SCRIPT) $(srcdir)/bench/peers/haproxy.sh $@
bench/peers/node-peer: bench/peers/node.js
	$(AM_V_GEN)$(MKDIR_P) bench/peers && $(INSTALL_SCRIPT) $(srcdir)/bench/peers/node.js $@

# Go and Cargo fetch nothing, and keep what they make under PEER_CACHE.
if HAVE_GO
noinst_SCRIPTS += bench/peers/go-peer
CLEANFILES += bench/peers/go-peer
bench/peers/go-peer: $(GO_PEER_FILES)
	$(AM_V_GEN)cd $(srcdir) && GOCACHE='$(PEER_CACHE)/go' GOPROXY=off GOTOOLCHAIN=local \
	    CGO_ENABLED=0 $(GO) build -o '$(abs_builddir)/$@' $(GO_PEER_FILES)
	$(AM_V_at)touch $@
endif

if HAVE_TOKIO
noinst_SCRIPTS += bench/peers/tokio-peer
CLEANFILES += bench/peers/tokio-peer
# Cargo writes its lock file beside the manifest, so it is given a copy of the sources.
bench/peers/tokio-peer: $(TOKIO_PEER_FILES)
	$(AM_V_GEN)$(MKDIR_P) '$(PEER_CACHE)/tokio/src' && rm -f '$(PEER_CACHE)/tokio/Cargo.lock'
	$(AM_V_at)$(INSTALL_DATA) $(srcdir)/bench/peers/tokio/Cargo.toml '$(PEER_CACHE)/tokio'
	$(AM_V_at)$(INSTALL_DATA) $(srcdir)/bench/peers/tokio/src/*.rs '$(PEER_CACHE)/tokio/src'
	$(AM_V_at)MAKEFLAGS= TOKIO_VERSION=$(TOKIO_VERSION) $(CARGO) build --quiet --release --offline \
	    --manifest-path '$(PEER_CACHE)/tokio/Cargo.toml' --target-dir '$(PEER_CACHE)/tokio/target' \
	    --config 'source.crates-io.replace-with="local"' \
	    --config 'source.local.directory="$(CRATES)"'
	$(AM_V_at)$(INSTALL_SCRIPT) '$(PEER_CACHE)/tokio/target/release/tokio-peer' $@
endif
endif
endif
endif

PEER_CACHE = $(abs_builddir)/bench/peers/cache
clean-local:
	rm -rf '$(PEER_CACHE)'

# The microbenchmarks.

EXTRA_DIST += bench/peers/micro/async.js bench/peers/micro/drain.js
if HAVE_BENCHMARK
noinst_PROGRAMS += bench/rota-micro
bench_rota_micro_SOURCES = \
	bench/micro/address.c \
	bench/micro/await.c \
	bench/micro/browser.c \
	bench/micro/channel.c \
	bench/micro/countdown.c \
	bench/micro/countdown.h \
	bench/micro/drain.c \
	bench/micro/frame.c \
	bench/micro/frame.h \
	bench/micro/group.c \
	bench/micro/loop.c \
	bench/micro/micro.h \
	bench/micro/monitor.c \
	bench/micro/names.c \
	bench/micro/outside.c \
	bench/micro/promise.c \
	bench/micro/ready_work.h \
	bench/micro/scope.c \
	bench/micro/semaphore.c \
	bench/micro/shim.cc \
	bench/micro/stream.c \
	bench/micro/stream.h \
	bench/micro/system.c \
	bench/micro/system.h \
	bench/micro/table.c \
	bench/micro/thread.c \
	bench/micro/thread_work.h \
	bench/micro/timer.c \
	bench/micro/timer_work.c \
	bench/micro/timer_work.h \
	bench/micro/udp.c \
	bench/micro/udp_work.h \
	bench/micro/watcher.c \
	tests/support/name_server.c
bench_rota_micro_CPPFLAGS = $(AM_CPPFLAGS) $(LIBUV_CFLAGS) $(LIBEVENT_CFLAGS) \
	-DSOURCE_DIRECTORY='"$(abs_top_srcdir)"' -DBUILD_DIRECTORY='"$(abs_top_builddir)"'
bench_rota_micro_CXXFLAGS = -Wall -Wextra $(WERROR_CFLAGS)
# libevent goes before libev, which exports some of the same names.
bench_rota_micro_LDADD = lib/librota.la $(BENCHMARK_LIBS) $(LIBUV_LIBS) \
	$(LIBEVENT_LIBS) $(LIBEV_LIBS)
if ON_LINUX
bench_rota_micro_SOURCES += bench/micro/suspended.c
endif
if HAVE_OPENSSL
bench_rota_micro_SOURCES += bench/micro/tls.c
bench_rota_micro_LDADD += lib/librota-tls.la $(OPENSSL_LIBS)
endif
if ENABLE_PEERS
bench_rota_micro_SOURCES += \
	bench/peers/micro/async_go_tokio.c \
	bench/peers/micro/async_node.c \
	bench/peers/micro/core_libev.c \
	bench/peers/micro/core_libevent.c \
	bench/peers/micro/core_libuv.c \
	bench/peers/micro/drain_node.c \
	bench/peers/micro/system_libuv.c \
	bench/peers/micro/thread_libuv.c \
	bench/peers/micro/udp_libuv.c
endif

bench-micro: bench/rota-micro$(EXEEXT)
	bench/rota-micro $(MICRO_FLAGS)
else
bench-micro:
	@echo 'Skipping the microbenchmarks, which need Google Benchmark and a C++ compiler.'
endif

# One after the other, even under make -j.
bench: all
	$(MAKE) $(AM_MAKEFLAGS) bench-micro
	bench/rota-bench $(BENCH_FLAGS)
.PHONY: bench bench-micro
