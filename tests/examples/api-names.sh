#!/bin/bash
# The API example goes on serving while a name server leaves its databases' names unanswered. All of
# it runs in namespaces of its own, whose network has only loopback.
isolated=(unshare --map-root-user --net --mount)
if [ "${1-}" != inside ] && "${isolated[@]}" true 2>/dev/null; then
    exec "${isolated[@]}" "$0" inside
fi
# shellcheck source=tests/servers.sh
. "${srcdir:?run this with make check}/tests/servers.sh"
PATH=$PATH:/usr/sbin:/sbin
unset "${!PG@}" RES_OPTIONS LOCALDOMAIN

isolate() {
    printf 'nameserver 127.0.0.1\noptions timeout:30 attempts:5\n' >"$scratch/resolv.conf"
    printf 'passwd: files\nhosts: dns\n' >"$scratch/nsswitch.conf"
    ip link set lo up && mount --bind "$scratch/resolv.conf" /etc/resolv.conf &&
        mount --bind "$scratch/nsswitch.conf" /etc/nsswitch.conf &&
        { [ ! -d /run/nscd ] || mount -t tmpfs none /run/nscd; }
}

needs examples/api/api curl ip perl || { finish; exit; }
if [ "${1-}" != inside ] || ! isolate; then
    skip "a network and a resolv.conf of its own cannot be had here"
    finish
    exit
fi

status() { get -o /dev/null -w '%{http_code}' "http://127.0.0.1:$port$1"; }

test_backend() {
    local questions=$scratch/$ROTA_BACKEND.questions
    perl -MIO::Socket::INET -le '$| = 1; $server = IO::Socket::INET->new(LocalAddr => "127.0.0.1:53",
        Proto => "udp") or die; print "ready"; print while $server->recv($_, 512)' >"$questions" &
    servers+=($!)
    wait_for ready "$questions" || exit 1
    start api/api 'host=postgres.test user=notes' redis.test:6379 100
    check "PostgreSQL's name is asked for" wait_for postgres "$questions"
    if grep -q 'define HAVE_CARES' config.h; then
        check "Redis's name is asked for" wait_for redis "$questions"
        check "the look-ups are still waiting" cat "$errors"
    fi
    check "the loop runs meanwhile" prints 200 status /metrics
    check "a request meets its deadline meanwhile" prints 504 status /notes/1
    # A graceful end would wait for libpq's look-ups.
    disown "$pid"
    kill -KILL "$pid"
    unset 'servers[1]'
    : >"$errors"
}

on_each_backend test_backend
finish
