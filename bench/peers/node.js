#!/usr/bin/env node
// Node's side of the jobs in ../common/job.h.
'use strict';

const dgram = require('node:dgram');
const fs = require('node:fs');
const net = require('node:net');
const readline = require('node:readline');

const [name, endpoint, sizeText, , countText, , , workText, extra] = process.argv.slice(2);
const size = Number(sizeText);
const count = Number(countText);

function hostAndPort() {
    const colon = endpoint.lastIndexOf(':');
    return { host: endpoint.slice(0, colon).replace(/[[\]]/g, ''), port: Number(endpoint.slice(colon + 1)) };
}

/** The milliseconds of work for each request in the cycle: see ../common/work.h. */
const cycle = (workText ?? '1x0').split('+').flatMap((step) => {
    const [repeats, ns] = step.split('x').map(Number);
    return new Array(repeats).fill(ns / 1e6);
});
const works = cycle.some((ms) => ms > 0);
const LONGEST_READING_MS = 0.002;
let bytesDone = 0;

/** @param {number} bytes */
function work(bytes) {
    let left = (cycle[Math.floor(bytesDone / size) % cycle.length] * bytes) / size;
    bytesDone += bytes;
    for (let before = performance.now(); left > 0; ) {
        const now = performance.now();
        left -= Math.min(now - before, LONGEST_READING_MS);
        before = now;
    }
}

/** @param {(socket: net.Socket) => void} onConnection */
function createServer(onConnection) {
    const options = { noDelay: true, highWaterMark: 256 * 1024 };
    if (name !== 'tls') return net.createServer(options, onConnection);
    const pem = fs.readFileSync(extra);
    // Loaded only here, so that it adds nothing to the memory of the other jobs.
    return require('node:tls').createServer({ ...options, key: pem, cert: pem }, onConnection);
}

/** @param {(socket: net.Socket) => void} onConnection */
function serve(onConnection) {
    const server = createServer((socket) => {
        socket.on('error', () => socket.destroy());
        onConnection(socket);
    });
    const where = endpoint.startsWith('/') ? { path: endpoint } : hostAndPort();
    server.listen({ ...where, backlog: 4096 }, () => console.log('ready'));
}

/** @param {(socket: net.Socket, data: Buffer) => void} answer */
function serveReplies(answer) {
    serve((socket) => {
        socket.on('drain', () => socket.resume());
        socket.on('data', (data) => {
            answer(socket, data);
            if (socket.writableNeedDrain) socket.pause();
        });
    });
}

/**
 * @param {net.Socket} socket
 * @param {Buffer} data
 */
function replyToEach(socket, data) {
    for (let at = 0; at < data.length; at += size) {
        const request = data.subarray(at, at + size);
        if (works) work(request.length);
        socket.write(request);
    }
}

function fanOut() {
    /** @type {Set<net.Socket>} */
    const subscribers = new Set();
    serve((socket) => {
        subscribers.add(socket);
        socket.on('close', () => subscribers.delete(socket));
        socket.on('data', (data) => {
            for (const subscriber of subscribers) subscriber.write(data);
        });
        socket.write('+');
    });
}

function echoDatagrams() {
    const { host, port } = hostAndPort();
    const family = endpoint.startsWith('[') ? 6 : 4;
    const socket = dgram.createSocket({
        type: `udp${family}`,
        recvBufferSize: 1 << 20,
        sendBufferSize: 1 << 20,
        // Every address is numeric, and the default look-up would cost each send a tick.
        lookup: (address, _options, done) => done(null, address, family),
    });
    socket.on('message', (data, from) => socket.send(data, from.port, from.address));
    socket.bind(port, host, () => console.log('ready'));
}

/** @param {() => Promise<number>} step Resolves to how many operations it did. */
async function repeat(step) {
    console.log('ready');
    for await (const line of readline.createInterface({ input: process.stdin })) {
        const deadline = performance.now() + Number(line) / 1e6;
        let operations = 0;
        do operations += await step();
        while (performance.now() < deadline);
        console.log(`done ${operations}`);
    }
}

/**
 * @param {number} bound
 * @returns {number}
 */
function randomBelow(bound) {
    return Math.floor(Math.random() * bound);
}

/** @returns {Promise<number>} */
function cycleTimers() {
    return new Promise((resolve) => {
        let fired = 0;
        const onTimer = () => ++fired === count && resolve(count);
        const timers = Array.from({ length: count }, () => setTimeout(onTimer, 30000 + randomBelow(30000)));
        for (const timer of timers) timer.refresh();
        for (const timer of timers) clearTimeout(timer);
        for (let i = 0; i < count; i++) setTimeout(onTimer, 1 + randomBelow(4));
    });
}

/** @returns {Promise<number>} */
function timeOneTimer() {
    const delay = 1 + Math.random();
    const due = performance.now() + delay;
    return new Promise((resolve) => {
        setTimeout(() => {
            const late = performance.now() - due;
            console.log(`sample ${Math.round(late * 1e6)}`);
            resolve(1);
        }, Math.ceil(delay));
    });
}

/** @type {Record<string, () => unknown>} */
const jobs = {
    echo: () => serveReplies((socket, data) => socket.write(data)),
    pipeline: () => serveReplies(replyToEach),
    batched: () =>
        serveReplies((socket, data) => {
            socket.cork();
            replyToEach(socket, data);
            socket.uncork();
        }),
    tls: () => (works ? jobs.pipeline() : jobs.echo()),
    fanout: fanOut,
    udp: echoDatagrams,
    timers: () => repeat(cycleTimers),
    lateness: () => repeat(timeOneTimer),
};

if (name === 'describe') {
    console.log(`Node ${process.versions.node}\n${Object.keys(jobs).join(' ')} work`);
} else if (Object.hasOwn(jobs, name)) {
    jobs[name]();
} else {
    console.error(`${name}: no such job`);
    process.exitCode = 1;
}
