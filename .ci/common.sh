# shellcheck shell=bash
# What the stages share. A stage fails by exiting with an error, or by counting a failed test.

: "${top:?}" "${work:?}" "${cache:?}" "${CI_RESULTS:?}"
jobs=$(nproc)
export CCACHE_BASEDIR=$top CCACHE_NOHASHDIR=1
export LOG_COMPILER=$top/.ci/suite
# Libtool is a long script, which dash reads much faster than bash does.
export CONFIG_SHELL=/bin/sh
unset ROTA_BACKEND MAKEFLAGS

# For builds that need only the libraries and their tests.
# shellcheck disable=SC2034
lean=(--without-benchmark --without-glib --without-hiredis --without-libcurl CXX=no)
# A library that is asked for and missing stops the build, rather than leave its tests out.
everything=(--enable-werror --enable-peers
    --with-{liburing,cares,openssl,check,jansson,hiredis,libpq,libcurl,benchmark})
# With CFLAGS given, bootstrap optimises the tests too, which brings out more warnings.
default_options=("${everything[@]}" --disable-static 'CC=ccache gcc' 'CXX=ccache g++' 'CFLAGS=-g -O2')

say() {
    echo "$*" >>"$CI_RESULTS"
}

skip() {
    say "SKIP: $*"
    say "count 0 0 1"
}

skip_stage() {
    skip "$@"
    exit 0
}

# Compilers and linters give way to the other lane's tests, which watch the clock.
in_background() {
    nice -n 19 "$@"
}

# configure_in NAME OPTION...: enters that build directory.
configure_in() {
    mkdir -p "$work/$1"
    cd "$work/$1" || exit
    shift
    in_background "$CONFIG_SHELL" "${source_dir:-../..}/configure" --quiet "$@" >/dev/null
}

build() {
    in_background make -s -k -j"$jobs" LIBTOOLFLAGS=--silent "$@"
}

# variable NAME: its value in this directory's Makefile.
variable() {
    make -s --eval "print-variable: ; \$(info \$($1))" print-variable
}

build_with_tests() {
    build check TESTS= >/dev/null
}

# Enters the build that the check stage made, or makes it.
enter_default_build() {
    if [[ -f $work/default/Makefile ]]; then
        cd "$work/default" || exit
    else
        configure_in default "${default_options[@]}"
    fi
    build_with_tests
}

# The tests that are compiled programs, rather than scripts.
suites() {
    # shellcheck disable=SC2016 # make's syntax
    variable 'filter $(check_PROGRAMS),$(TESTS)'
}

# Tests mostly wait, so more run at once than there are cores.
run_all_tests() {
    make -s -j$((jobs + 1)) check
}

# run_suites WRAPPER SUITE...: runs programs that are already built.
run_suites() {
    local wrapper=$1
    shift
    (($#)) || { echo "No suites were named."; return 1; }
    rm -f "${@/%/.log}"
    make -s -j$((jobs + 1)) LOG_COMPILER="$LOG_COMPILER $wrapper" "${@/%/.log}"
}

# install_from_conda PREFIX PACKAGE...: from conda-forge, unless an earlier run finished doing so.
install_from_conda() {
    local prefix=$1
    shift
    [[ -f $prefix/installed && $(<"$prefix/installed") == "$*" ]] && return
    command -v micromamba >/dev/null || skip_stage "needs micromamba, to install $*"
    rm -rf "$prefix"
    micromamba create --quiet --yes --root-prefix "$cache/micromamba" --prefix "$prefix" \
        --override-channels --channel conda-forge "$@"
    echo "$*" >"$prefix/installed"
}

# unpack_packages ARCHITECTURE DIRECTORY PACKAGE...: downloads without installing. The package lists
# are private, so the machine's own are neither needed nor changed.
unpack_packages() {
    local architecture=$1 directory=$2 state=$cache/apt-$1
    shift 2
    [[ -f $directory/.packages && $(<"$directory/.packages") == "$*" ]] && return
    local options=(-qq -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture"
        -o "Dir::State::Lists=$state/lists" -o "Dir::Cache=$state" -o Dir::State::Status=/dev/null
        -o "APT::Sandbox::User=$(id -un)" -o Acquire::Retries=3)
    rm -rf "$state" "$directory"
    mkdir -p "$state/lists/partial"
    (
        cd "$state" || exit
        apt-get "${options[@]}" update || echo "Some package lists could not be fetched."
        # A package that only names the current kernel stands for that kernel.
        for package; do
            [[ $package != linux-image-* ]] || package=$(apt-cache "${options[@]:1}" depends \
                "$package" | awk '$1 == "Depends:" && !found++ { print $2 }')
            apt-get "${options[@]}" download "$package"
        done
        for archive in *.deb; do dpkg-deb -x "$archive" unpacked; done
    )
    echo "$*" >"$state/unpacked/.packages"
    mv "$state/unpacked" "$directory"
    rm -rf "$state"
}

# Sets $source_dir to a fresh copy of the release tarball's contents.
unpack_tarball() {
    configure_in "$1" "${lean[@]}" 'CC=ccache gcc'
    rm -rf rota-*
    build dist
    tar -xzf rota-*.tar.gz
    source_dir=$(echo "$PWD"/rota-*/)
}
