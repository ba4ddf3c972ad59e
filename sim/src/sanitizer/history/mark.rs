//! One access to global memory, as it is remembered.

use std::sync::Arc;

use doorbell_isa::Access;

use crate::sanitizer::work::Actor;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::sanitizer) enum Touch {
    Read,
    /// A plain load of one word, which may be a look at a flag.
    Peek,
    /// A plain store of one word, after a fence that follows other stores. That is how a flag is raised without atomics.
    Flag,
    /// A plain store. Before gfx942 and gfx12, an atomic store is the same instruction.
    Write,
    /// A plain store of what another workgroup had already stored there.
    Repeat,
    /// A write whose bytes are not known: by a copy engine, the host or an image instruction.
    Overwrite,
    /// An atomic or volatile store.
    Store,
    /// An atomic that computes.
    Update,
    /// An exchange, a compare-and-swap, a minimum or a maximum, which plain loads and stores are used beside.
    Swap,
}

impl Touch {
    pub(in crate::sanitizer) fn access(self) -> Access {
        match self {
            Self::Read | Self::Peek => Access::Read,
            Self::Write | Self::Flag | Self::Repeat | Self::Overwrite | Self::Store => Access::Write,
            Self::Update | Self::Swap => Access::Atomic,
        }
    }

    /// Whether the two race if nothing orders them.
    #[inline]
    pub(super) fn conflicts_with(self, later: Self) -> bool {
        use Touch::{Flag, Peek, Read, Store, Swap, Update};
        let both_read = matches!((self, later), (Read | Peek, Read | Peek));
        let are_atomic =
            matches!((self, later), (Store | Update | Flag, Store | Update) | (Store | Update, Flag));
        let use_a_flag = matches!((self, later), (Swap, _) | (_, Swap) | (Peek, Flag) | (Flag, Peek));
        !(both_read || are_atomic || use_a_flag)
    }
}

#[derive(Clone, Debug)]
pub(in crate::sanitizer) struct Mark {
    pub(in crate::sanitizer) actor: Arc<Actor>,
    /// By its dispatch's time, and by its wave's own.
    pub(in crate::sanitizer) time: u32,
    pub(in crate::sanitizer) wave_time: u32,
    /// The low half of the instruction's address.
    pub(in crate::sanitizer) pc: u32,
    pub(in crate::sanitizer) wave: u8,
    pub(in crate::sanitizer) touch: Touch,
}

impl Mark {
    /// For work that has no waves.
    pub(in crate::sanitizer) fn whole(actor: Arc<Actor>, touch: Touch) -> Self {
        Self { actor, time: 0, wave_time: 0, pc: 0, wave: 0, touch }
    }

    #[inline]
    pub(in crate::sanitizer) fn is_of_same_work(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.actor.work, &other.actor.work)
    }
}

impl PartialEq for Mark {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        let key = |mark: &Self| {
            (Arc::as_ptr(&mark.actor), mark.time, mark.wave_time, mark.pc, mark.wave, mark.touch)
        };
        key(self) == key(other)
    }
}
