/* A pool of connections to PostgreSQL, which it keeps connected. */
#ifndef EXAMPLES_API_DATABASE_H
#define EXAMPLES_API_DATABASE_H

#include <libpq-fe.h>
#include <rota.h>

/* Whether libpq can read `conninfo`. If not, this prints why. */
bool database_accepts(const char *conninfo);
/* `conninfo` is libpq's connection string or URI, and must outlive the loop. */
int database_open(rota_loop *loop, const char *conninfo);
/* Queries that were abandoned are still cancelled. After that, nothing keeps the loop alive. */
void database_close(void);

/* Awaits a free connection, and then the rows of one statement. `parameter` is its $1, or NULL if
 * it has none. Returns 0, and rows for the caller to PQclear(), or a negative error. */
int64_t database_query(const char *sql, const char *parameter, PGresult **rows);

#endif
