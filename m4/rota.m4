# ROTA_OPTIONAL(VARIABLE, name, module, default libraries, prologue, statement, what its absence costs)
#
# Looks for an optional library unless --without-name was given; with --with-name, not finding it is
# an error. Its flags come from VARIABLE_CFLAGS and VARIABLE_LIBS if either is set, else from
# pkg-config, else from the defaults. They count only if the statement then links, which keeps the
# build machine's libraries out of a cross build.
#
# Sets have_VARIABLE, the conditional and macro HAVE_VARIABLE, and for pkg-config files either
# VARIABLE_PC_REQUIRES or VARIABLE_PC_LIBS.
AC_DEFUN([ROTA_OPTIONAL], [
    AC_ARG_WITH([$2], [AS_HELP_STRING([--without-$2], [$7])])
    AC_ARG_VAR([$1_CFLAGS], [compiler flags for $2, overriding pkg-config])
    AC_ARG_VAR([$1_LIBS], [linker flags for $2, overriding pkg-config])
    have_$1=no
    AS_IF([test "x$with_$2" != xno], [
        AS_IF([test -n "$$1_CFLAGS$$1_LIBS"], [: "${$1_LIBS:=$4}"],
              [$PKG_CONFIG --exists "$3" 2>/dev/null], [
                  $1_CFLAGS=`$PKG_CONFIG --cflags "$3"`
                  $1_LIBS=`$PKG_CONFIG --libs "$3"`
                  $1_PC_REQUIRES="$3"
              ], [$1_LIBS="$4"])
        AC_MSG_CHECKING([for $3])
        ROTA_TRY_LINK([$$1_CFLAGS], [$$1_LIBS], [$5], [$6], [have_$1=yes])
        AC_MSG_RESULT([$have_$1])
    ])
    AS_IF([test $have_$1 = yes], [
        AC_DEFINE([HAVE_$1], [1], [Define to use $2.])
        test -n "$$1_PC_REQUIRES" || $1_PC_LIBS=$$1_LIBS
        ROTA_REPORT([$2], [yes])
    ], [test "x$with_$2" = xyes], [
        AC_MSG_ERROR([--with-$2 was given, but $3 was not found; see config.log])
    ], [
        $1_CFLAGS= $1_LIBS= $1_PC_REQUIRES=
        ROTA_REPORT([$2], [no: $7])
    ])
    AC_SUBST([$1_PC_REQUIRES])
    AC_SUBST([$1_PC_LIBS])
    AM_CONDITIONAL([HAVE_$1], [test $have_$1 = yes])
])

# ROTA_TRY_LINK(compiler flags, linker flags, prologue, statement, if it links, if not)
AC_DEFUN([ROTA_TRY_LINK], [
    rota_saved_CPPFLAGS=$CPPFLAGS rota_saved_LIBS=$LIBS
    CPPFLAGS="$CPPFLAGS -D_GNU_SOURCE $1" LIBS="$2 $LIBS"
    AC_LINK_IFELSE([AC_LANG_PROGRAM([$3], [$4])], [rota_links=yes], [rota_links=no])
    CPPFLAGS=$rota_saved_CPPFLAGS LIBS=$rota_saved_LIBS
    AS_IF([test $rota_links = yes], [$5], [$6])
])

# ROTA_FLAG(VARIABLE, flag): appends a compiler or linker flag if the toolchain accepts it.
AC_DEFUN([ROTA_FLAG], [
    AC_CACHE_CHECK([whether $CC accepts $2], AS_TR_SH([rota_cv_flag_$2]), [
        ROTA_TRY_LINK([-Werror $2], [], [], [], [AS_TR_SH([rota_cv_flag_$2])=yes],
                      [AS_TR_SH([rota_cv_flag_$2])=no])
    ])
    AS_VAR_IF(AS_TR_SH([rota_cv_flag_$2]), [yes], [$1="$$1 $2"])
    AC_SUBST([$1])
])

# ROTA_REPORT(subject, finding): adds a line to $rota_summary.
AC_DEFUN([ROTA_REPORT], [
    rota_summary="$rota_summary
`printf '  %-11s %s' "$1" "$2"`"
])
