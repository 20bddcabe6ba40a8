#!/bin/bash
# examples/http restarts, and reloads its certificate, under load, and no request fails.
# shellcheck source=tests/servers.sh
. "${srcdir:?run this with make check}/tests/servers.sh"
times=20

# One client keeps its connections, and the other makes one for each request.
start_load() {
    wrk -t1 -c8 -d120s --timeout 60s "$1" >"$scratch/load1" 2>&1 &
    loads=("$!")
    wrk -t1 -c4 -d120s --timeout 60s -H 'Connection: close' "$1" >"$scratch/load2" 2>&1 &
    loads+=("$!")
    sleep 0.2
}

stop_load() {
    kill -INT "${loads[@]}"
    wait "${loads[@]}"
}

load_failures() {
    awk '/errors|Non-2xx/; /requests in/ && $1 > 0 { served++ } END { if (served != 2) print "a client had no reply" }' \
        "$scratch/load1" "$scratch/load2"
}

has_ended() { ! ps -o stat= -p "$1" | grep -q '^[^Z]'; }
all_end() {
    for old; do
        for _ in {1..600}; do has_ended "$old" && continue 2; sleep 0.1; done
        echo "$old is still running"
    done
}

# Sets $pid to the successor's.
restart() {
    kill -USR2 "$pid"
    wait_for '^handed over' "$output" "$1" || return
    pid=$(sed -n 's/^handed over to //p' "$output" | tail -n 1)
    servers[-1]=$pid
}

test_restarts() {
    local scheme=$1 what="$1 on $2 of $ROTA_BACKEND" olds=() round
    start http --threads "$2" "${@:3}"
    local first=$pid
    start_load "$scheme://127.0.0.1:$port"
    for ((round = 1; round <= times; round++)); do
        olds+=("$pid")
        restart $round || break
        sleep 0.03
    done
    stop_load
    check "$what restarts $times times" test $round -gt $times
    check "$what fails no request in a restart" load_failures
    check "$what ends its old servers" all_end "${olds[@]}"
    wait "$first"
    check "$what exits 0 after a restart" test $? -eq 0
}

install_certificate() { cat "$scratch/$1.cert" "$scratch/$1.key" >"$scratch/served"; }
is_served_with() { get --cacert "$scratch/$1.cert" -o /dev/null "https://127.0.0.1:$port"; }

test_reloads() {
    local what="https on $1 of $ROTA_BACKEND" names=(a b) round
    install_certificate a
    start http --threads "$1" --cert "$scratch/served"
    start_load "https://127.0.0.1:$port"
    for ((round = 1; round <= times; round++)); do
        install_certificate "${names[round % 2]}"
        kill -HUP "$pid"
        wait_for '^reloaded' "$output" $round || break
        is_served_with "${names[round % 2]}" || break
    done
    echo nonsense >"$scratch/served"
    kill -HUP "$pid"
    check "$what names a bad certificate" wait_for "$scratch/served" "$errors"
    kill -USR2 "$pid"
    check "$what notices a successor that fails" wait_for 'did not start' "$errors"
    check "$what carries on after both" is_served_with a
    rm "$errors"
    stop_load
    check "$what reloads $times times" test $round -gt $times
    check "$what fails no request in a reload" load_failures
}

test_backend() {
    local threads
    for threads in 1 3; do
        test_restarts http $threads
        $has_tls || continue
        test_restarts https $threads --cert "$scratch/a.cert" --key "$scratch/a.key"
        test_reloads $threads
    done
}

has_tls=false
if needs_tls && needs curl; then
    has_tls=true
    make_certificate a
    make_certificate b
fi
needs wrk ps && on_each_backend test_backend
finish
