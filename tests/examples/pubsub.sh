#!/bin/bash
# The pubsub example, on each backend, against Redis's own clients.
# shellcheck disable=SC2016 # the protocol has dollar signs
# shellcheck source=tests/servers.sh
. "${srcdir:?run this with make check}/tests/servers.sh"

# array WORD...: as a client sends a command, and as a subscriber gets a message.
array() {
    local text
    printf '*%d\r\n' $#
    for text; do printf '$%d\r\n%s\r\n' ${#text} "$text"; done
}

# join CHANNEL: connects a $client, and subscribes it.
join() { connect && array SUBSCRIBE "$1" >&"$client" && for _ in {1..6}; do reply >/dev/null; done; }

# answers WORDS...: sends each as a command, all in one write, and prints the replies on one line.
answers() {
    local words commands=
    # shellcheck disable=SC2086 # split into words
    for words; do commands+=$(array $words)$'\n'; done
    raw "$commands!" | grep -v '^[*$]' | sed '$d' | xargs
}

# publish CHANNEL TEXT: prints the reply.
publish() { connect && array PUBLISH "$@" >&"$client" && reply; }

# has_subscribers COUNT CHANNEL: soon, since the server must first notice those that have left.
has_subscribers() {
    for _ in {1..3000}; do
        [ "$(publish "$2" '')" = ":$1" ] && return
        sleep 0.02
    done
    return 1
}

redis_cli_hears() {
    : >"$scratch/heard"
    timeout 60 redis-cli -h 127.0.0.1 -p "$port" SUBSCRIBE a b >"$scratch/heard" &
    local listener=$!
    wait_for '^2$' "$scratch/heard"
    prints "1 0 1" converse 'PUBLISH a one' 'PUBLISH c two' 'publish b three'
    wait_for three "$scratch/heard"
    kill $listener
    prints "subscribe a 1 subscribe b 2 message a one message b three" xargs <"$scratch/heard"
    has_subscribers 0 a
}

# Each subscriber gets a copy of the small message, and shares the large one.
reaches_a_crowd() {
    local crowd=() large expected actual
    ulimit -n 2100 || return
    large=$(printf '%600s' large)
    for _ in {1..2000}; do
        connect
        array SUBSCRIBE crowd >&"$client"
        crowd+=("$client")
    done
    for client in "${crowd[@]}"; do read -r -t 60 -N 34 actual <&"$client" || return; done
    prints :2000 publish crowd small
    prints :2000 publish crowd "$large"
    expected=$(array message crowd small && array message crowd "$large")$'\n'
    for client in "${crowd[@]}"; do
        read -r -t 60 -N ${#expected} actual <&"$client" && [ "$actual" = "$expected" ] || return
    done
}

keeps_order() {
    local listeners=() text sizes=(1 600 30 9000)
    for _ in {1..8}; do join order && listeners+=("$client"); done
    for number in {1..300}; do
        printf -v text '%*d' "${sizes[number % 4]}" "$number"
        array PUBLISH order "$text"
    done >"$scratch/commands"
    sed 's/^PUBLISH/message/' "$scratch/commands" >"$scratch/messages"
    connect
    cat "$scratch/commands" >&"$client"
    for client in "${listeners[@]}"; do
        gives "$scratch/messages" timeout 60 head -c "$(wc -c <"$scratch/messages")" <&"$client"
    done
}

takes_load() {
    join load
    cat <&"$client" >/dev/null 2>&1 &
    local listener=$!
    timeout 60 redis-benchmark -h 127.0.0.1 -p "$port" -n 4000 -c 16 -P 8 --csv PUBLISH load text \
        2>/dev/null | grep -q '^"PUBLISH' || echo "redis-benchmark failed"
    kill $listener
}

# Forty subscribers read nothing of 32 MiB. They share what they are owed until they are evicted,
# while one that reads gets it all.
evicts_the_slow() {
    for _ in {1..40}; do join feed; done
    join feed
    local reader=$client size
    array PUBLISH feed "$(printf '%524288s' '')" >"$scratch/command"
    sed 's/^PUBLISH/message/' "$scratch/command" >"$scratch/message"
    size=$(wc -c <"$scratch/message")
    connect
    for _ in {1..64}; do
        cat "$scratch/command" >&"$client"
        gives "$scratch/message" timeout 60 head -c "$size" <&"$reader" || return
        reply >>"$scratch/counts.$port"
    done
    prints ":41 :1" xargs < <(sed -n '1p; $p' "$scratch/counts.$port")
    peak_under 40
}

# Subscribers that read nothing, each just short of eviction, are owed all that the server will hold.
# It leaves the last reply in $answer, and gives up once the first of them may have timed out.
fill_with_messages() {
    local large channel began=$SECONDS
    answer=:1 stalled=()
    large=$(printf '%1000000s' '')
    for channel in {1..100}; do
        [ "$answer" = :1 ] || break
        ((SECONDS - began < 28)) || return 1
        join "$channel"
        stalled+=("$client")
        array PUBLISH "$channel" "$large" >"$scratch/command"
        connect
        cat "$scratch/command"{,,,,,,,} >&"$client"
        answer=$(for _ in {1..8}; do reply; done | tail -n 1)
    done
}

bounds_messages() {
    prints '-ERR out of memory' echo "$answer"
    # On a slow machine, the first subscribers have timed out by now.
    join late
    prints :1 publish late small
    peak_under 320
}

# Nothing after QUIT is answered or done.
quits() {
    join after
    prints +OK raw "$(array QUIT && array PUBLISH after early)\n"
    (prints :1 publish after late)
    gives <(array message after late) timeout 60 head -c 38 <&"$client"
}

bounds_subscriptions() {
    local refusal='-ERR too many subscriptions, or too long a name'
    prints "$refusal" answers "SUBSCRIBE $(printf 'n%.0s' {1..257})"
    [[ $(answers "SUBSCRIBE $(echo {1..128})" 'SUBSCRIBE 129') == *" :128 $refusal" ]]
}

# SIGTERM comes while a publisher is busy. Every message that was delivered is also acknowledged.
answers_what_it_delivers() {
    join busy
    grep -c '^message' <&"$client" >"$scratch/delivered" &
    exec {client}<&-
    connect
    yes "$(array PUBLISH busy text)" 1>&"$client" 2>/dev/null &
    reply >/dev/null
    kill -TERM "$pid"
    local acknowledged=$(($(grep -c '^:1' <&"$client") + 1))
    wait
    prints $acknowledged cat "$scratch/delivered"
}

refuses() { prints '-ERR Protocol error' raw "$@"; }

test_backend() {
    start pubsub 3
    check "subscribes once to each channel" prints "subscribe a :1 subscribe b :2 subscribe a :2 pong" \
        answers 'SUBSCRIBE a b a' PING
    check "unsubscribes" prints \
        "subscribe a :1 subscribe b :2 unsubscribe a :1 unsubscribe c :1 unsubscribe b :0 unsubscribe :0" \
        answers 'SUBSCRIBE a b' 'UNSUBSCRIBE a c' UNSUBSCRIBE UNSUBSCRIBE
    check "answers in order" prints ":0 +PONG :0 :0 -ERR unknown command, or wrong number of arguments" \
        answers 'PUBLISH x 1' PING 'PUBLISH x 2' 'PUBLISH y 3' 'PUBLISH x'
    check "echoes a ping's message" prints "one subscribe a :1 pong two" answers 'PING one' 'SUBSCRIBE a' 'PING two'
    check "quits" quits
    check "waits for a whole command" prints $'+PONG\n-ERR Protocol error' \
        raw '*' '1\r' '\n$' '4\r\nPI' 'NG\r' '\n!'
    for text in 'PING\r\n' '*\r\n' '*-1\r\n' '*130\r\n' '*00' '*1\r\n$1048577' \
        '*1\r\n$1048576\r\n' '*1\r\n$1\r\nab'; do
        check "refuses $text" refuses "$text"
    done
    check "bounds subscriptions" bounds_subscriptions
    check "keeps a publisher's order" keeps_order
    needs redis-cli && check "serves redis-cli" redis_cli_hears
    needs redis-cli && check "serves redis-cli --pipe" grep -q 'errors: 0, replies: 1' <(array PUBLISH a b | cli --pipe)
    needs redis-benchmark && check "takes redis-benchmark's load" takes_load
    if [ "$(ulimit -H -n)" = unlimited ] || [ "$(ulimit -H -n)" -ge 2100 ]; then
        check "reaches a crowd" reaches_a_crowd
    else
        skip "too few descriptors for a crowd"
    fi
    check "evicts the slow" evicts_the_slow
    check "holds little for a client that does not read" unread_flood $'*1\r\n$4\r\nPING\r'

    join last
    local listener=$client
    check "counts a subscriber" prints :1 publish last words
    kill -TERM "$pid"
    check "sends what it owes, then closes" gives <(array message last words) timeout 60 cat <&"$listener"
    exec {listener}<&-
    ends_cleanly pubsub

    start pubsub 3
    check "answers what it delivers in a shutdown" answers_what_it_delivers
    ends_cleanly pubsub
}

check "refuses a bad count of threads" prints "pubsub: THREADS must be from 1 to 1024" examples/pubsub 0 0
check "reports a bad port" fails examples/pubsub no-port
on_each_backend test_backend

# This moves hundreds of megabytes, and no backend affects it.
unset ROTA_BACKEND
start pubsub 3
if fill_with_messages; then
    check "bounds its messages" bounds_messages
else
    skip "this machine cannot fill the bound on messages before the subscribers time out"
fi
for client in "${stalled[@]}"; do exec {client}<&-; done # or the server would wait for them
stop_servers
finish
