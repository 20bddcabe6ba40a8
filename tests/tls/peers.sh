#!/bin/bash
# rota's default TLS against openssl, curl and Node, as their server and as their client.
# shellcheck source=tests/servers.sh
. "${srcdir:?run this with make check}/tests/servers.sh"

# says PATTERN OPTION...: what `openssl s_client` prints for a request matches the pattern.
says() {
    local pattern=$1
    shift
    printf 'HEAD / HTTP/1.0\r\n\r\n' | s_client -ign_eof "$@" | grep -a "$pattern" >/dev/null
}
s_client() { timeout 60 openssl s_client -connect "127.0.0.1:$port" -CAfile "$scratch/a.cert" -verify_return_error "$@" 2>&1; }
is_refused() { says 'Cipher is (NONE)' "$@"; }
resumes() { says '200 OK' "$@" -sess_out "$scratch/session" && says '^Reused' "$@" -sess_in "$scratch/session"; }

# after COMMAND PATTERN OPTION...: gives s_client that command once it is connected, then a request.
after() {
    local command=$1 pattern=$2 log=$scratch/conversation
    shift 2
    : >"$log"
    # shellcheck disable=SC2094 # it waits for what s_client prints
    {
        wait_for 'Verify return code' "$log"
        echo "$command"
        wait_for 'KEYUPDATE\|RENEGOTIATING' "$log"
        printf 'HEAD / HTTP/1.0\r\n\r\n'
        wait_for '200 OK\|error' "$log"
    } | s_client "$@" >"$log"
    grep -a "$pattern" "$log" >/dev/null
}

test_as_server() {
    start http --cert "$scratch/a.cert" --key "$scratch/a.key"
    local url=https://127.0.0.1:$port version
    check "openssl gets TLS 1.3" says 'New, TLSv1.3'
    check "openssl agrees a protocol" says 'ALPN protocol: http/1.1' -alpn h2,http/1.1
    check "openssl is refused with none in common" says 'no application protocol' -alpn imap
    check "openssl is refused TLS 1.1" is_refused -tls1_1 -cipher ALL:@SECLEVEL=0
    check "openssl is refused RSA key transport" is_refused -tls1_2 -cipher kRSA
    check "openssl gets forward secrecy, whatever it lists first" \
        says 'Cipher is ECDHE-RSA-AES128-GCM' -tls1_2 -cipher AES128-SHA:ECDHE-RSA-AES128-GCM-SHA256
    check "openssl gets the extended master secret" says 'Extended master secret: yes' -tls1_2
    check "openssl is told of secure renegotiation" says 'Secure Renegotiation IS supported' -tls1_2
    check "but cannot renegotiate" after R 'no renegotiation' -tls1_2
    check "openssl gets no compression" says 'Compression: NONE' -tls1_2 -comp
    check "openssl is offered no early data" says 'Max Early Data: 0'
    check "openssl can ask for a key update" after K '200 OK'
    check "openssl resumes with TLS 1.2" resumes -tls1_2
    check "openssl resumes with TLS 1.3" resumes -tls1_3
    for version in 1.2 1.3; do
        needs curl && check "curl is served with TLS $version" prints "Hello from rota" \
            get --cacert "$scratch/a.cert" "--tlsv$version" --tls-max $version "$url"
        needs node && check "Node is served, and resumes, with TLS $version" \
            prints "$(twice "TLSv$version http/1.1")" \
            timeout 60 node "$srcdir/tests/tls/peers.js" get "$port" "$scratch/a.cert" "TLSv$version"
    done
}

twice() { printf '%s new\n%s resumed' "$1" "$1"; }
fetch() { timeout 60 tests/tls/get "127.0.0.1:$port" "$scratch/a.cert" "$@"; }

# start_peer COMMAND...: runs a server that prints its port at the end of a line. Sets $port.
start_peer() {
    local log=$scratch/peer$((++started))
    "$@" >"$log" 2>&1 &
    servers+=("$!")
    wait_for '^\(ACCEPT.*:\)\?[0-9][0-9]*$' "$log"
    port=$(sed -n 's/^\(ACCEPT.*:\)\{0,1\}\([0-9][0-9]*\)$/\2/p' "$log")
}

test_as_client() {
    local s_server=(openssl s_server -accept 127.0.0.1:0 -www -cert "$scratch/a.cert" -key "$scratch/a.key")
    local version
    for version in 1.2 1.3; do
        start_peer "${s_server[@]}" "-tls${version/./_}" -alpn http/1.1
        check "rota resumes with openssl and TLS $version" prints "$(twice "TLSv$version http/1.1")" fetch
        needs node || continue
        start_peer node "$srcdir/tests/tls/peers.js" serve "$scratch/a.cert" "$scratch/a.key" "TLSv$version"
        check "rota shows Node its certificate, and resumes, with TLS $version" \
            prints "$(twice "TLSv$version http/1.1")" fetch "$scratch/a.cert" "$scratch/a.key"
    done
    start_peer "${s_server[@]}" -tls1_2 -cipher kRSA
    check "rota refuses RSA key transport" prints $'failed\nfailed' fetch
}

if needs openssl; then
    make_certificate a rsa:2048
    test_as_server
    test_as_client
    stop_servers
fi
finish
