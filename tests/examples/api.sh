#!/bin/bash
# The API example, on each backend, against a real PostgreSQL and a real Redis. A lock on the table
# holds queries in progress for as long as a test needs.
# shellcheck source=tests/servers.sh
. "${srcdir:?run this with make check}/tests/servers.sh"
# shellcheck source=tests/examples/databases.sh
. "$srcdir/tests/examples/databases.sh"

needs examples/api/api curl jq "${as_owner[0]}" "${database_programs[@]}" || { finish; exit; }
if ! (cd / && "${as_owner[@]}" test -x "${scratch%/*}" -a -x "$(command -v postgres)"); then
    skip "PostgreSQL refuses to run as root, and the user nobody cannot run it here"
    finish
    exit
fi
trap 'kill -KILL "${servers[@]}" 2>/dev/null; end_databases; rm -rf "$scratch"' EXIT

pool_size=8

# The service

# start_api [DEADLINE_MS]
start_api() {
    start api/api "$conninfo application_name=api" "localhost:$redis_port" "${1:-20000}"
}

# A sanitizer's report changes the status.
exits_cleanly() {
    wait "$pid"
    local status=$?
    servers=()
    check "api exits 0 $1" test $status -eq 0
    [ $status -eq 0 ] || cat "$errors"
    rm "$errors"
}

stop_api() {
    kill -TERM "$pid"
    exits_cleanly "$1"
}

ask() { get "http://127.0.0.1:$port$1" "${@:2}"; }
status() { ask "$@" -o /dev/null -w '%{http_code}'; }
post() { ask /notes --data-binary "$@"; }
metric() { ask /metrics | awk -v name="rota_$1" '$1 == name { print $2 }'; }
clients() { echo $(($(metric 'objects{kind="stream"}') - 1)); }
logged() { grep -q "$1" "$errors" && echo yes; }

# send TEXT: on descriptor 3, which is a new connection.
send() { exec 3<>"/dev/tcp/127.0.0.1/$port" && printf '%b' "$1" >&3; }
hang_up() { exec 3<&-; }
received() { timeout 60 cat <&3 | tr -d '\r'; }
statuses() { send "$1" && received | grep -o 'HTTP/1.1 [0-9]*' | cut -c 10- | xargs; }

# The databases

sessions() { sql "SELECT $1 FROM pg_stat_activity WHERE application_name = 'api' AND ${2:-true}"; }
connections() { sessions 'count(*)'; }
backends() { sessions 'array_agg(pid ORDER BY pid)'; }
blocked_queries() { sessions 'count(*)' "wait_event_type = 'Lock'"; }
cancellations() { grep -c 'canceling statement due to user request' "$scratch/postgres.log"; }
cancellations_since() { echo $(($(cancellations) - $1)); }

lock_table() {
    PGAPPNAME=locker sql 'BEGIN; LOCK notes; SELECT pg_sleep(600)' >/dev/null 2>&1 &
    locker=$!
    eventually 1 sql "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
}

unlock_table() {
    sql "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'locker'" >/dev/null
    wait "$locker"
}

note() { echo "{\"id\":$1,\"text\":\"note $1\"}"; }

# More than the pool has connections, each for a note of its own that is not in the cache.
crowd_size=$((pool_size + 4))
send_crowd() {
    redis FLUSHALL >/dev/null
    crowd=()
    for id in $(seq $crowd_size); do
        curl -sS --max-time 60 "http://127.0.0.1:$port/notes/$id" >"$scratch/answer.$id" 2>&1 &
        crowd+=($!)
    done
}

crowd_leaves() {
    kill "${crowd[@]}"
    wait "${crowd[@]}"
}

check_crowd() {
    wait "${crowd[@]}"
    check "$1" crowd_has_its_notes
}

crowd_has_its_notes() {
    for id in $(seq $crowd_size); do prints "$(note "$id")" cat "$scratch/answer.$id"; done
}

# The tests

# keeps FILE: the text in it comes back unchanged from the POST, the table, a GET and the listing.
keeps() {
    jq -Rs '{text: .}' "$1" | post @- >"$scratch/added"
    local id
    id=$(jq .id "$scratch/added")
    jq -j .text "$scratch/added" | cmp - "$1"
    sql "SELECT text FROM notes WHERE id = $id" | cmp - <(cat "$1" && echo)
    ask "/notes/$id" | jq -j .text | cmp - "$1"
    ask /notes | jq -j '.[0].text' | cmp - "$1"
    eventually "$(cat "$scratch/added")" cached "$id"
}

cached() { ask "/notes/$1" >/dev/null && redis GET "note:$1"; }
listed() { ask /notes | jq -c '[length, .[0].id, .[-1].id]'; }

test_requests() {
    local last='GET /notes/1 HTTP/1.1\r\nConnection: close\r\n\r\n' post='POST /notes HTTP/1.1\r\n'
    check "api gives a note" prints "$(note 7)" ask /notes/7
    check "api lists the latest notes" prints '[20,30,11]' listed
    check "api adds a note" prints '{"id":31,"text":"new"} 201' post '{"text": "new"}' -w ' %{http_code}'
    printf '%s\n\t\1é😀' "'); DROP TABLE notes; -- \", \"id\": 0} \\ %s %n \$1" $'\r\nFLUSHALL\r' >"$scratch/text"
    check "api keeps text as text" keeps "$scratch/text"
    head -c 192000 /dev/urandom | base64 -w 0 >"$scratch/text"
    check "api keeps more text than a socket holds" keeps "$scratch/text"
    for body in '' '{"text": ' '{"text": 1}' '[]' '{"text": "\u0000"}' $'{"text": "\xff"}'; do
        check "api refuses the body $body" prints 400 status /notes --data-binary "$body"
    done
    for path in / /notes/ /notes/999 /notes/1%20OR%20true /notes/9999999999999999999 "/notes/$(printf '0%.0s' {1..99})"; do
        check "api has no $path" prints 404 status "$path"
    done
    check "api pipelines" prints '201 200 404 200' statuses \
        "${post}Content-Length: 11\r\n\r\n{\"text\":\"\"}HEAD /notes HTTP/1.1\r\n\r\nGET / HTTP/1.1\r\n\r\n$last"
    check "api takes bare line feeds" prints '201 200 200' statuses \
        "POST /notes HTTP/1.1\nContent-Length: 11\n\n{\"text\":\"\"}\r\n\nHEAD /notes HTTP/1.1\r\n\n$last"
    check "api ignores a query" prints "$(note 7)" ask "/notes/7?a=$(printf 'b%.0s' {1..99})"
    check "api asks for a body that is held back" prints 201 status /notes -d '{"text":""}' \
        -H 'Expect: 100-continue' --expect100-timeout 600
    check "api does not ask an HTTP/1.0 client" prints 400 statuses \
        'POST /notes HTTP/1.0\nConnection: close\nExpect: 100-continue\nContent-Length: 1\n\n1'
    check "api does not ask for a body that it refuses" prints 413 statuses \
        "${post}Expect: 100-continue\r\nContent-Length: 999999\r\n\r\n"
    check "api refuses a method" prints 405 statuses "PUT /notes HTTP/1.1\r\n\r\n$last"
    check "api refuses a large body" prints 413 statuses "${post}Content-Length: 99999999999999999999999\r\n\r\n$last"
    for header in 'Content-Length: -1' 'Content-Length:' 'Content-Length: 0\r\nContent-Length: 1' 'no colon'; do
        check "api refuses $header" prints 400 statuses "$post$header\r\n\r\n$last"
    done
    check "api asks for a length" prints 411 statuses "${post}Transfer-Encoding: chunked\r\n\r\n$last"
    check "api refuses too many lines" prints 431 statuses "GET /a HTTP/1.1\n$(printf 'a:b\\n%.0s' {1..5000})"
    check "api refuses a long request" prints 431 statuses "GET /$(printf '%20000s' '' | tr ' ' a)"
}

# Prints what breaks the text format's rules, or contradicts itself.
metrics_faults() {
    ask /metrics | awk '
        $1 == "#" { if ($2 == "TYPE") family = $3; next }
        !/^[a-z_]+([{][a-z]+="[^"\\]*"[}])? [0-9][0-9.e+-]*$/ || index($1, family) != 1 || $1 in value
        /_bucket/ { if ($2 < below) print; below = $2 }
        { value[$1] = $2 }
        END {
            if (value["rota_lag_seconds_bucket{le=\"+Inf\"}"] != value["rota_lag_seconds_count"])
                print "the buckets do not add up"
            split("turns_total sent_bytes_total busy_seconds_total lag_seconds_count lag_seconds_sum", names)
            for (i in names)
                if (!(value["rota_" names[i]] > 0)) print "no", names[i]
        }'
}

test_metrics() {
    check "the metrics are well formed" metrics_faults
    check "the metrics have Prometheus's type" prints 'text/plain; version=0.0.4' ask /metrics -o /dev/null -w '%{content_type}'
}

reads_the_cache() {
    redis SET note:1 '"from the cache"' >/dev/null
    eventually '"from the cache"' ask /notes/1
    redis DEL note:1 >/dev/null
}

test_pool() {
    lock_table
    send_crowd
    check "requests queue for the pool" eventually $crowd_size clients
    check "the pool runs a query on each connection" eventually $pool_size blocked_queries
    check "the cache needs no connection from the pool" reads_the_cache
    unlock_table
    check_crowd "each queued request gets its own answer"
    sql 'ALTER TABLE notes RENAME TO hidden'
    check "a query that fails gives 503" prints 503 status /notes
    check "a query that fails is logged" eventually yes logged 'relation "notes" does not exist'
    sql 'ALTER TABLE hidden RENAME TO notes'
}

test_leaving() {
    local before
    before=$(cancellations)
    lock_table
    send 'POST /notes HTTP/1.1\r\nContent-Length: 15\r\n\r\n{"text":"left"}'
    check "an insert waits for the lock" eventually 1 blocked_queries
    hang_up
    check "the query of a client that leaves is cancelled" eventually 0 blocked_queries

    # Cancelling goes through PostgreSQL's main process, so stopping that holds cancellations up.
    send_crowd
    check "a crowd's queries wait for the lock" eventually $pool_size blocked_queries
    kill -STOP "$postgres_pid"
    crowd_leaves
    check "the loop runs while cancellations hang" eventually $pool_size metric outstanding
    send_crowd
    check "no connection is lent in mid-query" eventually $crowd_size clients
    kill -CONT "$postgres_pid"
    check "each query is cancelled on the server" eventually $((1 + pool_size)) cancellations_since "$before"
    unlock_table
    check_crowd "nobody gets the answer to a cancelled query"
    check "the cancelled insert added nothing" prints 0 sql "SELECT count(*) FROM notes WHERE text = 'left'"
}

test_postgres_restart() {
    end_postgres
    launch_postgres
    send_crowd
    check_crowd "no request fails on a connection from before a restart"
    check "the pool fills again" eventually $pool_size connections

    lock_table
    send 'GET /notes HTTP/1.0\r\n\r\n'
    check "a query is in progress" eventually 1 blocked_queries
    end_postgres QUIT
    wait "$locker"
    check "a query that a crash cuts short gives 503" grep -q '^HTTP/1.1 503' <(received)
    hang_up
    send_crowd
    check "requests wait while PostgreSQL is down" eventually $crowd_size clients
    launch_postgres
    check_crowd "they are answered once it is back"
}

test_redis_restart() {
    kill -STOP "$redis_pid"
    check "api answers while Redis hangs" prints "$(note 2)" ask /notes/2
    check "api gives up on a Redis that hangs" eventually yes logged 'Redis: .*timed out'
    end_redis
    check "api answers while Redis is down" prints "$(note 3)" ask /notes/3
    launch_redis
    check "api reads a Redis that has come back" reads_the_cache
    end_redis
    launch_redis
    check "api writes to a Redis that has restarted" eventually "$(note 4)" cached 4
}

test_shutdown() {
    redis FLUSHALL >/dev/null
    lock_table
    send 'GET /notes/5 HTTP/1.1\r\n\r\n'
    ask /notes --fail >/dev/null 3<&- &
    local waiter=$!
    exec 4<>"/dev/tcp/127.0.0.1/$port" 5<>"/dev/tcp/127.0.0.1/$port"
    printf 'POST /notes HTTP/1.1\r\nContent-Length: 11\r\n\r\n{"text"' >&5
    check "two requests are in progress" eventually 2 blocked_queries
    kill -TERM "$pid"
    check "a shutdown stops listening" eventually yes port_is_closed
    check "a shutdown cuts a quiet client off" timeout 60 cat <&4
    unlock_table
    printf ':""}' >&5
    check "a shutdown waits for an upload that pauses" grep -q '^HTTP/1.1 201' <(timeout 60 cat <&5)
    received >"$scratch/response"
    exec 3<&- 4<&- 5<&-
    check "a shutdown lets a request finish" prints "$(note 5)" tail -n 1 "$scratch/response"
    check "the last response says so" grep -qx 'Connection: close' "$scratch/response"
    wait $waiter
    check "a shutdown lets every request finish" test $? -eq 0
    exits_cleanly "after its last request"

    start_api
    lock_table
    send 'GET /notes HTTP/1.1\r\n\r\n'
    check "a last request is in progress" eventually 1 blocked_queries
    kill -TERM "$pid"
    hang_up
    exits_cleanly "after its last client has left"
    check "a shutdown leaves no query running" eventually 0 connections
    unlock_table
}

test_deadline() {
    start_api 300
    check "the pool connects" eventually $pool_size connections
    local before
    before=$(cancellations)
    lock_table
    check "a late request gives 504, and its connection goes on" prints '504 404' statuses \
        'GET /notes HTTP/1.1\r\n\r\nGET / HTTP/1.0\r\n\r\n'
    check "its query is cancelled on the server" eventually 1 cancellations_since "$before"
    unlock_table
    stop_api "after a deadline"

    end_postgres
    end_redis
    start_api 300
    check "the deadline covers the wait for a connection" prints 504 status /notes/1
    check "api says that PostgreSQL is away" eventually yes logged PostgreSQL
    check "api says that Redis is away" eventually yes logged 'Redis: .*refused'
    stop_api "with both databases down"
}

# It leaves the service running, for stop_servers to check that it has logged nothing.
test_start() {
    launch_postgres
    launch_redis
    start_api
    check "api reports a port that is taken" prints "api: 127.0.0.1:$port: Address already in use" \
        examples/api/api "$port" "$conninfo" "localhost:$redis_port"
    check "api refuses a bad connection string" grep -q 'CONNINFO.*hots' <(examples/api/api 0 hots=a b 2>&1)
    check "api refuses a bad deadline" grep -q ^usage <(examples/api/api 0 a b soon 2>&1)
}

test_backend() {
    sql "TRUNCATE notes RESTART IDENTITY; INSERT INTO notes (text) SELECT 'note ' || generate_series(1, 30)"
    redis FLUSHALL >/dev/null
    start_api
    check "the pool connects" eventually $pool_size connections
    local first_backends
    first_backends=$(backends)
    test_requests
    test_metrics
    test_pool
    test_leaving
    check "errors and cancellations cost no connection" prints "$first_backends" backends
    test_postgres_restart
    test_redis_restart
    test_shutdown
    test_deadline
    test_start
}

create_databases "$srcdir/examples/api/schema.sql"
on_each_backend test_backend
finish
