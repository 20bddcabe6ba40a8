#!/bin/bash
# The http2 example, on each backend, against curl, h2load and frames that are written out here.
# shellcheck source=tests/servers.sh
. "${srcdir:?run this with make check}/tests/servers.sh"
needs examples/http2 openssl curl || { finish; exit; }
curl --version | grep -qw HTTP2 || { skip "curl has no HTTP/2"; finish; exit; }

site=$scratch/site
mkdir -p "$site/folder"
echo hello >"$site/hello.txt"
echo index >"$site/folder/index.html"
echo spaced >"$site/a b"
: >"$site/empty"
head -c 12000000 /dev/urandom >"$site/large"
make_endless() { dd if=/dev/null of="$site/$1" bs=1048576 seek=100000 2>/dev/null; } # all a hole
make_endless endless
echo secret | tee "$site/.hidden" >"$scratch/outside"
ln -s ../outside "$site/link"
ln -s .. "$site/up"
mkfifo "$site/fifo"
make_certificate a
arguments=("$site" "$scratch/a.cert" "$scratch/a.key" 2)

# ask PATH CURL-OPTION...
ask() { get --http2 --path-as-is --cacert "$scratch/a.cert" "${@:2}" "https://127.0.0.1:$port$1"; }
# tell FORMAT PATH CURL-OPTION...
tell() { ask "${@:2}" -o /dev/null -w "$1"; }

# load COUNT PATH H2LOAD-OPTION...
load() {
    timeout 60 h2load -n "$1" "${@:3}" "https://127.0.0.1:$port$2" >"$scratch/load"
    [ "$(grep -c -e " $1 succeeded" -e " $1 2xx" "$scratch/load")" = 2 ] || cat "$scratch/load"
}

# The preface, and then frames that open both windows as wide as they go.
greet() {
    printf 'PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n'
    printf '\0\0\6\4\0\0\0\0\0\0\4\177\377\377\377\0\0\4\10\0\0\0\0\0\177\377\0\0'
}

# request ID PATH: a GET, with an id below 256.
request() {
    local header fields
    printf -v header '\\x00\\x00\\x%02x\\x01\\x05\\x00\\x00\\x00\\x%02x' $((${#2} + 7)) "$1"
    printf -v fields '\\x82\\x87\\x01\\x01\\x61\\x04\\x%02x' ${#2}
    printf '%b%b%s' "$header" "$fields" "$2"
}

# request_endless COUNT
request_endless() {
    for ((id = 1; id < 2 * $1; id += 2)); do request $id /endless; done
}

# Sends its input, and prints what comes until the server closes.
exchange() { timeout 60 openssl s_client -quiet -alpn h2 -connect "127.0.0.1:$port" 2>/dev/null; }

hex() { od -An -v -tx1 | tr -d ' \n'; }

answers_beside_a_long_response() {
    { greet && request 1 /endless && sleep 0.2 && request 3 /hello.txt; } | exchange |
        head -c 2000000000 | tr -d '\0' 2>/dev/null | grep -a -q hello
}

holds_little_for_a_slow_reader() {
    { greet && request_endless 100; } | exchange | {
        head -c 100000 >/dev/null
        sleep 0.3
        prints hello ask /hello.txt
        peak_under 40
    }
}

# The limit is 100. The refusal of the next, stream 201, is a RST_STREAM with code 7.
refuses_too_many_requests() {
    { greet && request_endless 101; } >"$scratch/requests"
    exchange <"$scratch/requests" | head -c 100000 | hex | grep -c 0000040300000000c900000007
}

resets_a_request_whose_file_shrinks() {
    make_endless shrinking
    ask /shrinking 2>"$scratch/report" | { head -c 1 && : >"$site/shrinking" && cat; } >/dev/null
    grep -q INTERNAL_ERROR "$scratch/report"
}

# Each loop has a cache of its own, so several requests are needed to reach the same one again.
never_mixes_versions() {
    local size got
    for size in 10 5000; do
        printf '%*s' $size old >"$site/rewritten$size"
        for _ in 1 2 3; do ask /rewritten$size >/dev/null; done
        printf '%*s' $((size + 10)) new >"$site/rewritten$size"
        for _ in 1 2 3; do
            got=$(ask /rewritten$size)
            [[ $got == *old || $got == *new ]] || echo "a file of $size bytes was cut short"
        done
    done
}

follows_a_change() {
    echo old >"$site/page"
    prints old ask /page
    echo newer >"$site/next" && mv "$site/next" "$site/page"
    for _ in {1..300}; do
        [ "$(ask /page)" = newer ] && return
        sleep 0.2
    done
    return 1
}

# One client is idle when SIGTERM comes, and another is in the middle of a response.
shuts_down() {
    : >"$scratch/frames"
    { greet && request 1 /hello.txt; } | exchange >"$scratch/frames" &
    wait_for hello "$scratch/frames"
    gives "$site/large" cat < <(ask /large | {
        dd bs=1 count=1 2>/dev/null
        kill -TERM "$pid"
        while [ "$(goaways)" != "7fffffff 00000001" ] && ((++waits < 600)); do sleep 0.1; done
        cat
    })
    wait
    prints "7fffffff 00000001" goaways
}

# The last stream that each GOAWAY without an error names.
goaways() { hex <"$scratch/frames" | grep -o '000008070000000000........00000000' | cut -c 19-26 | xargs; }

test_backend() {
    start http2 "${arguments[@]}"
    check "speaks HTTP/2" prints "2 200 text/plain" tell '%{http_version} %{http_code} %{content_type}' /hello.txt
    check "sends a large file" gives "$site/large" ask /large
    check "sends an empty file" gives "$site/empty" ask /empty --fail
    check "sends a folder's index" prints index ask '/folder/?query'
    check "decodes a path" prints spaced ask /a%20b
    check "sends no body for HEAD" prints "200 0" tell '%{http_code} %{size_download}' /large --head
    check "refuses a method" prints 405 tell '%{http_code}' /hello.txt -X DELETE
    check "answers a GET that has a body" prints hello ask /hello.txt -X GET --data-binary "@$site/large"
    check "refuses a GET that has a body" prints 404 tell '%{http_code}' /missing -X GET --data-binary "@$site/large"
    check "refuses a method that has a body" prints 405 tell '%{http_code}' /hello.txt --data-binary "@$site/large"
    for path in /missing /folder /fifo /.hidden /link /up/outside /../outside /%2e%2e/outside \
        /folder%2f..%2f..%2foutside "/$scratch/outside" /hello.txt%00 /% "/$(printf 'a%.0s' {1..2000})"; do
        check "does not find ${path:0:40}" prints 404 tell '%{http_code}' "$path"
    done
    check "never mixes two versions of a file" never_mixes_versions
    check "follows a change" follows_a_change
    check "resets a request whose file shrinks" resets_a_request_whose_file_shrinks
    check "answers beside a long response" answers_beside_a_long_response
    check "holds little for a slow reader" holds_little_for_a_slow_reader
    check "refuses too many requests" prints 1 refuses_too_many_requests
    if needs h2load; then
        check "takes many requests at once" load 4000 /hello.txt -c 8 -m 100
        check "heeds small windows" load 2 /large -m 2 -w 14 -W 15
    fi
    check "finishes its responses, and says GOAWAY twice" shuts_down
    ends_cleanly http2
}

check "reports a missing directory" fails examples/http2 0 "$scratch/missing" "${arguments[@]:1}"
check "reports a missing certificate" fails examples/http2 0 "$site" "$scratch/missing" "$scratch/a.key"
on_each_backend test_backend
finish
