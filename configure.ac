AC_PREREQ([2.69])
AC_INIT([rota], [0.2.0])
AC_CONFIG_SRCDIR([lib/rota.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AC_CANONICAL_HOST
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar -Wall])
AM_SILENT_RULES([yes])

# Libtool's current:revision:age, which moves independently of the release number.
AC_SUBST([LIBRARY_VERSION], [1:0:1])

# The toolchain. Only the microbenchmarks and one test need C++.

AC_PROG_CC
AC_PROG_CXX
AC_PROG_LN_S
AM_PROG_AR
LT_INIT
AC_ARG_VAR([PKG_CONFIG], [the pkg-config program, which is optional])
AC_ARG_VAR([PKG_CONFIG_PATH], [further directories for pkg-config to search])
AC_PATH_TOOL([PKG_CONFIG], [pkg-config], [false])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
AS_IF([test "x$enable_werror" = xyes], [AC_SUBST([WERROR_CFLAGS], [-Werror])])

AC_ARG_ENABLE([assertions], [AS_HELP_STRING([--enable-assertions],
    [check the library's own invariants as it runs, and abort if one is broken])])
AS_IF([test "x$enable_assertions" = xyes], [AC_SUBST([ASSERTION_CPPFLAGS], [-DROTA_ASSERTIONS])])

# Calls within the library are direct, and calls out of it skip the PLT.
ROTA_FLAG([DIRECT_CALL_CFLAGS], [-fno-semantic-interposition])
ROTA_FLAG([DIRECT_CALL_CFLAGS], [-fno-plt])
AS_CASE([$host_os], [darwin*], [], [ROTA_FLAG([DIRECT_CALL_LDFLAGS], [-Wl,-Bsymbolic-functions])])

AC_CACHE_CHECK([whether the linker takes version scripts], [rota_cv_version_script], [
    rota_cv_version_script=no
    echo 'TEST { global: main; };' >conftest.map
    AS_CASE([$host_os], [darwin*], [],
            [ROTA_TRY_LINK([], [-Wl,--version-script=conftest.map], [], [],
                           [rota_cv_version_script=yes])])
    rm -f conftest.map
])
AM_CONDITIONAL([HAVE_VERSION_SCRIPT], [test $rota_cv_version_script = yes])

# For programs that use rota: without it, a large frame can jump over the guard of a stack.
ROTA_FLAG([STACK_PROBE_CFLAGS], [-fstack-clash-protection])
AS_IF([test -n "$STACK_PROBE_CFLAGS"],
      [AC_DEFINE([HAVE_STACK_PROBES], [1], [Define if STACK_PROBE_CFLAGS is not empty.])])

AC_SEARCH_LIBS([dladdr], [dl])
AC_SEARCH_LIBS([fegetenv], [m])
# Other processors switch stacks with swapcontext, which musl leaves to a library.
AS_CASE([$host_cpu], [x86_64 | amd64 | aarch64 | arm64], [], [
    AC_SEARCH_LIBS([swapcontext], [ucontext], [],
                   [AC_MSG_ERROR([$host_cpu needs swapcontext; with musl, install libucontext])])
])
AC_CACHE_CHECK([for swapcontext], [rota_cv_swapcontext], [
    ROTA_TRY_LINK([], [], [#include <ucontext.h>], [ucontext_t a, b; return swapcontext(&a, &b);],
                  [rota_cv_swapcontext=yes], [rota_cv_swapcontext=no])
])
AM_CONDITIONAL([HAVE_SWAPCONTEXT], [test $rota_cv_swapcontext = yes])

AC_CACHE_CHECK([for __builtin_thread_pointer], [rota_cv_thread_pointer], [
    ROTA_TRY_LINK([], [], [void *volatile self;], [self = __builtin_thread_pointer();],
                  [rota_cv_thread_pointer=yes], [rota_cv_thread_pointer=no])
])
AS_IF([test $rota_cv_thread_pointer = yes],
      [AC_DEFINE([HAVE_THREAD_POINTER], [1], [Whether __builtin_thread_pointer() works.])])

# What older C libraries lack.

AC_CHECK_FUNCS([eventfd preadv2 statx])

# No time_t appears in rota's interface, so programs need not make the same choice.
AC_CACHE_CHECK([whether time_t has to be widened, and can be], [rota_cv_widen_time], [
    rota_cv_widen_time=no
    m4_define([rota_wide_time], [[char is_wide[sizeof(time_t) == 8 ? 1 : -1]; (void)is_wide;]])
    ROTA_TRY_LINK([], [], [#include <time.h>], [rota_wide_time], [], [
        ROTA_TRY_LINK([-D_FILE_OFFSET_BITS=64 -D_TIME_BITS=64], [], [#include <time.h>],
                      [rota_wide_time], [rota_cv_widen_time=yes])
    ])
])
AS_IF([test $rota_cv_widen_time = yes],
      [AC_SUBST([TIME_CPPFLAGS], ["-D_TIME_BITS=64 -DROTA_WIDENS_TIME"])])

# Backends.

AS_CASE([$host_os], [linux*], [on_linux=yes], [on_linux=no])
AM_CONDITIONAL([ON_LINUX], [test $on_linux = yes])
AS_CASE([$host_os], [linux* | freebsd* | netbsd* | darwin*], [build_bench=yes], [build_bench=no])
AM_CONDITIONAL([BUILD_BENCH], [test $build_bench = yes])
AS_IF([test $on_linux = no], [: "${with_liburing=no}"])

# MADV_DONTNEED frees nothing on the BSDs, and on Linux MADV_FREE waits until memory is short.
AS_IF([test $on_linux = yes], [discard_advice=MADV_DONTNEED], [discard_advice=MADV_FREE])
AC_DEFINE_UNQUOTED([DISCARD_ADVICE], [$discard_advice], [What madvise takes to give pages back.])

ROTA_OPTIONAL([LIBURING], [liburing], [liburing >= 2.3], [-luring], [#include <liburing.h>],
    [return io_uring_get_events(0);], [no io_uring backend, the fastest on Linux])

AC_ARG_WITH([libkqueue], [AS_HELP_STRING([--with-libkqueue@<:@=PREFIX@:>@],
    [on Linux, build the kqueue backend too, to test it against an installed libkqueue])],
    [], [with_libkqueue=no])
AS_CASE([$with_libkqueue],
    [no], [],
    [yes], [
        KQUEUE_CFLAGS=`$PKG_CONFIG --cflags libkqueue` || KQUEUE_CFLAGS=-I/usr/include/kqueue
        KQUEUE_LIBS=`$PKG_CONFIG --libs libkqueue` || KQUEUE_LIBS=-lkqueue
    ], [
        KQUEUE_CFLAGS="-isystem $with_libkqueue/include/kqueue"
        KQUEUE_LIBS="-L$with_libkqueue/lib -lkqueue"
        # For every program, since a static librota cannot carry it.
        LIBS="$LIBS -Wl,-rpath,$with_libkqueue/lib"
    ])
AC_SUBST([KQUEUE_CFLAGS])
AC_SUBST([KQUEUE_LIBS])

backends=
AS_IF([test $have_LIBURING = yes], [backends=" io_uring"])
AS_IF([test $on_linux = yes], [
    AC_DEFINE([HAVE_EPOLL], [1], [Define to build the epoll backend.])
    backends="$backends epoll"
])
have_kqueue=no
AS_IF([test $on_linux = no || test "x$with_libkqueue" != xno], [
    AC_MSG_CHECKING([for kqueue])
    ROTA_TRY_LINK([$KQUEUE_CFLAGS], [$KQUEUE_LIBS], [#include <sys/types.h>
#include <sys/event.h>], [return kqueue();], [have_kqueue=yes])
    AC_MSG_RESULT([$have_kqueue])
    AS_IF([test $have_kqueue = no], [AC_MSG_ERROR([kqueue was not found; see config.log])])
    AC_DEFINE([HAVE_KQUEUE], [1], [Define to build the kqueue backend.])
    backends="$backends kqueue"
])
AM_CONDITIONAL([HAVE_KQUEUE], [test $have_kqueue = yes])

# Optional libraries.

ROTA_OPTIONAL([CARES], [cares], [libcares], [-lcares], [#include <sys/select.h>
#include <ares.h>], [ares_freeaddrinfo(0);], [no host names, only numeric addresses])
ROTA_OPTIONAL([OPENSSL], [openssl], [openssl >= 3], [-lssl -lcrypto], [#include <openssl/ssl.h>],
    [return !SSL_CTX_new_ex(0, 0, 0);], [no librota-tls])
ROTA_OPTIONAL([CHECK], [check], [check], [-lcheck -lm], [#include <check.h>],
    [return !tcase_name();], [make check runs none of the suites])
ROTA_OPTIONAL([JANSSON], [jansson], [jansson], [-ljansson], [#include <jansson.h>],
    [return !json_object();], [no programs or tests that read JSON])
ROTA_OPTIONAL([NGHTTP2], [nghttp2], [libnghttp2], [-lnghttp2], [#include <nghttp2/nghttp2.h>],
    [return nghttp2_submit_shutdown_notice(0);], [no HTTP/2 example])
ROTA_OPTIONAL([GLIB], [glib], [glib-2.0 >= 2.54], [-lglib-2.0], [#include <glib-unix.h>],
    [return !g_main_loop_new(0, 0);], [no GLib example])
# As system headers, GLib's are not held to this project's warnings.
GLIB_CFLAGS=`echo " $GLIB_CFLAGS" | sed 's/ -I/ -isystem /g'`
ROTA_OPTIONAL([HIREDIS], [hiredis], [hiredis], [-lhiredis], [#include <hiredis/hiredis.h>],
    [redisFree(0);], [no hiredis example])
ROTA_OPTIONAL([LIBPQ], [libpq], [libpq], [-lpq], [#include <libpq-fe.h>],
    [PQfinish(0);], [no API example, which also needs hiredis and Jansson])
ROTA_OPTIONAL([LIBCURL], [libcurl], [libcurl], [-lcurl], [#include <curl/curl.h>],
    [return !curl_multi_init();], [no libcurl example])
AC_LANG_PUSH([C++])
ROTA_OPTIONAL([BENCHMARK], [benchmark], [benchmark], [-lbenchmark -pthread],
    [#include <benchmark/benchmark.h>], [benchmark::RunSpecifiedBenchmarks();],
    [no microbenchmarks, which need Google Benchmark and C++])
AC_CACHE_CHECK([whether $CXX builds programs that throw], [rota_cv_cxx], [
    ROTA_TRY_LINK([], [], [#include <stdexcept>], [throw std::runtime_error("");],
                  [rota_cv_cxx=yes], [rota_cv_cxx=no])
])
AM_CONDITIONAL([HAVE_CXX], [test $rota_cv_cxx = yes])
AC_LANG_POP([C++])

AC_ARG_ENABLE([peers], [AS_HELP_STRING([--enable-peers],
    [build the benchmarks' rivals on libuv, libev and libevent])], [], [enable_peers=no])
AS_IF([test "x$enable_peers" = xyes], [
    AS_IF([$PKG_CONFIG --exists libuv libevent_core libevent_pthreads], [],
          [AC_MSG_ERROR([--enable-peers needs pkg-config, libuv and libevent])])
    AC_CHECK_LIB([ev], [ev_run], [:], [AC_MSG_ERROR([--enable-peers needs libev])])
    AC_SUBST([LIBUV_CFLAGS], [`$PKG_CONFIG --cflags libuv`])
    AC_SUBST([LIBUV_LIBS], [`$PKG_CONFIG --libs libuv`])
    AC_SUBST([LIBEVENT_CFLAGS], [`$PKG_CONFIG --cflags libevent_core libevent_pthreads`])
    AC_SUBST([LIBEVENT_LIBS], [`$PKG_CONFIG --libs libevent_core libevent_pthreads`])
    AC_SUBST([LIBEV_LIBS], [-lev])
    AC_CHECK_PROGS([GO], [go])
    AC_CHECK_PROGS([CARGO], [cargo])
    AC_ARG_VAR([CRATES], [a directory of Rust crates that has tokio [/usr/share/cargo/registry]])
    : "${CRATES:=/usr/share/cargo/registry}"
    AC_SUBST([TOKIO_VERSION], [`ls "$CRATES" 2>/dev/null | sed -n 's/^tokio-1\./1./p' | tail -n 1`])
    ROTA_REPORT([peers], [yes])
], [ROTA_REPORT([peers], [no: benchmarks have no rivals (--enable-peers)])])
AM_CONDITIONAL([ENABLE_PEERS], [test "x$enable_peers" = xyes])
AM_CONDITIONAL([HAVE_GO], [test -n "$GO"])
AM_CONDITIONAL([HAVE_TOKIO], [test -n "$CARGO" && test -n "$TOKIO_VERSION"])

AC_CONFIG_FILES([Makefile lib/rota.pc lib/rota-tls.pc])
AC_OUTPUT

AS_ECHO(["
rota $VERSION for $host

  prefix      $prefix
  compiler    $CC $CFLAGS
  libraries   shared: $enable_shared, static: $enable_static
  backends   $backends
$rota_summary
"])
