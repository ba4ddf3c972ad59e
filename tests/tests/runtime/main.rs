//! The runtime from end to end, on simulated machines that check every rule.

mod array_copies;
mod asynchrony;
mod attributes;
mod buffered_printf;
mod commands;
mod controls;
mod cooperative;
mod copies;
mod discovery;
mod driver_failures;
mod faults;
mod fences;
mod graphs;
mod hostcall;
mod independence;
mod launches;
mod mipmapped;
mod model;
mod modules;
mod multi_device;
mod pools;
mod process;
mod queued_writes;
mod queues;
mod random_graphs;
mod reclaim;
mod sampling;
mod scratch;
mod semaphores;
mod sharing;
mod soundness;
mod streams;
mod textures;
mod values;
mod virtual_memory;

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

use doorbell::{HostBuffer, Launch, Stream};
use doorbell_tests::{PATIENCE, Rig};

/// Waits, with no call of the runtime that could help it along, until `condition` holds.
#[track_caller]
fn eventually(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// A kernel that holds up a stream until it is dropped.
struct Gate(HostBuffer<u32>);

impl Gate {
    fn close(rig: &Rig, stream: &Stream) -> Self {
        let flag = stream.device().alloc_host(1).unwrap();
        let gate = stream.device().load(&doorbell_tests::bundle("basics")).unwrap().kernel("gate").unwrap();
        rig.launch_on(stream, &gate, Launch::new(1, 1), (&flag,)).unwrap();
        Self(flag)
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        // SAFETY: the flag is mapped, and both sides use it atomically.
        unsafe { AtomicU32::from_ptr(self.0.as_ptr().unwrap()) }.store(1, SeqCst);
    }
}
