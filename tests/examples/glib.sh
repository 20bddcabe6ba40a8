#!/bin/bash
# The glib example, on each backend. Nothing else wakes either loop, so a missed wake-up is a hang.
# shellcheck source=tests/servers.sh
. "${srcdir:?run this with make check}/tests/servers.sh"
needs examples/glib || { finish; exit; }
export G_DEBUG=fatal-warnings

# say LINE...: connects a $client.
say() { connect && printf '%s\n' "$@" >&"$client"; }

# replies LINE...
replies() { say "$@" && for _; do reply; done | paste -s -d , -; }

serves_others_meanwhile() {
    say 'rota 60000'
    say 'glib 60000'
    prints done,done replies 'rota 10' 'glib 10'
}

wake_ups() { awk '/ctxt_switches/ { sum += $2 } END { print sum }' "/proc/$pid/status"; }
ticks() { awk '{ print $14 + $15 }' "/proc/$pid/stat"; }

# A loop that spins shows in its CPU time, and one that naps in its wake-ups.
sleeps() {
    local before
    for _ in {1..100}; do
        before="$(wake_ups) $(ticks)"
        sleep 0.2
        [ "$(wake_ups) $(ticks)" = "$before" ] && return
    done
    return 1
}

test_backend() {
    start glib
    check "rota's timers fire" prints done,done replies 'rota 20' 'rota 0'
    check "GLib's callbacks resume functions" prints done,done replies 'glib 20' 'glib 0'
    check "refuses nonsense" prints 'Invalid argument,Invalid argument' replies 'rota 60001' glib
    check "refuses a long line, and closes" prints $'done\nline too long' raw "rota 0\n$(printf '%99s' '')\n"
    check "serves others meanwhile" serves_others_meanwhile
    if [ -r "/proc/$pid/status" ]; then check "sleeps" sleeps; else skip "there is no /proc"; fi
    check "holds little for a client that does not read" unread_flood nonsense

    say 'glib 0' 'glib 200'
    check "answers before the signal" prints 'done' reply
    kill -TERM "$pid"
    check "finishes a request after the signal" prints 'done' reply
    check "shuts down when GLib hears a signal" prints goodbye reply
    exec {client}<&-
    ends_cleanly glib
}

check "reports a bad port" fails examples/glib no-port
on_each_backend test_backend
finish
