//! How far each stream has come, and which of its work uses what.
//!
//! Dispatches usually carry no completion signal, which would cost the GPU an atomic and the host an interrupt
//! for each. Instead a *fence* follows whenever someone needs to know: a barrier packet that counts down the
//! stream's signal, or any packet that sets an event's. Their count orders all waiting and all reclaiming of memory.

mod count;
mod event;
mod fence;
mod queued_write;
mod uses;

pub(crate) use event::EventSignal;
pub(crate) use fence::{Failure, Fence, FenceSource, FenceValue, Resource, Timeline, TimelineId};
pub(crate) use queued_write::{ExposedWrites, QueuedWrite};
pub(crate) use uses::{Fences, Retainer, Uses};
