// Node's ticks, microtasks and immediates. Usage: node drain.js WORKLOAD BATCH_SIZE
'use strict';

/** @typedef {(callback: () => void) => unknown} Queue */

const [kind, shape] = process.argv[2].split('/');
const batchSize = Number(process.argv[3]);
/** @type {Record<string, Queue>} */
const queues = { tick: process.nextTick, microtask: queueMicrotask, immediate: setImmediate };
const queue = queues[kind];
const count = Math.max(batchSize, kind === 'immediate' && shape === 'chain' ? 50000 : 500000);

/**
 * Runs `count` callbacks; the last of each batch queues the next batch.
 * @param {number} size
 * @returns {Promise<number>} nanoseconds for each callback
 */
function measure(size) {
    return new Promise((resolve) => {
        const start = process.hrtime.bigint();
        let remaining = count;
        let queued = 0;
        /** @returns {void} */
        function fill() {
            for (; queued < size; queued++) queue(callback);
        }
        /** @returns {void} */
        function callback() {
            if (--remaining === 0) resolve(Number(process.hrtime.bigint() - start) / count);
            else if (--queued === 0) fill();
        }
        fill();
    });
}

// The first pass warms the compiler.
const size = shape === 'chain' ? 1 : batchSize;
measure(size)
    .then(() => measure(size))
    .then(console.log);
