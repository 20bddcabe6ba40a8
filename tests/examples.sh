#!/bin/bash
# The examples, on each backend, against the clients that people really use.
# shellcheck source=tests/servers.sh
. "${srcdir:?run this with make check}/tests/servers.sh"

statuses() { raw "$@" | sed -n 's/^HTTP\/1.1 \([0-9]*\).*/\1/p' | xargs; }
connections_made() { get -o /dev/null -o /dev/null -w '%{num_connects}' "$1" "$1"; }
load() { wrk -t1 -c16 -d1s --timeout 30s "$1" | awk '/errors|Non-2xx/; /requests in/ { n = $1 } END { if (!n) print "none" }'; }

test_http() {
    local get='GET / HTTP/1.1\r\nHost: a\r\n\r\n' last='GET / HTTP/1.1\r\nconnection: Close\r\n\r\n'
    start http --threads 2
    local url=http://127.0.0.1:$port/any/path
    check "http greets" prints "Hello from rota" get "$url"
    check "http keeps a connection" prints 10 connections_made "$url"
    check "http pipelines" prints "200 200 200" statuses "$get$get$last$get"
    check "http waits for a whole request" prints "200 200" statuses 'GET / HT' "TP/1.1\r\n\r" "\n$last"
    check "http closes after 1.0" prints 200 statuses "GET / HTTP/1.0\n\n$get"
    check "http refuses a method" prints "200 405" statuses "${get}POST / HTTP/1.1\r\n\r\n$get"
    check "http refuses a body" prints 400 statuses "GET / HTTP/1.1\r\nContent-Length: 27\r\n\r\n$get"
    check "http refuses nonsense" prints 400 statuses 'hello\r\n'
    check "http refuses a version" prints 505 statuses 'GET / HTTP/2.0\r\n\r\n'
    check "http refuses a long request" prints 431 statuses "GET /$(printf '%20000s' '' | tr ' ' a)"
    needs wrk && check "http takes wrk's load" load "$url"
    echo short >"$scratch/page"
    start http --file "$scratch/page"
    check "http sends a file" prints short get "http://127.0.0.1:$port"
    echo 'a longer page' >"$scratch/page"
    sleep 1.1
    check "http follows the file's length" prints "a longer page" get "http://127.0.0.1:$port"
}

# Every write ends in the middle of a request, as those of a client that pipelines hard do.
is_dismissed_while_pipelining() {
    local line
    exec 3<>"/dev/tcp/127.0.0.1/$port"
    printf 'HEAD / HT' >&3
    for round in {1..200}; do
        printf 'TP/1.1\r\n\r\nHEAD / HT' >&3
        while read -r -t 30 line <&3 && [ "$line" != $'\r' ]; do
            [ "$line" = $'Connection: close\r' ] && return
        done
        [ "$round" = 1 ] && kill -TERM "$pid"
        sleep 0.02
    done
    return 1
}

test_shutdown() {
    local line
    start http
    check "http dismisses a client that keeps pipelining" is_dismissed_while_pipelining
    await_server
    start http --file "$scratch/large"
    exec 4<>"/dev/tcp/127.0.0.1/$port"
    printf 'GET / HTTP/1.1\r\n\r\n' >&4
    while read -r line <&4 && [ "$line" != $'\r' ]; do :; done
    kill -TERM "$pid"
    check "http finishes a response after SIGTERM" gives "$scratch/large" timeout 60 cat <&4
    exec 4<&-
    ends_cleanly http
}

test_tls() {
    make_certificate a
    start http --file "$scratch/large" --cert "$scratch/a.cert" --key "$scratch/a.key"
    check "http sends a file over TLS" gives "$scratch/large" get --cacert "$scratch/a.cert" "https://127.0.0.1:$port"
}

test_proxy_and_fetch() {
    start http
    local greeter=http://127.0.0.1:$port
    start http --file "$scratch/large"
    start proxy 127.0.0.1 "$port"
    local url=http://127.0.0.1:$port
    check "proxy refuses a bad upstream port" prints "usage: proxy PORT HOST UPSTREAM_PORT" timeout 60 examples/proxy 0 127.0.0.1 http
    check "proxy carries a large file" gives "$scratch/large" get "$url"
    if needs examples/fetch; then
        local urls=("$url")
        for _ in {1..40}; do urls+=("$greeter"); done
        { cat "$scratch/large"; yes 'Hello from rota' | head -n 40; cat "$scratch/large"; } >"$scratch/bodies"
        check "fetch prints bodies in order" gives "$scratch/bodies" examples/fetch "${urls[@]}" "$url"
        check "fetch reports a failure" fails examples/fetch "file://$scratch/missing"
    fi
    start proxy 127.0.0.1 "${greeter##*:}"
    needs wrk && check "proxy takes wrk's load" load "http://127.0.0.1:$port"
}

round_trip() { cli -x SET big <"$scratch/large" >/dev/null && cli GET big | head -c "$(wc -c <"$scratch/large")"; }
benchmark() { timeout 60 redis-benchmark -h 127.0.0.1 -p "$port" -n 4000 -P 16 -r 1000 -t ping,set,get --csv 2>/dev/null | grep -c '^"[PSG]'; }

test_kv() {
    start kv
    check "kv answers redis-cli" prints "PONG OK 1 OK 2 1" converse PING 'set a 1' 'GET a' 'SET a 2' 'get a' 'DEL a b' 'GET a'
    check "kv keeps a large value" gives "$scratch/large" round_trip
    check "kv takes redis-benchmark's load" prints 4 benchmark
    check "kv takes lines and arrays mixed" prints $'+PONG\n+PONG\n$1\na\n-ERR Protocol error' \
        raw $'*1\r\n$4\r\nPING\r\nPING\r\n\r\n*2\r\n$4\r\nECHO\r\n$1\r\na\r\n*x\r\n'
    check "kv refuses an endless count" prints '-ERR Protocol error' raw "*$(printf '1%.0s' {1..100})"
    check "kv takes NULs as part of a word" prints $'-ERR unknown command, or wrong number of arguments\n-ERR Protocol error' \
        raw "$(printf '\\x00%.0s' {1..8000})"'\r\n*x\r\n'
    check "kv refuses a huge count" prints $'+PONG\n-ERR Protocol error' raw 'ping\r\n*2000000000\r\n'
}

# The bounds. Each flood runs in the subshell of its check, whose end closes its connections.

# store KEY MIB: prints the reply.
store() { printf '*3\r\n$%d\r\nSET\r\n$%d\r\n%s\r\n' 3 ${#1} "$1" >&"$client" && word "$2" >&"$client" && reply; }

endless_command() {
    connect
    (printf '*100\r\n' && for _ in {1..20}; do word 4; done) 2>/dev/null 1>&"$client"
    prints '-ERR command too long' reply && peak_under 64
}

many_unfinished_commands() {
    for _ in {1..10}; do
        connect
        (printf '*1\r\n$%d\r\n' $((30 << 20)) && zeros 20) 2>/dev/null 1>&"$client"
    done
    prints PONG cli PING && peak_under 100
}

unread_gets() {
    connect
    prints +OK store big 16
    for _ in {1..60}; do
        connect
        printf 'GET big\r\n' >&"$client"
        reply >/dev/null 2>&1 # The loop's own budget may have dropped this client.
    done
    prints PONG cli PING && peak_under 80
}

idle_after_large_commands() {
    for _ in {1..12}; do
        connect
        prints +OK store big 8
    done
    peak_under 80
}

full_store() {
    connect
    for key in {1..15}; do prints +OK store "$key" 16; done
    prints '-ERR out of memory' store 16 16
    prints +OK store 1 16
    prints 1 cli DEL 2
    prints +OK store 16 16
}

value_replaced_while_it_is_sent() {
    local size
    size=$(wc -c <"$scratch/large")
    cli -x SET big <"$scratch/large" >/dev/null
    connect
    printf 'GET big\r\n' >&"$client"
    prints "\$$((size))" reply
    prints OK cli SET big small
    gives "$scratch/large" timeout 60 head -c "$((size))" <&"$client"
}

test_kv_bounds() {
    for flood in endless_command many_unfinished_commands unread_gets idle_after_large_commands \
        full_store value_replaced_while_it_is_sent; do
        start kv
        check "kv: ${flood//_/ }" "$flood"
    done
}

chat_flood() {
    connect # This client never reads.
    unread_flood "$(printf '%1000s' hello)"
}

# While its first URL gets no answer, fetch must not keep all of the second's body.
fetch_waits() {
    local silent=$1 large=$2 fetcher
    kill -STOP "$pid"
    (ulimit -f $((20 << 10)) && exec timeout 60 examples/fetch "$silent" "$large") | wc -c >"$scratch/fetched" &
    fetcher=$!
    sleep 0.5
    kill -CONT "$pid"
    wait $fetcher
    prints $(((64 << 20) + 16)) xargs <"$scratch/fetched"
}

test_other_bounds() {
    for example in echo echo-await; do
        start $example
        check "$example holds little for a client that does not read" unread_flood hello
    done
    start proxy 127.0.0.1 "$port"
    check "proxy holds little for a client that does not read" unread_flood hello
    start chat
    check "chat holds little for a client that does not read" chat_flood
    start http --file "$scratch/zeros"
    check "http holds little for a client that does not read" unread_flood $'GET / HTTP/1.1\n'
    local large=http://127.0.0.1:$port
    start http
    needs examples/fetch && check "fetch keeps little of a body that waits" fetch_waits "http://127.0.0.1:$port" "$large"
}

# As Node prints it for the JavaScript at the top of order.c.
puzzle='script start,async start,script end,tick,then 1,async end,microtask,then 2,late tick,timer,immediate,second timer'
printed_order() { examples/order | cut -c 1-13 | sed 's/ *$//' | paste -s -d , -; }

test_backend() {
    check "order prints the answer to its puzzle" prints "$puzzle" printed_order
    test_shutdown
    needs curl && test_http
    needs curl && test_proxy_and_fetch
    needs_tls && needs curl && test_tls
    needs examples/kv redis-cli redis-benchmark && test_kv
    needs examples/kv redis-cli && test_kv_bounds
    test_other_bounds
}

head -c 12000000 /dev/urandom >"$scratch/large"
zeros 64 >"$scratch/zeros"
on_each_backend test_backend
finish
