# Formatters and linters, on the tests too.
# Packages: clang clang-format clang-tidy shellcheck libuv1-dev libev-dev libevent-dev golang-go rustfmt
# Packages: libnghttp2-dev libglib2.0-dev

files() {
    git -C "$top" ls-files --cached --others --exclude-standard "$@"
}

status=0
files '*.[ch]' '*.cc' | xargs clang-format --dry-run --Werror || status=1
files '*.go' | xargs gofmt -d | (! grep .) || status=1
files '*.rs' | xargs rustfmt --check --edition 2021 || status=1

mapfile -t scripts < <(files ':!.ci/stages' | xargs grep -lsIE '^#!.*[/ ](ba)?sh$|^# shellcheck shell=')
in_background shellcheck --external-sources "${scripts[@]}" || status=1
# The stages' variables come from common.sh.
in_background shellcheck --shell=bash --exclude=SC2154,SC2164 .ci/stages/*.sh || status=1

configure_in lint --enable-peers 'CC=ccache gcc' 'CXX=ccache g++'
# Each file gets every target's flags, which make has quoted for the shell.
# shellcheck disable=SC2016 # make's syntax
eval "flags=($(variable 'foreach name,$(filter %_CPPFLAGS,$(.VARIABLES)),$($(name))'))"
cd "$top"
# What needs a BSD's headers is linted by the cross stage.
files '*.c' '*.cc' | { xargs grep -L -e '<sys/event.h>' -e '<sys/sysctl.h>' || true; } |
    in_background xargs -P "$jobs" -I {} .ci/tidy {} -I"$work/lint" "${flags[@]}" || status=1
exit $status
