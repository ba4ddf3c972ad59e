//! Sending a compiled graph to a stream.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};

use hsa_lite::Packet;

use super::program::Step;
use super::structure::Graph;
use crate::api::command::{Command, Kind};
use crate::api::stream::Stream;
use crate::command::{Batch, Operation};
use crate::error::{Error, Result};
use crate::sync::lock;
use crate::timeline::Uses;
use crate::trace::Work;

impl Stream {
    /// Runs a graph after the stream's earlier work, and returns without waiting for it. The stream's later work
    /// follows all of it. If this fails, some of the nodes may have been submitted.
    ///
    /// Earlier launches of the graph need not have ended. On a stream of another device of the context, it
    /// still runs on its own.
    ///
    /// # Safety
    ///
    /// As for [`submit`](Self::submit), for each node.
    #[doc(alias = "hipGraphLaunch", alias = "replay")]
    pub unsafe fn launch_graph(&self, graph: &Graph) -> Result<()> {
        if self.is_captured() {
            return self.capture_node(|parent, after| Ok((parent.add_graph(graph, after)?, ())));
        }
        self.core.check()?;
        self.device().check_same_context(graph.device())?;
        let program = graph.program()?;
        self.follow_exposed_writes()?;
        let writes = Uses::queued_write_count();
        if program.writes_seen.load(Relaxed) != writes && !self.follow_writes_to(&graph.nodes.commands)? {
            program.writes_seen.store(writes, Relaxed);
        }
        self.run_on(graph.device(), |stream| {
            let _turn = graph.turn.as_ref().map(|turn| stream.take_turn(graph, turn)).transpose()?;
            // SAFETY: the caller's promise, and the launch is recorded whether or not all of it was submitted.
            let outcome = unsafe { stream.send_steps(graph, &program.steps) };
            graph.launches.record(&stream.core.timeline, stream.core.timeline.pending());
            outcome
        })
    }

    /// Holds the stream back until the graph's launches on other streams are over, whether or not they succeed.
    fn take_turn<'a>(&self, graph: &Graph, turn: &'a Mutex<()>) -> Result<MutexGuard<'a, ()>> {
        let turn = lock(turn);
        for fence in
            graph.launches.unfinished().into_iter().filter(|fence| fence.timeline.id != self.core.timeline.id)
        {
            fence.flush();
            // SAFETY: a wait touches no memory.
            unsafe { self.core.submit(Operation::WaitForFence(fence), self.timeout) }?;
        }
        Ok(turn)
    }

    /// # Safety
    ///
    /// As for [`launch_graph`](Self::launch_graph). The stream is of the graph's device, and the graph hears of
    /// the launch before it can change.
    unsafe fn send_steps(&self, graph: &Graph, steps: &[Step]) -> Result<()> {
        // SAFETY: the caller's promise, and the graph took only commands of this context.
        let send = |stream: &Self, node: u32| unsafe { stream.send(&graph.nodes.commands[node as usize]) };
        if let Some(track) = self.core.track().filter(|track| track.has_copies) {
            track.note_on_host(Work::graph(), track.now());
        }
        let mut aside: Option<Arc<Self>> = None;
        let outcome = steps.iter().try_for_each(|step| match step {
            // A trace needs a signal for each dispatch.
            Step::Batch { batch, nodes } if self.core.track().is_some() => {
                let commands = nodes.iter().map(|&node| &graph.nodes.commands[node as usize]);
                // SAFETY: the caller's promise.
                commands
                    .zip(&batch.packets)
                    .try_for_each(|(command, packet)| unsafe { self.send_like(command, packet) })
            }
            // SAFETY: the caller's promise.
            Step::Batch { batch, .. } => unsafe { self.send_batch(batch) },
            Step::Run(node) => send(self, *node),
            Step::Fork if !self.core.can_delegate() => Ok(()),
            Step::Fork => match &aside {
                Some(aside) => aside.follow(self),
                None => aside.insert(self.peer_on(self.device())?).follow(self),
            },
            Step::RunAside(node) => send(aside.as_deref().unwrap_or(self), *node),
            Step::Join => aside.as_ref().map_or(Ok(()), |aside| self.follow(aside)),
        });
        // Work that this stream does not wait for must not be left to run.
        outcome.inspect_err(|_| aside.iter().for_each(|aside| aside.abort()))
    }

    /// Sends a node by itself. If it is a launch, it overlaps those that its `packet` would.
    ///
    /// # Safety
    ///
    /// As for [`send_steps`](Self::send_steps).
    unsafe fn send_like(&self, command: &Command, packet: &Packet) -> Result<()> {
        // SAFETY: the caller's promise, and the graph keeps what its launches name.
        unsafe {
            let Kind::Launch(launch) = &command.0 else { return self.send(command) };
            let mut dispatch = launch.dispatch.as_dispatch();
            dispatch.launch.barrier = packet.has_barrier();
            self.send_launch(&launch.kernel, &dispatch, &[])
        }
    }

    /// # Safety
    ///
    /// As for [`StreamCore::submit`](crate::stream::StreamCore::submit).
    unsafe fn send_batch(&self, batch: &Arc<Batch>) -> Result<()> {
        // SAFETY: the caller's promise.
        let submit =
            || unsafe { self.core.submit(Operation::Batch { batch: batch.clone(), sent: 0 }, self.timeout) };
        match submit() {
            // Scratch comes before any packet, so none has been sent.
            Err(Error::OutOfMemory(_)) => self.device().with_room(submit).map(drop),
            outcome => outcome.map(drop),
        }
    }
}
