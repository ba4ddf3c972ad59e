//! Values on runs of a line's bytes.

use std::ops::Range;

/// In order, and never overlapping. A wave's access is usually one run.
#[derive(Debug)]
pub(super) struct Runs<T>(Vec<(Range<u16>, T)>);

impl<T> Default for Runs<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Clone + PartialEq> Runs<T> {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub(super) fn capacity(&self) -> usize {
        self.0.capacity()
    }

    #[inline]
    fn find(&self, bytes: &Range<u16>) -> Range<usize> {
        let first = self.0.partition_point(|(run, _)| run.end <= bytes.start);
        first..first + self.0[first..].iter().take_while(|(run, _)| run.start < bytes.end).count()
    }

    /// Each value on any of these bytes, and on which.
    #[inline]
    pub(super) fn on(&self, bytes: &Range<u16>) -> impl Iterator<Item = (Range<u16>, &T)> {
        let Range { start, end } = *bytes;
        self.0[self.find(bytes)]
            .iter()
            .map(move |(run, value)| (run.start.max(start)..run.end.min(end), value))
    }

    /// Takes the values off these bytes, and returns the index for a new one.
    #[inline]
    pub(super) fn clear(&mut self, bytes: &Range<u16>) -> usize {
        let Range { start: mut first, end: mut last } = self.find(bytes);
        if first < last && self.0[first].0.start < bytes.start {
            let end = std::mem::replace(&mut self.0[first].0.end, bytes.start);
            first += 1;
            if end > bytes.end {
                self.0.insert(first, (bytes.end..end, self.0[first - 1].1.clone()));
            }
        }
        if first < last && self.0[last - 1].0.end > bytes.end {
            self.0[last - 1].0.start = bytes.end;
            last -= 1;
        }
        if first < last {
            self.0.drain(first..last);
        }
        first
    }

    #[inline]
    pub(super) fn set(&mut self, bytes: &Range<u16>, value: &T) {
        let found = self.find(bytes);
        if let [(run, old)] = &mut self.0[found]
            && run == bytes
        {
            return old.clone_from(value);
        }
        let index = self.clear(bytes);
        match index.checked_sub(1).map(|before| &mut self.0[before]) {
            Some((run, before)) if run.end == bytes.start && before == value => run.end = bytes.end,
            _ => {
                // Large copies leave one value on each of many lines.
                self.0.reserve_exact(self.0.is_empty().into());
                self.0.insert(index, (bytes.clone(), value.clone()));
            }
        }
    }
}
