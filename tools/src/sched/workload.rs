//! A tenant's job of kernels and copies, ready to launch on its own stream.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use doorbell::{Command, Device, Graph, Module, Span, SpanKind, Stream, Trace};

use super::mistake::Mistake;
use super::tenant::{Action, KernelCall, Tenant};
use super::values::Direction;
use crate::run::{Bound, check_output_sizes, explain, find_kernel};

pub(super) struct Workload {
    pub(super) stream: Stream,
    job: Graph,
    /// From its rehearsal: its track, how many spans a job makes, and how long that took.
    track: usize,
    spans_per_job: usize,
    pub(super) time_alone: Duration,
}

impl Workload {
    /// Files are named relative to `folder`.
    pub(super) fn load(
        tenant: &Tenant,
        track: &str,
        folder: &Path,
        device: &Device,
        trace: &Trace,
    ) -> Result<Self> {
        let stream = device.stream_builder().trace(trace, track).build()?;
        let (mut job, mut nodes, mut modules) = (device.graph(), Vec::new(), HashMap::new());
        for step in tenant.steps()? {
            let command = match &step.action {
                Action::Launch(call) => {
                    let module = match modules.entry(call.file.get_ref()) {
                        Entry::Occupied(loaded) => loaded.into_mut(),
                        Entry::Vacant(place) => place.insert(load_module(call, folder, device)?),
                    };
                    launch(call, module, folder, &stream)?
                }
                Action::Copy(direction, bytes) => copy(*direction.get_ref(), *bytes, device)
                    .map_err(|error| Mistake::about(direction, error))?,
            };
            let after = Vec::from_iter(step.after.iter().map(|&earlier| nodes[earlier]));
            nodes.push(job.add(command, &after)?);
        }
        stream.synchronize()?;
        Ok(Self { stream, job, track: 0, spans_per_job: 0, time_alone: Duration::ZERO })
    }

    pub(super) fn launch(&self) -> doorbell::Result<()> {
        // SAFETY: the user vouches for the kernels, as for any program that they run. The host never looks at a buffer.
        unsafe { self.stream.launch_graph(&self.job) }
    }

    /// Runs a job before the clock starts, which pays for first use. No other stream of `trace` is busy.
    pub(super) fn rehearse(&mut self, trace: &Trace, patience: Duration) -> doorbell::Result<()> {
        trace.take_spans()?;
        let context = self.stream.device().context();
        let start = context.now();
        self.launch()?;
        self.stream.synchronize_timeout(patience).inspect_err(|_| self.stream.abort())?;
        self.time_alone = context.now() - start;
        let spans = take_work(trace)?;
        (self.track, self.spans_per_job) = (spans.first().map_or(0, |span| span.track), spans.len());
        Ok(())
    }

    /// When each of its jobs was on the GPU. They run in order.
    pub(super) fn times_on_gpu(&self, spans: &[Span]) -> Vec<Range<Duration>> {
        let own = &spans[spans.partition_point(|span| span.track < self.track)..];
        let own = &own[..own.partition_point(|span| span.track == self.track)];
        let whole = |job: &[Span]| {
            Some(job.iter().map(|span| span.started).min()?..job.iter().map(|span| span.ended).max()?)
        };
        own.chunks(self.spans_per_job.max(1)).map_while(whole).collect()
    }
}

/// A trace's spans so far. Each job is a graph, so the moment of its launch adds nothing and is left out.
pub(super) fn take_work(trace: &Trace) -> doorbell::Result<Vec<Span>> {
    let mut spans = trace.take_spans()?;
    spans.retain(|span| span.kind != SpanKind::Graph);
    Ok(spans)
}

fn load_module(call: &KernelCall<'_>, folder: &Path, device: &Device) -> Result<Module, Mistake> {
    let code = call.code(folder)?;
    // SAFETY: the user asked for this file's code to be run, and its constructors are part of that.
    unsafe { device.load_with_constructors(&code) }.map_err(|error| Mistake::about(call.file, error))
}

/// The command keeps its buffers.
fn launch(
    call: &KernelCall<'_>,
    module: &Module,
    folder: &Path,
    stream: &Stream,
) -> Result<Command, Mistake> {
    let arguments = call.arguments(folder)?;
    check_output_sizes(&arguments).map_err(|error| Mistake::about(&call.args[0], error))?;
    let kernel = find_kernel(module, call.kernel.get_ref().trim())
        .map_err(|error| Mistake::about(call.kernel, error))?;
    let bind = |(argument, text)| Bound::new(argument, stream).map_err(|error| Mistake::about(text, error));
    let bound: Vec<_> = arguments.iter().zip(call.args).map(bind).collect::<Result<_, _>>()?;
    Command::launch(&kernel, call.launch, &Vec::from_iter(bound.iter().map(Bound::as_arg)))
        .map_err(|error| Mistake::about(call.kernel, explain(error, &kernel)))
}

fn copy(direction: Direction, bytes: usize, device: &Device) -> doorbell::Result<Command> {
    let on_device = device.alloc::<u8>(bytes)?;
    match direction {
        Direction::ToDevice => Command::copy(&on_device, &device.alloc_host::<u8>(bytes)?),
        Direction::ToHost => Command::copy(&mut device.alloc_host::<u8>(bytes)?, &on_device),
        Direction::WithinDevice => Command::copy(&device.alloc::<u8>(bytes)?, &on_device),
    }
}
