AC_PREREQ([2.69])
AC_INIT([rota], [0.1.0])
AC_CONFIG_SRCDIR([lib/rota.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AC_CANONICAL_HOST
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects -Wall])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_CXX
AM_PROG_AR
LT_INIT
PKG_PROG_PKG_CONFIG

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
AS_IF([test "x$enable_werror" = xyes], [AC_SUBST([WERROR_CFLAGS], [-Werror])])

AS_CASE([$host_os], [linux*], [on_linux=yes], [on_linux=no])
AM_CONDITIONAL([ON_LINUX], [test $on_linux = yes])

have_liburing=no
AS_IF([test $on_linux = yes], [
    AC_DEFINE([HAVE_EPOLL], [1], [Define to build the epoll backend.])
    PKG_CHECK_MODULES([LIBURING], [liburing >= 2.3], [have_liburing=yes
        AC_DEFINE([HAVE_LIBURING], [1], [Define to build the io_uring backend.])], [:])
], [AC_DEFINE([HAVE_KQUEUE], [1], [Define to build the kqueue backend.])])
AM_CONDITIONAL([HAVE_LIBURING], [test $have_liburing = yes])
AM_CONDITIONAL([HAVE_KQUEUE], [test $on_linux = no])

AC_DEFUN([ROTA_OPTIONAL], [
    PKG_CHECK_MODULES([$1], [$2], [have_$1=yes
        AC_DEFINE([HAVE_$1], [1], [Define if $2 is there.])], [have_$1=no])
    AM_CONDITIONAL([HAVE_$1], [test $have_$1 = yes])
])
ROTA_OPTIONAL([CHECK], [check])
ROTA_OPTIONAL([BENCHMARK], [benchmark])
ROTA_OPTIONAL([JANSSON], [jansson])
ROTA_OPTIONAL([CARES], [libcares])
ROTA_OPTIONAL([OPENSSL], [openssl >= 3])
ROTA_OPTIONAL([HIREDIS], [hiredis])
ROTA_OPTIONAL([LIBCURL], [libcurl])
ROTA_OPTIONAL([SECCOMP], [libseccomp])

AC_ARG_ENABLE([peers], [AS_HELP_STRING([--enable-peers], [build the benchmarks' rivals])])
AS_IF([test "x$enable_peers" = xyes], [
    PKG_CHECK_MODULES([LIBUV], [libuv])
    PKG_CHECK_MODULES([LIBEVENT], [libevent_core libevent_pthreads])
    AC_SUBST([LIBEV_LIBS], [-lev])
])
AM_CONDITIONAL([ENABLE_PEERS], [test "x$enable_peers" = xyes])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
