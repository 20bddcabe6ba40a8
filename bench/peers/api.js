// The service of examples/api, on Node's http, node-postgres and node-redis:
//     node api.js PORT POSTGRES_SOCKET_DIRECTORY REDIS_PORT
// It has the same routes, queries, pool size, cache and time limits. It does less when a request is
// abandoned: the query is left to finish, and nothing watches for the client's leaving.
'use strict';
const http = require('node:http');
const { Pool } = require('pg');
const { createClient } = require('redis');

const DEADLINE_MS = 2000, GET_MS = 100, MAX_BODY = 256 * 1024;
const [port, host, redisPort] = process.argv.slice(2);
const pool = new Pool({ host, user: 'notes', database: 'postgres', max: 8, idleTimeoutMillis: 0 });
const cache = createClient({
    socket: { host: '127.0.0.1', port: Number(redisPort) },
    disableOfflineQueue: true,
});
pool.on('error', (error) => console.error(error.message));
cache.on('error', (error) => console.error(error.message));

const failure = (status) => Object.assign(new Error(), { status });
const noteFromRow = (row) => ({ id: Number(row.id), text: row.text });

function within(ms, work) {
    return new Promise((resolve, reject) => {
        const timer = setTimeout(() => reject(failure(504)), ms);
        work.then(
            (value) => { clearTimeout(timer); resolve(value); },
            (error) => { clearTimeout(timer); reject(error); });
    });
}

async function queryNote(sql, parameter) {
    const { rows } = await pool.query(sql, [parameter]);
    if (rows.length === 0) throw failure(404);
    return JSON.stringify(noteFromRow(rows[0]));
}

function readBody(request) {
    if (!(Number(request.headers['content-length']) <= MAX_BODY)) throw failure(413);
    return new Promise((resolve, reject) => {
        const chunks = [];
        request.on('data', (chunk) => chunks.push(chunk));
        request.on('end', () => resolve(Buffer.concat(chunks)));
        request.on('error', reject);
    });
}

async function addNote(request) {
    const body = await readBody(request);
    let text;
    try {
        text = JSON.parse(body).text;
    } catch {
        throw failure(400);
    }
    if (typeof text !== 'string') throw failure(400);
    return queryNote('INSERT INTO notes (text) VALUES ($1) RETURNING id, text', text);
}

async function getNote(id) {
    const key = `note:${id}`;
    const cached = await within(GET_MS, cache.get(key)).catch(() => null);
    if (cached) return cached;
    const note = await queryNote('SELECT id, text FROM notes WHERE id = $1', id);
    cache.set(key, note, { EX: 60 }).catch(() => {});
    return note;
}

async function latestNotes() {
    const { rows } = await pool.query('SELECT id, text FROM notes ORDER BY id DESC LIMIT 20');
    return JSON.stringify(rows.map(noteFromRow));
}

function route(request) {
    if (request.url === '/notes') return request.method === 'POST' ? addNote(request) : latestNotes();
    const match = /^\/notes\/(\d{1,18})$/.exec(request.url);
    if (!match || request.method === 'POST') throw failure(404);
    return getNote(match[1]);
}

async function answer(request, response) {
    let status = request.method === 'POST' ? 201 : 200, body = '';
    try {
        body = await within(DEADLINE_MS, route(request));
    } catch (error) {
        status = error.status ?? 503;
    }
    response.sendDate = false;
    response.writeHead(status, {
        'Content-Type': 'application/json',
        'Content-Length': Buffer.byteLength(body),
    });
    response.end(body);
}

cache.connect().then(() => http.createServer(answer).listen(Number(port), '127.0.0.1'));
