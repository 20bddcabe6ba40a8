// Node's promises and awaits. Usage: node async.js WORKLOAD SIZE
'use strict';
const { setImmediate: nextTurn } = require('timers/promises');

const workload = process.argv[2];
const size = Number(process.argv[3]);
const count = workload === 'task/yield' ? 50000 : 1000000;

/** @type {(value: number) => number} */
const increment = (value) => value + 1;
/** @type {() => Promise<number>} */
const callee = async () => 0;

/**
 * Each does `count` items.
 * @type {Record<string, () => Promise<unknown>>}
 */
const workloads = {
    async 'promise/chain'() {
        for (let done = 0; done < count; done += size) {
            let promise = Promise.resolve(0);
            for (let i = 0; i < size; i++) promise = promise.then(increment);
            await promise;
        }
    },
    async 'promise/extend'() {
        for (let done = 0; done < count; done += size) {
            await new Promise((resolve) => {
                let toAdd = size;
                let tail = Promise.resolve(0).then(extend);
                /** @type {(value: number) => number} */
                function extend(value) {
                    if (--toAdd > 0) tail = tail.then(extend);
                    else resolve(0);
                    return value + 1;
                }
            });
        }
    },
    async 'promise/nest'() {
        let depth = 0;
        /** @type {(value: number) => number | Promise<number>} */
        const recurse = (value) => (--depth > 0 ? Promise.resolve(0).then(recurse) : value + 1);
        for (let done = 0; done < count; done += size) {
            depth = size;
            await Promise.resolve(0).then(recurse);
        }
    },
    'promise/next'() {
        return new Promise((resolve) => {
            let remaining = count;
            /** @returns {void} */
            function next() {
                if (remaining-- > 0) Promise.resolve(0).then(next);
                else resolve(0);
            }
            next();
        });
    },
    async 'promise/all'() {
        for (let done = 0; done < count; done += size) {
            const inputs = new Array(size);
            for (let i = 0; i < size; i++) inputs[i] = Promise.resolve(0);
            await Promise.all(inputs);
        }
    },
    'await/functions'() {
        const each = count / size;
        return Promise.all(Array.from({ length: size }, async () => {
            for (let i = 0; i < each; i++) await Promise.resolve(0);
        }));
    },
    async 'await/call'() {
        for (let i = 0; i < count; i++) await callee();
    },
    async 'task/yield'() {
        for (let i = 0; i < count; i++) await nextTurn();
    },
};

/** @returns {Promise<number>} nanoseconds for each item */
async function measure() {
    const start = process.hrtime.bigint();
    await workloads[workload]();
    return Number(process.hrtime.bigint() - start) / count;
}

// The first pass warms the compiler.
measure().then(measure).then(console.log);
