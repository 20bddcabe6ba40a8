#!/bin/sh
# Includes and calls point down the layers, the files of a folder call each other in no circle, and
# what differs by kernel stays in backends/ and lib/os/.
. "${srcdir:-.}/tests/tree/report.sh"

layers="base os backends core async schedule thread stream system net tls"

# Reads "USER USED REASON" lines, whose first two are paths, and prints those that point up.
pointing_up() {
    awk -v layers="$layers" '
        function rank(path) {
            sub(/^lib\//, "", path)
            sub(/\/.*/, "", path)
            return ranks[path]
        }
        BEGIN { for (i = split(layers, names); i > 0; i--) ranks[names[i]] = i }
        !rank($1) { print $1 " is in no layer" }
        rank($1) < rank($2) { print $1 " uses " $2, $3 }
        END { if (NR == 0) print "found nothing to check" }
    '
}

# The rest of the arguments are a command, which is given every private source file.
on_sources() {
    directories=$1
    shift
    # shellcheck disable=SC2086 # a list of patterns
    (cd "$srcdir" && find $directories -name '*.[ch]' -exec "$@" {} +)
}

# Prints "FILE HEADER" for each of the project's own includes.
includes() {
    # shellcheck disable=SC2016 # awk's fields
    on_sources 'lib/*/ backends' awk -F '"' '/^# *include "/ && $2 !~ /^(rota.*|config)\.h$/ {
        header = $2
        directory = FILENAME
        sub(/[^\/]*$/, "", directory)
        if (header ~ /^\.\.\//)
            header = substr(header, 4)
        if (header !~ /\//)
            header = directory header
        else if (header !~ /^(lib|backends)\//)
            header = "lib/" header
        print FILENAME, header
    }'
}

# Prints "USER HOME SYMBOL TYPE" for each reference from one of the libraries' objects to another.
# TYPE is nm's letter, which is T for a function.
references() {
    for object in $LIBRARY_OBJECTS; do
        file=${object%.lo}.o
        [ -f "$file" ] || file=${file%/*}/.libs/${file##*/}
        $NM "$file" | sed "s|^|$object |"
    done | awk '
        $(NF - 1) == "U" { users[$NF] = users[$NF] " " $1 }
        $(NF - 1) ~ /^[TDBRS]$/ { home[$NF] = $1; type[$NF] = $(NF - 1) }
        END {
            for (symbol in home)
                for (i = split(users[symbol], names); i > 0; i--)
                    print names[i], home[symbol], symbol, type[symbol]
        }
    '
}

# Reads references, and prints each call that is part of a circle among the files of layer $1, its
# subfolders included. Using a variable, such as a module's `struct kind`, is not a call.
circles_in() {
    awk -v layer="^(lib/)?$1/" '
        $1 ~ layer || $2 ~ layer { found = 1 }
        $1 ~ layer && $2 ~ layer && $4 == "T" {
            files[$1] = files[$2] = reaches[$1, $2] = 1
            user[NR] = $1
            used[NR] = $2
            symbol[NR] = $3
        }
        END {
            if (!found)
                print "found nothing to check"
            for (via in files)
                for (from in files)
                    for (to in files)
                        if ((from, via) in reaches && (via, to) in reaches)
                            reaches[from, to] = 1
            for (i in user)
                if ((used[i], user[i]) in reaches)
                    print user[i] " uses " used[i], symbol[i]
        }
    ' | sort
}

# a, b and c call each other in a circle. d calls into it, and only a variable leads back to d.
known_circle_is_found() {
    printf 'lib/x/%s uses lib/x/%s %s\n' a b f b c g c a h >"$scratch/expected"
    printf 'lib/x/%s lib/x/%s %s %s\n' a b f T b c g T c a h T d a h T a d v D |
        circles_in x | diff "$scratch/expected" -
}

includes_pointing_up() { includes | pointing_up; }
include_cycles() { includes | tsort >/dev/null; }
calls_pointing_up() { pointing_up <"$scratch/references"; }
call_circles() { circles_in "$1" <"$scratch/references"; }
# shellcheck disable=SC2016 # awk's fields
mentions() {
    on_sources 'lib/*/' awk "tolower(\$0) ~ /$1/"' && FILENAME !~ /^lib\/os\// {
        print FILENAME ":" FNR ": " $0
    }'
}

references >"$scratch/references"
check "includes point down" includes_pointing_up
check "includes form no cycle" include_cycles
check "calls point down" calls_pointing_up
check "the search for circles finds one" known_circle_is_found
for layer in $layers; do
    if [ "$layer" = tls ] && ! echo "$LIBRARY_OBJECTS" | grep -q lib/tls/; then
        skip "circles among the files of tls: built without OpenSSL"
    else
        check "the files of $layer call each other in no circle" call_circles "$layer"
    fi
done
check "no backend is named outside backends/ and lib/os/" mentions 'io_uring|liburing|epoll|kqueue|kevent'
check "no kernel is tested for outside backends/ and lib/os/" mentions '__(linux|apple|[a-z]+bsd|dragonfly)__'
finish
