//! Random programs on two GPUs, against a model that knows only who has asked to wait for whom.
//!
//! A *blocker* is a pause or an unfired trigger. Work that depends on none must finish whatever else is
//! held, and must fail exactly if it depends on a trap or an abort.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use doorbell::{Buffer, Device, Error, Event, Kernel, Launch, Result, Stream, Trigger};
use doorbell_sim::{Builder, Machine};
use doorbell_tests::{PATIENCE, Rig, bundle, small};

const STEPS: u32 = 400;
const MOST_STREAMS: usize = 14;

type Id = u32;

/// What some work comes after.
#[derive(Clone, Default)]
struct Dependencies {
    blockers: BTreeSet<Id>,
    events: BTreeSet<Id>,
    has_own_failure: bool,
}

/// What a stream has been given, and what that must leave behind.
struct Record {
    /// Mixed with each launch's number.
    state: Buffer<u32>,
    expected_state: u32,
    /// Set to each event's number just before the event.
    progress: Arc<Buffer<u32>>,
    /// Words that were copied out at some point in the stream, with the values that each may have.
    samples: Vec<(Buffer<u32>, std::ops::RangeInclusive<u32>)>,
    calls: Arc<Mutex<Vec<Id>>>,
    expected_calls: Vec<Id>,
    after: Dependencies,
}

struct Live {
    id: Id,
    stream: Stream,
    is_pooled: bool,
    pause: Option<Id>,
    record: Record,
}

struct Recorded {
    stream: Id,
    event: Event,
    progress: Arc<Buffer<u32>>,
    after: Dependencies,
}

struct Gpu {
    device: Device,
    mix: Kernel,
    trap: Kernel,
    /// For setting up and reading back. Nothing is ever made to hold it up.
    helper: Stream,
}

struct Model<'a> {
    rig: &'a Rig,
    random: fastrand::Rng,
    gpus: [Gpu; 2],
    streams: Vec<Live>,
    dropped: Vec<Record>,
    events: BTreeMap<Id, Recorded>,
    triggers: BTreeMap<Id, Trigger>,
    active_blockers: BTreeSet<Id>,
    failed_events: BTreeSet<Id>,
}

impl<'a> Model<'a> {
    fn new(rig: &'a Rig, seed: u64) -> Self {
        let gpu = |index| {
            let device = rig.context.device(index).unwrap();
            let module = device.load(&bundle("basics")).unwrap();
            let helper = device.stream_builder().timeout(PATIENCE).build().unwrap();
            Gpu { mix: module.kernel("mix").unwrap(), trap: module.kernel("trap").unwrap(), helper, device }
        };
        Self {
            rig,
            random: fastrand::Rng::with_seed(seed),
            gpus: [gpu(0), gpu(1)],
            streams: Vec::new(),
            dropped: Vec::new(),
            events: BTreeMap::new(),
            triggers: BTreeMap::new(),
            active_blockers: BTreeSet::new(),
            failed_events: BTreeSet::new(),
        }
    }

    fn is_blocked(&self, after: &Dependencies) -> bool {
        !after.blockers.is_disjoint(&self.active_blockers)
    }

    fn fails(&self, after: &Dependencies) -> bool {
        after.has_own_failure || !after.events.is_disjoint(&self.failed_events)
    }

    #[track_caller]
    fn assert_outcome(&self, outcome: Result<()>, after: &Dependencies) {
        match outcome {
            Ok(()) => assert!(!self.fails(after), "a failure was lost"),
            Err(Error::Trap(_) | Error::Aborted) => assert!(self.fails(after), "a failure spread"),
            Err(error) => panic!("{error}"),
        }
    }

    fn step(&mut self, id: Id) {
        if self.streams.len() < MOST_STREAMS && (self.streams.len() < 2 || self.random.u8(..8) == 0) {
            return self.create(id);
        }
        let index = self.random.usize(..self.streams.len());
        let outcome = match self.random.u8(..100) {
            0..22 => self.mix(index, id, false),
            22..28 => self.mix(index, id, true),
            28..43 => self.use_temporary(index, id),
            43..54 => self.record(index, id),
            54..64 => self.wait(index),
            64..70 => self.call(index, id),
            70..73 => self.gate(index, id),
            73..76 => self.pause_or_resume(index, id),
            76..81 => return self.fire(),
            81..82 => self.trap(index),
            82..83 => return self.abort(index),
            83..88 => return self.drop_stream(index),
            _ => return self.synchronize(index),
        };
        // A stream that is going to fail may already have.
        if outcome.is_err() {
            self.assert_outcome(outcome, &self.streams[index].record.after);
        }
    }

    fn create(&mut self, id: Id) {
        let (gpu, is_pooled) = (&self.gpus[self.random.usize(..2)], self.random.u8(..3) > 0);
        let options = gpu.device.stream_builder().timeout(PATIENCE);
        let word = || gpu.helper.upload(&[0u32]).unwrap();
        let record = Record {
            state: word(),
            expected_state: 0,
            progress: Arc::new(word()),
            samples: Vec::new(),
            calls: Arc::default(),
            expected_calls: Vec::new(),
            after: Dependencies::default(),
        };
        let stream = if is_pooled { options.pooled() } else { options }.build().unwrap();
        self.streams.push(Live { id, stream, is_pooled, pause: None, record });
    }

    fn mix(&mut self, index: usize, id: Id, is_cooperative: bool) -> Result<()> {
        let Live { stream, record, .. } = &mut self.streams[index];
        let launch = if is_cooperative { Launch::new(1, 1).cooperative() } else { Launch::new(1, 1) };
        record.expected_state = record.expected_state.wrapping_mul(31).wrapping_add(id);
        self.rig.launch_on(stream, &self.gpus[stream.device().index()].mix, launch, (&record.state, id))
    }

    /// The sample is wrong if anyone else is given the temporary's memory too soon.
    fn use_temporary(&mut self, index: usize, id: Id) -> Result<()> {
        let Live { stream, record, .. } = &mut self.streams[index];
        let (gpu, len) = (&self.gpus[stream.device().index()], [1, 1, 300, 300_000][self.random.usize(..4)]);
        let temporary = if self.random.bool() { stream.alloc::<u32>(len) } else { gpu.device.alloc(len) }?;
        let (word, sample) = (temporary.slice(..1)?, gpu.helper.upload(&[0u32])?);
        let is_filled = self.random.bool();
        if is_filled { stream.fill(word, id) } else { stream.write(word, &[id]) }?;
        drop(gpu.helper.upload(&[0xbadu32])?);
        stream.copy(&sample, word)?;
        record.samples.push((sample, id..=id));
        // The address of a buffer with a queued write would have every stream wait for this one.
        if is_filled && self.random.bool() {
            temporary.address();
        }
        if self.random.bool() {
            stream.free(temporary);
        }
        Ok(())
    }

    fn record(&mut self, index: usize, id: Id) -> Result<()> {
        let Live { stream, record, id: stream_id, .. } = &self.streams[index];
        stream.fill(&*record.progress, id)?;
        let (event, mut after) = (stream.record()?, record.after.clone());
        after.events.insert(id);
        if after.has_own_failure {
            self.failed_events.insert(id);
        }
        self.events
            .insert(id, Recorded { stream: *stream_id, event, progress: record.progress.clone(), after });
        Ok(())
    }

    /// Waits for one of the latest events, and then looks at how far its stream has come.
    fn wait(&mut self, index: usize) -> Result<()> {
        let Some((&id, recorded)) = self.events.iter().nth_back(self.random.usize(..4)) else {
            return Ok(());
        };
        let Live { stream, record, .. } = &mut self.streams[index];
        record.after.blockers.extend(&recorded.after.blockers);
        record.after.events.extend(&recorded.after.events);
        stream.wait_for(&recorded.event)?;
        let sample = self.gpus[stream.device().index()].helper.upload(&[0u32])?;
        stream.copy(&sample, &*recorded.progress)?;
        record.samples.push((sample, id..=STEPS));
        Ok(())
    }

    fn call(&mut self, index: usize, id: Id) -> Result<()> {
        let Live { stream, record, .. } = &mut self.streams[index];
        let calls = record.calls.clone();
        record.expected_calls.push(id);
        stream.host_function(move |outcome| calls.lock().unwrap().extend(outcome.ok().map(|()| id)))
    }

    fn gate(&mut self, index: usize, id: Id) -> Result<()> {
        let Live { stream, record, .. } = &mut self.streams[index];
        let trigger = self.triggers.entry(id).or_insert(stream.device().trigger()?);
        self.active_blockers.insert(id);
        record.after.blockers.insert(id);
        stream.wait_for(trigger.event())
    }

    fn fire(&mut self) {
        if let Some((id, trigger)) = self.triggers.pop_first() {
            self.active_blockers.remove(&id);
            trigger.fire();
        }
    }

    fn pause_or_resume(&mut self, index: usize, id: Id) -> Result<()> {
        if let Some(pause) = self.streams[index].pause.take() {
            self.active_blockers.remove(&pause);
            return self.streams[index].stream.resume();
        }
        // A paused stream keeps its queue, and with too many of those the others would have to share.
        let Live { stream, record, is_pooled, .. } = &self.streams[index];
        let has_spare_queue =
            stream.device().index() == 0 && self.streams.iter().all(|live| live.pause.is_none());
        if self.is_blocked(&record.after) || *is_pooled && !has_spare_queue {
            return Ok(());
        }
        // So that it is known which work the pause holds.
        stream.synchronize()?;
        let live = &mut self.streams[index];
        live.stream.pause()?;
        live.pause = Some(id);
        live.record.after.blockers.insert(id);
        self.active_blockers.insert(id);
        Ok(())
    }

    fn trap(&mut self, index: usize) -> Result<()> {
        let Live { stream, record, .. } = &mut self.streams[index];
        record.after.has_own_failure = true;
        let launch = if self.random.bool() { Launch::new(1, 1).cooperative() } else { Launch::new(1, 1) };
        self.rig.launch_on(stream, &self.gpus[stream.device().index()].trap, launch, ())
    }

    fn abort(&mut self, index: usize) {
        let mut stopped = Vec::new();
        for (&id, recorded) in
            self.events.iter().filter(|(_, recorded)| recorded.stream == self.streams[index].id)
        {
            if self.is_blocked(&recorded.after) {
                stopped.push(id);
            } else {
                self.assert_outcome(recorded.event.synchronize(), &recorded.after);
            }
        }
        self.failed_events.extend(stopped);
        self.streams[index].record.after.has_own_failure = true;
        self.streams[index].stream.abort();
    }

    fn drop_stream(&mut self, index: usize) {
        let Live { pause, record, .. } = self.streams.swap_remove(index);
        pause.inspect(|pause| _ = self.active_blockers.remove(pause));
        self.dropped.push(record);
    }

    fn synchronize(&mut self, index: usize) {
        let Live { stream, record, .. } = &self.streams[index];
        if !self.is_blocked(&record.after) {
            self.assert_outcome(stream.synchronize(), &record.after);
            self.assert_results(record);
        }
    }

    fn assert_results(&self, record: &Record) {
        if self.fails(&record.after) {
            return;
        }
        let read = |word: &Buffer<u32>| self.gpus[word.device().index()].helper.download(word).unwrap()[0];
        assert_eq!(read(&record.state), record.expected_state);
        assert_eq!(*record.calls.lock().unwrap(), record.expected_calls);
        for (sample, allowed) in &record.samples {
            assert!(allowed.contains(&read(sample)), "{:#x} is not in {allowed:?}", read(sample));
        }
    }

    fn finish(mut self) {
        self.triggers.clear();
        while !self.streams.is_empty() {
            self.drop_stream(0);
        }
        self.gpus.iter().for_each(|gpu| gpu.device.wait_idle(PATIENCE).unwrap());
        self.dropped.iter().for_each(|record| self.assert_results(record));
        self.events
            .values()
            .for_each(|recorded| self.assert_outcome(recorded.event.synchronize(), &recorded.after));
    }
}

fn run(machine: Builder, seed: u64) {
    println!("seed {seed}");
    let rig = Rig::new(machine);
    let mut model = Model::new(&rig, seed);
    (1..STEPS).for_each(|id| model.step(id));
    model.finish();
    for index in 0..2 {
        let device = rig.context.device(index).unwrap();
        device.wait_idle(PATIENCE).unwrap();
        assert_eq!(
            [device.vram_pool(), device.host_pool()].map(|pool| pool.stats().unwrap().buffers),
            [0, 0]
        );
    }
    let machine = Machine::clone(&rig.machine);
    drop(rig);
    // The thread of a host function may be a moment behind.
    crate::eventually(|| (machine.resources().queues, machine.resources().vram_bytes) == (0, 0));
}

fn run_seeds(seeds: std::ops::Range<u64>) {
    for seed in seeds {
        // The second GPU has only four queue slots, so its streams take turns.
        let machine = small("gfx1100+gfx1201");
        let machine = match seed % 4 {
            0 => machine,
            1 => machine.chaos(seed),
            2 => machine.no_peer_access().chaos(seed),
            _ => machine.small_bar(),
        };
        run(machine, seed);
    }
}

#[test]
fn random_programs_keep_their_streams_apart_and_return_their_memory() {
    run_seeds(0..8);
}

/// Streams pass queues on, wait on the host and are dropped, and the sanitizer must follow all that order.
#[test]
#[ignore = "needs half a minute"]
fn the_sanitizer_sees_no_race_in_them() {
    for seed in 0..70 {
        println!("seed {seed}");
        // Samples of another stream's progress do race with its fills.
        let machine =
            small("gfx1100+gfx1201").sanitize().suppress("global-race:doorbell_fill".parse().unwrap());
        let rig = Rig::new(machine);
        let mut model = Model::new(&rig, seed);
        (1..STEPS).for_each(|id| model.step(id));
        model.finish();
        assert_eq!(rig.findings(), []);
    }
}

#[test]
#[ignore = "needs a minute"]
fn many_more_random_programs_do() {
    run_seeds(8..160);
}
