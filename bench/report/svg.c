/* What the charts and the page share. */
#include "bench/report/report.h"

#include "bench/common/clock.h"

void markup_text(FILE *out, const char *text)
{
    for (; *text; text++) {
        if (*text == '<' || *text == '>' || *text == '&' || *text == '"' || *text == '\'')
            fprintf(out, "&#%d;", *text);
        else
            fputc(*text, out);
    }
}

/* rota is warm, peers are cool and limits are grey. */
const char *contender_colour(const struct session *session, const struct contender *contender)
{
    static const char *const palettes[][10] = {
        [KIND_ROTA] = {"#d9480f", "#f59f00", "#a61e4d", "#f783ac"},
        [KIND_SERVER] = {"#2b8a3e", "#82c91e", "#5c940d", "#20c997"},
        [KIND_PEER] = {"#1864ab", "#4dabf7", "#6741d9", "#b197fc", "#0c8599", "#66d9e8", "#087f5b",
                       "#63e6be", "#862e9c", "#e599f7"},
        [KIND_LIMIT] = {"#adb5bd", "#6c757d"},
    };
    const char *const *palette = palettes[contender->kind];
    size_t index = 0;
    for (const struct contender *other = session->contenders; other < contender; other++)
        if (other->kind == contender->kind && (++index == COUNT_OF(*palettes) || !palette[index]))
            index = 0;
    return palette[index];
}

void svg_label(FILE *out, double x, double y, const char *anchor, const char *text)
{
    fprintf(out, "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"%s\">", x, y + 4, anchor);
    markup_text(out, text);
    fputs("</text>\n", out);
}
