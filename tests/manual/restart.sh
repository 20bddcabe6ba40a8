#!/bin/bash
# The server that rota-restart(7) prints keeps that page's promises, in both of its versions.
# shellcheck source=tests/servers.sh
. "${srcdir:?run this with make check}/tests/servers.sh"

ask() { echo "$1" >&"$client" && reply; }
successor() { sed -n 's/^handed over to //p' "$output"; }

# The quiet client waits for two seconds, and a busy one sends its request within them.
test_restart() {
    local quiet
    start "$PWD/tests/manual/$1"
    connect && quiet=$client
    check "$1 serves" prints first ask first
    connect
    check "$1 serves another" prints second ask second
    kill -USR2 "$pid"
    check "$1 hands over" wait_for '^handed over' "$output"
    check "$1 answers one more request" prints last ask last
    check "$1 then says goodbye" prints bye reply
    exec {client}<&-
    client=$quiet
    check "$1 says goodbye to a quiet client" prints bye reply
    exec {client}<&-
    await_server
    check "$1 exits 0 after a restart" test "$status" -eq 0
    connect
    check "$1 has a successor that serves" prints new ask new
    exec {client}<&-
    kill "$(successor)"
    check "$1 has a successor that stops" eventually yes port_is_closed
}

test_termination_during_restart() {
    start "$PWD/tests/manual/$1"
    kill -USR2 "$pid"
    kill -TERM "$pid"
    ends_cleanly "$1"
    check "$1 leaves no successor after SIGTERM" eventually yes port_is_closed
}

test_backend() {
    for version in awaited callbacks; do
        test_restart $version
        test_termination_during_restart $version
    done
}

# The server starts its successor by its own name, which is here that of a script that hangs.
test_hung_successor() {
    cat >"$scratch/hung" <<END
#!$BASH
trap '' USR1
echo \$\$ >"$scratch/hung.pid"
exec sleep 60
END
    cat >"$scratch/server" <<END
#!$BASH
exec -a "$scratch/hung" "$PWD/tests/manual/awaited" "\$@"
END
    chmod +x "$scratch/hung" "$scratch/server"
    start "$scratch/server"
    kill -USR2 "$pid"
    check "the server gives up on a successor that hangs" wait_for '^not restarted' "$output"
    kill -TERM "$pid"
    ends_cleanly "a server whose successor hangs"
    check "a successor that hangs does not hold the port" prints yes port_is_closed
    kill "$(cat "$scratch/hung.pid")"
}

on_each_backend test_backend
unset ROTA_BACKEND
test_hung_successor
finish
