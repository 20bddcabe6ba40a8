#!/bin/sh
# No register keeps a value across a stack switch. This reads what the compiler makes, so it covers
# register files that the machine lacks.
. "${srcdir:-.}/tests/tree/report.sh"

# compile STATEMENTS FLAG...
compile() {
    printf '#include "async/context.h"\nvoid f(struct registers *a, struct registers *b) { %s }\n' \
        "$1" >"$scratch/probe.c"
    shift
    # shellcheck disable=SC2086 # CC may have arguments
    $CC -w -O2 -fno-omit-frame-pointer -fno-sanitize=all -I"$srcdir/lib" "$@" -S \
        -o "$scratch/probe.s" "$scratch/probe.c"
}

# After the switch's label, the value must be read from the stack.
is_reloaded() {
    compile "$1 switch_registers(a, b); $2" "$3" || return
    awk '
        /^(1|\.?Ltmp[0-9]+):/ && jumped { resumed = 1 }
        /jmpq|ret[ \t]+x3/ { jumped = 1 }
        resumed && /\(%r[sb]p\)|\[(sp|x[0-9]+)/ { reloaded = 1 }
        resumed && /nop/ { exit }
        END { exit !reloaded }
    ' "$scratch/probe.s" || cat "$scratch/probe.s"
}

# try NAME FLAG TYPE CONSTRAINT
try() {
    define="$3 v; __asm__ volatile(\"\" : \"=$4\"(v));"
    use="__asm__ volatile(\"nop\" : : \"$4\"(v));"
    if compile "$define $use" "$2" 2>/dev/null; then
        check "$1 registers are clobbered" is_reloaded "$define" "$use" "$2"
    else
        skip "the compiler cannot use $1 registers"
    fi
}

# shellcheck disable=SC2086 # CC may have arguments
case $($CC -I"$srcdir/lib" -dM -E "$srcdir/lib/async/context.h") in
*SWITCH_X86_64*)
    try general -m64 long r
    try APX -mapxf long r
    try SSE -msse2 double x
    try AVX-512 -mavx512f double v
    try mask -mavx512f short k
    try x87 -m80387 'long double' t
    try MMX -mmmx 'int __attribute__((vector_size(8)))' y
    ;;
*SWITCH_AARCH64*)
    try general -O2 long r
    try vector -O2 double w
    try 'SVE vector' -march=armv8.2-a+sve __SVFloat64_t w
    try 'SVE predicate' -march=armv8.2-a+sve __SVBool_t Upa
    ;;
*) skip "stacks are switched by swapcontext here" ;;
esac
finish
