//! Seeded random graphs leave the same memory as their commands do when run one by one, and as a model says.
//!
//! A graph gets an edge wherever two commands touch the same cell and one writes it, and no others. So every order
//! that it allows has one result, and any that it does not allow is likely to have another.

use std::collections::BTreeSet;

use doorbell::{Buffer, Command, Graph, HostBuffer, Kernel, Launch, Node, Slice, Stream};
use doorbell_sim::Builder;
use doorbell_tests::{CHIPS, PATIENCE, Rig, small};

/// The first few cells are in pinned host memory, and the rest in VRAM.
const CELLS: usize = 8;
const HOST_CELLS: usize = 2;
/// Kernels work on the first words of a cell, and a large copy moves all of it.
const WORDS: usize = 8;
const CELL_WORDS: usize = 1 << 18;
const STEPS: usize = 40;

struct Noise(u64);

impl Noise {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Mix { cell: usize, words: usize, value: u32, is_cooperative: bool },
    Copy { to: usize, from: usize, words: usize },
    Fill { cell: usize, value: u32 },
    OnHost { cell: usize, value: u32 },
    Nothing,
}

type Model = [[u32; WORDS]; CELLS];

impl Step {
    fn random(noise: &mut Noise) -> Self {
        let (cell, value) = (noise.below(CELLS), noise.below(1000) as u32);
        let from = (cell + 1 + noise.below(CELLS - 1)) % CELLS;
        match noise.below(20) {
            0..=9 => {
                Self::Mix { cell, words: 1 + noise.below(WORDS), value, is_cooperative: noise.below(12) == 0 }
            }
            10..=13 => Self::Copy { to: cell, from, words: WORDS },
            14 => Self::Copy {
                to: HOST_CELLS + noise.below(CELLS - HOST_CELLS),
                from: cell % HOST_CELLS,
                words: CELL_WORDS,
            },
            15 => Self::Fill { cell, value },
            16..=18 => Self::OnHost { cell: cell % HOST_CELLS, value },
            _ => Self::Nothing,
        }
    }

    /// The cell that it writes, and the one that it only reads.
    fn cells(self) -> (Option<usize>, Option<usize>) {
        match self {
            Self::Mix { cell, .. } | Self::Fill { cell, .. } | Self::OnHost { cell, .. } => {
                (Some(cell), None)
            }
            Self::Copy { to, from, .. } => (Some(to), Some(from)),
            Self::Nothing => (None, None),
        }
    }

    fn apply(self, model: &mut Model) {
        match self {
            Self::Mix { cell, words, value, .. } => {
                model[cell][..words]
                    .iter_mut()
                    .for_each(|word| *word = word.wrapping_mul(31).wrapping_add(value));
            }
            Self::Copy { to, from, .. } => model[to] = model[from],
            Self::Fill { cell, value } => model[cell] = [value; WORDS],
            Self::OnHost { cell, value } => model[cell][0] = model[cell][0].rotate_left(5) ^ value,
            Self::Nothing => {}
        }
    }
}

/// For each step, the latest earlier ones that it conflicts with.
fn dependencies(steps: &[Step]) -> Vec<BTreeSet<usize>> {
    let (mut writer, mut readers) = ([None; CELLS], [const { Vec::new() }; CELLS]);
    let of = |(index, step): (usize, &Step)| {
        let ((written, read), mut after) = (step.cells(), BTreeSet::new());
        if let Some(cell) = read {
            after.extend(writer[cell]);
            readers[cell].push(index);
        }
        if let Some(cell) = written {
            after.extend(writer[cell].replace(index).into_iter().chain(readers[cell].drain(..)));
        }
        after
    };
    steps.iter().enumerate().map(of).collect()
}

struct Memory {
    host: Vec<HostBuffer<u32>>,
    vram: Vec<Buffer<u32>>,
    mix: Kernel,
    /// Whether the host waits outside the runtime, which leaves the service thread to move the work on alone.
    waits_elsewhere: bool,
}

impl Memory {
    fn new(rig: &Rig, waits_elsewhere: bool) -> Self {
        let host = (0..HOST_CELLS).map(|_| rig.device.alloc_host(CELL_WORDS).unwrap()).collect();
        let vram = (HOST_CELLS..CELLS).map(|_| rig.device.alloc(CELL_WORDS).unwrap()).collect();
        Self { host, vram, mix: rig.kernel("basics", "mix"), waits_elsewhere }
    }

    fn cell(&self, cell: usize, words: usize) -> Slice<'_, u32> {
        // SAFETY: the host never borrows the elements.
        let all = self
            .host
            .get(cell)
            .map_or_else(|| (&self.vram[cell - HOST_CELLS]).into(), |host| unsafe { host.untracked() });
        all.slice(..words).unwrap()
    }

    fn command(&self, step: Step) -> Command {
        let command = match step {
            Step::Mix { cell, words, value, is_cooperative } => {
                let launch = Launch::new(1, words as u32);
                Command::launch(
                    &self.mix,
                    if is_cooperative { launch.cooperative() } else { launch },
                    (self.cell(cell, words), value),
                )
            }
            Step::Copy { to, from, words } => Command::copy(self.cell(to, words), self.cell(from, words)),
            Step::Fill { cell, value } => Command::fill(self.cell(cell, WORDS), value),
            Step::OnHost { cell, value } => {
                let word = self.host[cell].as_ptr().unwrap() as usize;
                // SAFETY: the memory outlives the work, whose edges keep all else away from the cell meanwhile.
                Ok(Command::host_function(move |_| unsafe {
                    *(word as *mut u32) = (*(word as *mut u32)).rotate_left(5) ^ value
                }))
            }
            Step::Nothing => Ok(Command::empty()),
        };
        command.unwrap()
    }

    /// What `work` leaves in the cells, which start with their own numbers.
    fn after(&self, stream: &Stream, work: impl FnOnce()) -> Model {
        (0..CELLS).for_each(|cell| stream.fill(self.cell(cell, WORDS), cell as u32).unwrap());
        work();
        if self.waits_elsewhere {
            let (sender, outcome) = std::sync::mpsc::channel();
            stream.host_function(move |outcome| _ = sender.send(outcome)).unwrap();
            outcome.recv_timeout(PATIENCE).unwrap().unwrap();
        }
        std::array::from_fn(|cell| stream.download(self.cell(cell, WORDS)).unwrap().try_into().unwrap())
    }
}

fn build(rig: &Rig, memory: &Memory, steps: &[Step]) -> (Graph, Vec<Node>) {
    let (mut graph, mut nodes) = (rig.device.graph(), Vec::new());
    for (&step, after) in steps.iter().zip(dependencies(steps)) {
        let after = Vec::from_iter(after.iter().map(|&index| nodes[index]));
        nodes.push(graph.add(memory.command(step), &after).unwrap());
    }
    (graph, nodes)
}

/// Deals the steps out among streams, with an event for each edge.
fn capture(streams: &[&Stream], memory: &Memory, steps: &[Step], noise: &mut Noise) -> Graph {
    let record = || {
        let mut events = Vec::new();
        for (&step, after) in steps.iter().zip(dependencies(steps)) {
            let stream = streams[noise.below(streams.len())];
            after.iter().try_for_each(|&index| stream.wait_for(&events[index]))?;
            // SAFETY: it does not run.
            unsafe { stream.submit(&memory.command(step)) }?;
            events.push(stream.record()?);
        }
        Ok(())
    };
    Graph::capture(streams, record).unwrap()
}

fn check(machine: Builder, seed: u64) {
    let (rig, noise) = (Rig::new(machine), &mut Noise(seed));
    let (memory, stream, others) =
        (Memory::new(&rig, seed % 4 > 1), &rig.stream, [rig.new_stream(), rig.new_stream()]);
    let first = Vec::from_iter((0..STEPS).map(|_| Step::random(noise)));
    let change = |&step: &Step| match (step, noise.below(4)) {
        (Step::Mix { cell, .. }, 0) => {
            Step::Mix { cell, words: 1 + noise.below(WORDS), value: 7, is_cooperative: false }
        }
        (Step::Fill { cell, .. } | Step::OnHost { cell, .. }, 0) => Step::Fill { cell, value: 8 },
        (Step::Copy { .. }, 0) if seed.is_multiple_of(2) => Step::Nothing,
        _ => step,
    };
    let second = Vec::from_iter(first.iter().map(change));
    let mut expected: Model = std::array::from_fn(|cell| [cell as u32; WORDS]);
    first.iter().chain(&second).for_each(|step| step.apply(&mut expected));

    // SAFETY: each command stays inside its cells.
    let (submit, launch) = (
        |step| unsafe { stream.submit(&memory.command(step)) }.unwrap(),
        |stream: &Stream, graph: &Graph| unsafe { stream.launch_graph(graph) }.unwrap(),
    );
    assert_eq!(
        memory.after(stream, || first.iter().chain(&second).copied().for_each(submit)),
        expected,
        "one by one, seed {seed}"
    );

    let (mut graph, nodes) = build(&rig, &memory, &first);
    let changed_in_flight = || {
        launch(stream, &graph);
        nodes
            .iter()
            .zip(&second)
            .for_each(|(&node, &step)| graph.replace(node, memory.command(step)).unwrap());
        others[0].wait_for(&stream.record().unwrap()).unwrap();
        launch(&others[0], &graph);
        stream.wait_for(&others[0].record().unwrap()).unwrap();
    };
    assert_eq!(memory.after(stream, changed_in_flight), expected, "node by node, seed {seed}");

    let halves =
        [&first, &second].map(|steps| capture(&[stream, &others[0], &others[1]], &memory, steps, noise));
    let both = Graph::capture(&[stream], || {
        halves.iter().for_each(|half| launch(stream, half));
        Ok(())
    });
    assert_eq!(
        memory.after(stream, || launch(stream, &both.unwrap())),
        expected,
        "captured and nested, seed {seed}"
    );
}

fn check_seeds(seeds: std::ops::Range<u64>) {
    for seed in seeds {
        let chip = CHIPS[seed as usize % CHIPS.len()];
        check(small(chip), seed);
        check(small(chip).chaos(seed), seed);
        if seed % 3 == 0 {
            check(small(chip).sanitize(), seed);
        }
    }
}

#[test]
fn a_few_seeds() {
    check_seeds(0..10);
}

#[test]
#[ignore = "takes half a minute"]
fn many_seeds() {
    check_seeds(10..150);
}
