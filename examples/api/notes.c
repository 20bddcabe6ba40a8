/* A user's text reaches PostgreSQL only as a parameter, and JSON only through Jansson. */
#include "notes.h"

#include "cache.h"
#include "database.h"
#include "text.h"

#include <jansson.h>
#include <stdio.h>

enum { MAX_ID_DIGITS = 18 }; /* so that it fits a bigint */

static json_t *note_from_row(const PGresult *rows, int row)
{
    json_int_t id = strtoll(PQgetvalue(rows, row, 0), NULL, 10);
    return json_pack("{s:I, s:s}", "id", id, "text", PQgetvalue(rows, row, 1));
}

/* Consumes `json`, which is NULL if there was no memory for it. */
static rota_value text_from_json(json_t *json)
{
    char *text = json_dumps(json, JSON_COMPACT);
    json_decref(json);
    return own_text(text);
}

static rota_value query_note(const char *sql, const char *parameter)
{
    PGresult *rows;
    int64_t error = database_query(sql, parameter, &rows);
    if (error)
        return rota_result(error);
    rota_value note =
        PQntuples(rows) ? text_from_json(note_from_row(rows, 0)) : rota_result(-ENOENT);
    PQclear(rows);
    return note;
}

rota_value notes_add(const char *body, size_t size)
{
    json_t *json = json_loadb(body, size, 0, NULL);
    const char *text = json_string_value(json_object_get(json, "text"));
    rota_value note = rota_result(-EINVAL);
    if (text)
        note = query_note("INSERT INTO notes (text) VALUES ($1) RETURNING id, text", text);
    json_decref(json);
    return note;
}

/* A note never changes, so a copy in the cache is never out of date. */
rota_value notes_get(const char *id)
{
    size_t digits = strspn(id, "0123456789");
    if (digits == 0 || digits > MAX_ID_DIGITS || id[digits])
        return rota_result(-ENOENT);
    char key[32];
    snprintf(key, sizeof key, "note:%s", id);
    rota_value note = cache_get(key);
    if (note.result != -ENOENT)
        return note;
    note = query_note("SELECT id, text FROM notes WHERE id = $1", id);
    if (note.result == 0)
        cache_set(key, note.data);
    return note;
}

rota_value notes_latest(void)
{
    PGresult *rows;
    int64_t error =
        database_query("SELECT id, text FROM notes ORDER BY id DESC LIMIT 20", NULL, &rows);
    if (error)
        return rota_result(error);
    json_t *notes = json_array();
    for (int row = 0; row < PQntuples(rows); row++) {
        if (json_array_append_new(notes, note_from_row(rows, row)) < 0)
            error = -ENOMEM;
    }
    PQclear(rows);
    if (!error)
        return text_from_json(notes);
    json_decref(notes);
    return rota_result(error);
}
