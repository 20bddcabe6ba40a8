# shellcheck shell=sh
# Installs Debian packages, for bootstrap and CI.

# shellcheck disable=SC2034 # for those who source this
build_packages="gcc libc6-dev make autoconf automake libtool pkgconf liburing-dev libc-ares-dev
    libssl-dev libjansson-dev"
check_packages="check g++ mandoc groff-base libhiredis-dev libbenchmark-dev openssl curl wrk redis-tools
    libpq-dev"
# libcurl's flavours conflict, and any will do.
command -v curl-config >/dev/null || check_packages="$check_packages libcurl4-openssl-dev"

on_debian() {
    command -v apt-get >/dev/null && command -v dpkg-query >/dev/null
}

as_root() {
    if [ "$(id -u)" -eq 0 ]; then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        echo "There is no sudo here. Run this as root, then try again: $*" >&2
        return 1
    fi
}

# install_packages PACKAGE...: installs those that are missing, saying so first.
install_packages() {
    missing=
    for package; do
        dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
            missing="$missing $package"
    done
    [ -n "$missing" ] || return 0

    echo "Installing missing Debian packages with apt-get:$missing"
    # One unreachable source fails the update, though the others may have all that is needed.
    as_root apt-get update -qq || echo "apt-get update failed; trying the lists at hand." >&2
    # shellcheck disable=SC2086 # a list of names
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        --no-remove -o DPkg::Lock::Timeout=300 $missing
}
