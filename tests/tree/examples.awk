# Takes the C examples out of manual pages and Markdown files, with roff's escapes undone.
#
#   -v directory=DIR   writes each example to DIR/DOCUMENT:LINE.c. Blocks that follow a roff comment
#                      that reads "program" are joined in DIR/DOCUMENT:program.c.
#   -v name=NAME       prints only the example whose first line is the comment /* NAME */.

function begin(    parts, count) {
    count = split(FILENAME, parts, "/")
    file = directory "/" parts[count] ":" (FNR == piece ? "program" : FNR) ".c"
    first_line = FNR + 1
}

function unescape(text,    parts, count, i, result) {
    gsub(/\\&/, "", text)
    gsub(/\\-/, "-", text)
    gsub(/\\\(aq/, "'", text)
    gsub(/\\\(dq/, "\"", text)
    if (text ~ /\\[^e]/)
        return "#error roff eats this backslash; write it as backslash e"
    count = split(text, parts, /\\e/)
    result = parts[1]
    for (i = 2; i <= count; i++)
        result = result "\\" parts[i]
    return result
}

function emit(text) {
    if (directory)
        print text >>file
    else if (is_named)
        print text
}

FNR == 1 { markdown = FILENAME ~ /\.md$/; section = "" }
file && (markdown ? /^ *```/ : /^\.Ed/) { close(file); file = ""; next }
file && FNR == first_line {
    is_named = $0 == "/* " name " */"
    emit("#line " FNR " \"" FILENAME "\"")
}
file { emit(markdown ? $0 : unescape($0)); next }
$1 == ".Sh" { section = $2 }
/^\.\\" program$/ { piece = FNR + 1 }
markdown ? /^ *```c$/ : (section == "EXAMPLES" || FNR == piece) && /^\.Bd .*-literal/ { begin() }
