//! tokio's side of ../../../micro/suspended.c, channel.c, semaphore.c and scope.c.

use crate::Outcome;
use std::future::Future;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{mpsc, Notify, Semaphore};
use tokio::task::{unconstrained, yield_now, JoinSet};

const FIRST_COUNT: usize = 1000;
const LEAST_TIME: Duration = Duration::from_millis(50);

fn one_thread() -> Runtime {
    Builder::new_current_thread().build().unwrap()
}

/// Runs it as a task, which is cheaper to wake than the future that a thread blocks on.
fn run<T: Send + 'static>(runtime: &Runtime, task: impl Future<Output = T> + Send + 'static) -> T {
    runtime.block_on(runtime.spawn(task)).unwrap()
}

/// The nanoseconds for an item, from the first run that is long enough. The shorter ones warm up.
/// `items` returns how many it did, which is about as many as it is asked for.
fn time_each(items: impl Fn(usize) -> usize) -> f64 {
    let mut count = FIRST_COUNT;
    loop {
        let start = Instant::now();
        let done = items(count);
        let elapsed = start.elapsed();
        if elapsed >= LEAST_TIME {
            return elapsed.as_nanos() as f64 / done as f64;
        }
        count *= 2;
    }
}

/// Includes the page tables.
fn resident_bytes() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let kib = status
        .lines()
        .filter(|line| line.starts_with("VmRSS:") || line.starts_with("VmPTE:"))
        .map(|line| line.split_whitespace().nth(1).unwrap());
    kib.map(|kib| 1024.0 * kib.parse::<f64>().unwrap()).sum()
}

/// A WaitGroup, which costs less than a handle for each task.
struct Countdown {
    left: AtomicUsize,
    ended: Notify,
}

impl Countdown {
    fn new(count: usize) -> &'static Countdown {
        Box::leak(Box::new(Countdown {
            left: count.into(),
            ended: Notify::new(),
        }))
    }

    fn step(&self) {
        if self.left.fetch_sub(1, Relaxed) == 1 {
            self.ended.notify_one();
        }
    }
}

fn semaphore(permits: usize) -> &'static Semaphore {
    Box::leak(Box::new(Semaphore::new(permits)))
}

/// Starts tasks that wait at one gate, calls `meanwhile`, and lets them all finish.
async fn suspend<T>(count: usize, meanwhile: fn() -> T) -> T {
    let (started, finished) = (Countdown::new(count), Countdown::new(count));
    let gate = semaphore(0);
    for _ in 0..count {
        tokio::spawn(async move {
            started.step();
            gate.acquire().await.unwrap_err();
            finished.step();
        });
    }
    started.ended.notified().await;
    let found = meanwhile();
    gate.close();
    finished.ended.notified().await;
    found
}

fn cold_start(runtime: &Runtime, count: usize) -> f64 {
    let start = Instant::now();
    run(runtime, suspend(count, || ()));
    start.elapsed().as_nanos() as f64 / count as f64
}

fn memory_each(runtime: &Runtime, count: usize) -> f64 {
    let before = resident_bytes();
    (run(runtime, suspend(count, resident_bytes)) - before) / count as f64
}

async fn send_all(sender: mpsc::Sender<usize>, count: usize) {
    for message in 0..count {
        sender.send(message).await.unwrap();
    }
}

async fn receive_all(mut receiver: mpsc::Receiver<usize>) -> usize {
    let mut received = 0;
    while let Some(message) = receiver.recv().await {
        assert_eq!(message, received);
        received += 1;
    }
    received
}

/// Unconstrained tasks yield only when the channel is full or empty.
fn pass_messages(runtime: &Runtime, capacity: usize, count: usize) -> usize {
    let (sender, receiver) = mpsc::channel(capacity);
    runtime.spawn(unconstrained(send_all(sender, count)));
    run(runtime, unconstrained(receive_all(receiver)))
}

fn pass_between_threads(runtime: &Runtime, capacity: usize, count: usize) -> usize {
    let (sender, receiver) = mpsc::channel(capacity);
    std::thread::scope(|threads| {
        threads.spawn(|| one_thread().block_on(unconstrained(send_all(sender, count))));
        runtime.block_on(unconstrained(receive_all(receiver)))
    })
}

/// Runs several tasks, and waits for them.
async fn together<F: Future<Output = ()> + Send + 'static>(tasks: usize, task: impl Fn() -> F) {
    let mut set = JoinSet::new();
    for _ in 0..tasks {
        set.spawn(task());
    }
    while let Some(outcome) = set.join_next().await {
        outcome.unwrap();
    }
}

/// A holder yields if there are others, so that they all queue.
async fn take_permits(tasks: usize, count: usize) -> usize {
    let permits = semaphore(1);
    let each = count / tasks + 1;
    let take = move || async move {
        for _ in 0..each {
            let _permit = permits.acquire().await.unwrap();
            if tasks > 1 {
                yield_now().await;
            }
        }
    };
    together(tasks, move || unconstrained(take())).await;
    each * tasks
}

async fn join_children(children: usize, count: usize) -> usize {
    let sets = count / children + 1;
    for _ in 0..sets {
        together(children, yield_now).await;
    }
    sets * children
}

/// Uses the current-thread runtime, unless the variant is "all-cores".
pub fn measure(workload: &str, arg: usize, variant: &str) -> Outcome<f64> {
    let all_cores = variant == "all-cores";
    let runtime = &if all_cores {
        Builder::new_multi_thread().build()?
    } else {
        one_thread()
    };
    Ok(match workload {
        "suspended/cold" => cold_start(runtime, arg),
        "suspended/memory" => memory_each(runtime, arg),
        "channel/threads" if !all_cores => {
            time_each(|count| pass_between_threads(runtime, arg, count))
        }
        "channel/buffered" | "channel/threads" => {
            time_each(|count| pass_messages(runtime, arg, count))
        }
        "semaphore/functions" => time_each(|count| run(runtime, take_permits(arg, count))),
        "scope/children" => time_each(|count| run(runtime, join_children(arg, count))),
        _ => return Err("no such workload".into()),
    })
}
