//! Getting the service thread's attention.

use std::sync::{Condvar, Mutex, PoisonError};

use hsa_lite::SignalPool;

use crate::sync::lock;

/// With nothing to watch, the thread sleeps on a condition variable, and so is never woken for nothing.
/// Otherwise it sleeps in the driver, on the interrupts of every signal.
#[derive(Debug)]
pub(super) struct Wakeup {
    pub(super) signals: SignalPool,
    state: Mutex<State>,
    parked: Condvar,
}

#[derive(Debug, Default)]
struct State {
    has_news: bool,
    is_in_driver: bool,
    is_closed: bool,
}

impl Wakeup {
    pub(super) fn new(signals: SignalPool) -> Self {
        Self { signals, state: Mutex::default(), parked: Condvar::new() }
    }

    /// Tells the thread that there is something new to watch, or to do.
    pub(super) fn notify(&self) {
        let mut state = lock(&self.state);
        if std::mem::replace(&mut state.has_news, true) {
            return;
        }
        if state.is_in_driver {
            drop(state);
            _ = self.signals.wake_all();
        } else {
            self.parked.notify_one();
        }
    }

    /// Tells the thread to end, and says whether it will hear.
    pub(super) fn close(&self) -> bool {
        let mut state = lock(&self.state);
        (state.is_closed, state.has_news) = (true, true);
        self.parked.notify_one();
        !state.is_in_driver || self.signals.wake_all().or_else(|_| self.signals.wake_all()).is_ok()
    }

    /// Parks the thread until there is news, and says whether it is to go on.
    pub(super) fn await_news(&self) -> bool {
        let mut state = lock(&self.state);
        state.is_in_driver = false;
        state =
            self.parked.wait_while(state, |state| !state.has_news).unwrap_or_else(PoisonError::into_inner);
        (state.has_news, state.is_in_driver) = (false, !state.is_closed);
        !state.is_closed
    }

    pub(super) fn has_news(&self) -> bool {
        lock(&self.state).has_news
    }
}
