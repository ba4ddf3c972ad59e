//! Commands: a stream's work as values, to be sent any number of times.

use std::fmt;
use std::sync::Arc;

use super::arguments::{Arguments, AsArg};
use super::array_slice::ArraySlice;
use super::checked::{CheckedTransfer, CheckedValue, ValueAction, whole};
use super::checked_array::CheckedArrayCopy;
use super::event::{Event, EventSlot};
use super::module::Kernel;
use super::retained::RetainedSlice;
use super::slice::Slice;
use crate::code::Plain;
use crate::command::{Condition, Dispatch, Launch, OwnedDispatch, Predicate, Window, Word};
use crate::error::{Error, Result};
use crate::timeline::{EventSignal, Fences, Retainer, Uses};

/// One piece of work that has been checked, for [`Stream::submit`](crate::Stream::submit) or a
/// [`Graph`](crate::Graph). It keeps alive the kernel and the buffers that it names. Clones are cheap.
///
/// Each constructor makes the checks of the [`Stream`](crate::Stream) method that it is named after, and
/// submitting the result does what that method does.
///
/// ```
/// # use doorbell::{Command, Launch};
/// # let machine = doorbell_sim::Machine::new("gfx1100")?;
/// # let device = doorbell::Context::builder().driver(machine.driver()).open()?.device(0)?;
/// # let stream = device.stream()?;
/// # let saxpy = device.load(&std::fs::read("examples/kernels/saxpy.hipfb")?)?.kernel("saxpy")?;
/// let (x, y) = (stream.upload(&[1.0f32; 4])?, stream.upload(&[0.0f32; 4])?);
/// let mut command = Command::launch(&saxpy, Launch::new(1, 64), (0.0f32, &x, &y, 4u32))?;
/// for a in [1.0f32, 10.0] {
///     command.set_argument(0, a)?;
///     // SAFETY: the kernel touches the first 4 elements of `x` and `y`.
///     unsafe { stream.submit(&command) }?;
/// }
/// assert_eq!(stream.download(&y)?, [11.0; 4]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Command(pub(super) Kind);

#[derive(Clone, Debug)]
pub(super) enum Kind {
    Launch(Arc<RecordedLaunch>),
    Transfer(Arc<CheckedTransfer<RetainedSlice>>),
    ArrayCopy(Arc<CheckedArrayCopy<RetainedSlice>>),
    /// One after another.
    Values(Arc<Vec<CheckedValue<RetainedSlice>>>),
    Wait(Arc<Event>),
    WaitForLatest(EventSlot),
    Signal(EventSlot),
    HostFunction(SharedFunction),
    Marker(Marker),
}

#[derive(Clone, Debug)]
pub(super) struct RecordedLaunch {
    pub(super) kernel: Kernel,
    pub(super) dispatch: OwnedDispatch,
    /// Each beside the index of the argument that points into it.
    pub(super) buffers: Vec<(usize, Arc<Retainer>)>,
}

/// A node of a graph that does no work.
#[derive(Clone, Debug)]
pub(super) enum Marker {
    Empty,
    Allocation {
        bytes: usize,
        memory: Arc<Retainer>,
    },
    Free,
    /// The end of a copy of another graph's nodes.
    Subgraph {
        graph: u64,
        first: u32,
    },
}

#[derive(Clone)]
pub(super) struct SharedFunction(pub(super) Arc<dyn Fn(Result<()>) -> Result<()> + Send + Sync>);

impl fmt::Debug for SharedFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SharedFunction").finish_non_exhaustive()
    }
}

impl Command {
    /// A launch, which may be cooperative.
    pub fn launch(kernel: &Kernel, launch: Launch, arguments: impl Arguments) -> Result<Self> {
        arguments.with_args(|args| {
            let dispatch = Dispatch::new(&kernel.info, &launch, args)?;
            check_fits_device(&dispatch)?;
            kernel.info.announce_arguments(args, true);
            let buffers =
                args.iter().enumerate().filter_map(|(index, arg)| Some((index, arg.uses()?.retain())));
            let (kernel, dispatch, buffers) = (kernel.clone(), dispatch.into(), buffers.collect());
            Ok(Self(Kind::Launch(Arc::new(RecordedLaunch { kernel, dispatch, buffers }))))
        })
    }

    /// A copy between two ranges of the same length.
    pub fn copy<'a, T: Plain + 'a>(
        destination: impl Into<Slice<'a, T>>,
        source: impl Into<Slice<'a, T>>,
    ) -> Result<Self> {
        let (destination, source) = (destination.into(), source.into());
        Self::copy_window(destination, source, whole(destination.len(), source.len())?)
    }

    /// A copy of a box of elements.
    pub fn copy_window<'a, T: Plain + 'a>(
        destination: impl Into<Slice<'a, T>>,
        source: impl Into<Slice<'a, T>>,
        window: Window,
    ) -> Result<Self> {
        CheckedTransfer::copy(destination.into(), source.into(), window).map(Self::transfer)
    }

    /// A fill of every element.
    pub fn fill<'a, T: Plain + 'a>(destination: impl Into<Slice<'a, T>>, value: T) -> Result<Self> {
        let destination = destination.into();
        Self::fill_window(destination, value, Window::linear(destination.len()))
    }

    /// A fill of a box of elements.
    pub fn fill_window<'a, T: Plain + 'a>(
        destination: impl Into<Slice<'a, T>>,
        value: T,
        window: Window,
    ) -> Result<Self> {
        CheckedTransfer::fill(destination.into(), value, window).map(Self::transfer)
    }

    pub(super) fn transfer(transfer: CheckedTransfer<Slice<'_, u8>>) -> Self {
        Self(Kind::Transfer(Arc::new(transfer.map(|&slice| slice.into()))))
    }

    /// A copy of a box of elements into an array.
    pub fn copy_to_array<'a, T: Plain + 'a>(
        destination: ArraySlice<'a, T>,
        source: impl Into<Slice<'a, T>>,
        window: Window,
    ) -> Result<Self> {
        Ok(Self::array_copy(&CheckedArrayCopy::to_array(destination, source.into(), window)?))
    }

    /// A copy of a box of elements out of an array.
    pub fn copy_from_array<'a, T: Plain + 'a>(
        destination: impl Into<Slice<'a, T>>,
        source: ArraySlice<'a, T>,
        window: Window,
    ) -> Result<Self> {
        Ok(Self::array_copy(&CheckedArrayCopy::from_array(destination.into(), source, window)?))
    }

    /// A copy of a box of elements from one array, or level, to another.
    pub fn copy_between_arrays<T: Plain>(
        destination: ArraySlice<'_, T>,
        source: ArraySlice<'_, T>,
        extent: [usize; 3],
    ) -> Result<Self> {
        Ok(Self::array_copy(&CheckedArrayCopy::between_arrays(destination, source, extent)?))
    }

    pub(super) fn array_copy(copy: &CheckedArrayCopy<Slice<'_, u8>>) -> Self {
        Self(Kind::ArrayCopy(Arc::new(copy.map(|&slice| slice.into()))))
    }

    /// A write of one word.
    pub fn write_value<'a, T: Word + 'a>(word: impl Into<Slice<'a, T>>, value: T) -> Result<Self> {
        CheckedValue::new(word.into(), ValueAction::Write(value.into())).map(Self::value)
    }

    /// A wait until the bits of one word that are in `mask` meet a condition.
    pub fn wait_value_masked<'a, T: Word + 'a>(
        word: impl Into<Slice<'a, T>>,
        mask: T,
        condition: Condition<T>,
    ) -> Result<Self> {
        let predicate = Predicate::new(condition, mask.into());
        CheckedValue::new(word.into(), ValueAction::Wait(predicate)).map(Self::value)
    }

    /// Writes of words and waits on them, in turn, as one command.
    #[doc(alias = "hipStreamBatchMemOp")]
    pub fn value_batch(commands: impl IntoIterator<Item = Self>) -> Result<Self> {
        let mut all = Vec::new();
        for command in commands {
            let Kind::Values(values) = command.0 else {
                return Err(Error::Invalid("a batch has only writes of values and waits on them".into()));
            };
            all.extend_from_slice(&values);
        }
        Ok(Self(Kind::Values(Arc::new(all))))
    }

    pub(super) fn value(CheckedValue { word, action }: CheckedValue<Slice<'_, u8>>) -> Self {
        Self(Kind::Values(Arc::new(vec![CheckedValue { word: word.into(), action }])))
    }

    /// A wait for an event.
    pub fn wait_for(event: &Event) -> Self {
        Self(Kind::Wait(Arc::new(event.clone())))
    }

    /// A wait for whichever event is in `slot` each time that it is submitted, if one is.
    pub fn wait_for_latest(slot: &EventSlot) -> Self {
        Self(Kind::WaitForLatest(slot.clone()))
    }

    /// The [recording](crate::Stream::record) of an event. Each time that it is submitted, `slot` gets a new one.
    pub fn signal(slot: &EventSlot) -> Self {
        Self(Kind::Signal(slot.clone()))
    }

    /// A call of a host function.
    pub fn host_function(function: impl Fn(Result<()>) + Send + Sync + 'static) -> Self {
        Self(Kind::HostFunction(SharedFunction(Arc::new(move |outcome| {
            function(outcome);
            Ok(())
        }))))
    }

    /// A call of a host function that is a step of the work: it is skipped after a failure, and its own error
    /// fails the stream.
    pub fn host_step(function: impl Fn() -> Result<()> + Send + Sync + 'static) -> Self {
        Self(Kind::HostFunction(SharedFunction(Arc::new(move |outcome| outcome.and_then(|()| function())))))
    }

    /// Nothing. In a graph it joins other nodes, or stands in for one that has been switched off.
    pub fn empty() -> Self {
        Self(Kind::Marker(Marker::Empty))
    }

    /// Replaces an argument of a launch. They count from 0.
    pub fn set_argument(&mut self, index: usize, value: impl AsArg) -> Result<()> {
        let (launch, value) = (self.as_launch()?, value.as_arg());
        launch.dispatch.patch(index, value)?;
        launch.kernel.info.announce_arguments(&[value], true);
        launch.buffers.retain(|&(other, _)| other != index);
        launch.buffers.extend(value.uses().map(|uses| (index, uses.retain())));
        Ok(())
    }

    /// Replaces the grid, the workgroup, the dynamic LDS and the other options of a launch.
    pub fn set_launch(&mut self, launch: Launch) -> Result<()> {
        let recorded = self.as_launch()?;
        let mut dispatch = recorded.dispatch.clone();
        dispatch.reshape(launch)?;
        check_fits_device(&dispatch.as_dispatch())?;
        recorded.dispatch = dispatch;
        Ok(())
    }

    /// The kernel of a launch.
    pub fn kernel(&self) -> Option<&Kernel> {
        if let Kind::Launch(launch) = &self.0 { Some(&launch.kernel) } else { None }
    }

    /// The grid and the options of a launch.
    pub fn launch_options(&self) -> Option<Launch> {
        if let Kind::Launch(launch) = &self.0 { Some(launch.dispatch.launch) } else { None }
    }

    /// The explicit arguments of a launch, laid out as its kernel's [metadata](Kernel::metadata) says.
    pub fn argument_block(&self) -> Option<&[u8]> {
        if let Kind::Launch(launch) = &self.0 { Some(launch.dispatch.explicit_arguments()) } else { None }
    }

    fn as_launch(&mut self) -> Result<&mut RecordedLaunch> {
        match &mut self.0 {
            Kind::Launch(launch) => Ok(Arc::make_mut(launch)),
            _ => Err(Error::Invalid("the command is not a launch".into())),
        }
    }

    /// Has what it keeps alive wait for these fences as well.
    pub(super) fn record_uses(&self, fences: &Fences) {
        self.for_each_uses(|uses| uses.record_all(fences));
    }

    /// Adds the ends of the unfinished `write`s to what it names.
    pub(super) fn list_queued_writes(&self, ends: &mut Vec<Arc<EventSignal>>) {
        self.for_each_uses(|uses| {
            if uses.has_queued_write() {
                ends.extend(uses.queued_write().map(|write| write.end.clone()));
            }
        });
    }

    /// Visits the record of uses of its module, and of each of its buffers.
    fn for_each_uses(&self, mut visit: impl FnMut(&Uses)) {
        match &self.0 {
            Kind::Launch(launch) => {
                visit(launch.kernel.module().uses());
                for (_, buffer) in &launch.buffers {
                    visit(&buffer.uses);
                    if let Some(texels) = &buffer.texels {
                        visit(&texels.uses);
                    }
                }
            }
            Kind::Transfer(transfer) => transfer.ends().for_each(|end| visit(&end.retainer.uses)),
            Kind::ArrayCopy(copy) => copy.ends().iter().for_each(|end| visit(&end.retainer.uses)),
            Kind::Values(values) => values.iter().for_each(|value| visit(&value.word.retainer.uses)),
            Kind::Marker(Marker::Allocation { memory, .. }) => visit(&memory.uses),
            _ => {}
        }
    }
}

/// Makes now the checks that a plain launch meets as it is sent.
fn check_fits_device(dispatch: &Dispatch<'_>) -> Result<()> {
    if dispatch.launch.is_cooperative() {
        dispatch.check_residency()?;
    }
    dispatch.scratch_need().map(|need| need.least_bytes(&dispatch.kernel.agent.vm)).transpose()?;
    Ok(())
}
