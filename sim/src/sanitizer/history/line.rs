//! What has happened to each byte of one KiB of global memory.

use std::ops::Range;

use super::mark::{Mark, Touch};
use super::runs::Runs;
use crate::sanitizer::offence::Spill;

pub(in crate::sanitizer) const LINE_BYTES: usize = 1024;

type Marks = Runs<Mark>;

#[derive(Debug, Default)]
pub(in crate::sanitizer) struct Line {
    /// The last write of each byte.
    writes: Marks,
    /// Where that is an atomic, the last plain write. It races with every atomic since that does not follow it.
    under_atomics: Marks,
    /// Two reads of each byte. If they are by different waves, no writer can be both.
    reads: [Marks; 2],
    /// What kernels last stored. Memory itself may lag behind, in a cache or in another thread.
    stored: Option<Box<[u8; LINE_BYTES]>>,
    /// A bit for each byte that nothing is known to have written.
    unwritten: Option<Box<[u64; LINE_BYTES / 64]>>,
    /// The garbage that kernels have stored.
    spills: Option<Box<Runs<Spill>>>,
}

/// An earlier access that races with the one at hand, and on which bytes.
pub(in crate::sanitizer) type Rivals = Vec<(Range<u16>, Mark)>;

impl Line {
    /// Records a read, and adds the write that it races with.
    #[inline]
    pub(in crate::sanitizer) fn read(
        &mut self,
        bytes: Range<u16>,
        mark: &Mark,
        is_earlier: impl Fn(&Mark) -> bool,
        rivals: &mut Rivals,
    ) {
        for (shared, old) in self.writes.on(&bytes) {
            let is_agreed = old.touch == Touch::Repeat && old.is_of_same_work(mark);
            if old.touch.conflicts_with(mark.touch) && !is_earlier(old) && !is_agreed {
                rivals.push((shared, old.clone()));
            }
        }
        let is_first_needed = self.reads[0].on(&bytes).any(|(_, old)| !is_earlier(old));
        self.reads[usize::from(is_first_needed)].set(&bytes, mark);
    }

    /// Records a write, of `data` if that is known, and adds the accesses that it races with.
    ///
    /// Workgroups often all store one value, such as a flag's, so a store that changes nothing is let pass.
    #[inline]
    pub(in crate::sanitizer) fn write(
        &mut self,
        bytes: Range<u16>,
        mark: &Mark,
        data: Option<&[u8]>,
        is_earlier: impl Fn(&Mark) -> bool,
        rivals: &mut Rivals,
    ) {
        let mut repeats = false;
        let races = |old: &Mark| old.touch.conflicts_with(mark.touch) && !is_earlier(old);
        for (shared, old) in self.writes.on(&bytes).filter(|(_, old)| races(old)) {
            let is_comparable = old.is_of_same_work(mark)
                && matches!(old.touch, Touch::Write | Touch::Flag | Touch::Repeat | Touch::Store);
            let new = data.map(|data| &data[usize::from(shared.start - bytes.start)..][..shared.len()]);
            let stored = self.stored.as_ref().map(|stored| &stored[shared.start.into()..shared.end.into()]);
            if is_comparable && new.is_some() && new == stored {
                repeats = true;
            } else {
                rivals.push((shared, old.clone()));
            }
        }
        if matches!(mark.touch, Touch::Update | Touch::Swap) {
            let racing = self.under_atomics.on(&bytes).filter(|(_, old)| races(old));
            rivals.extend(racing.map(|(shared, old)| (shared, old.clone())));
            for (shared, old) in
                self.writes.on(&bytes).filter(|(_, old)| old.touch.conflicts_with(Touch::Update))
            {
                self.under_atomics.set(&shared, old);
            }
        } else {
            self.under_atomics.clear(&bytes);
        }
        for reads in &self.reads {
            let racing =
                reads.on(&bytes).filter(|(_, old)| races(old) && !(repeats && old.is_of_same_work(mark)));
            rivals.extend(racing.map(|(shared, old)| (shared, old.clone())));
        }
        match repeats {
            true => self.writes.set(&bytes, &Mark { touch: Touch::Repeat, ..mark.clone() }),
            false => self.writes.set(&bytes, mark),
        }
        if let Some(data) = data {
            let stored = self.stored.get_or_insert_with(|| Box::new([0; LINE_BYTES]));
            stored[bytes.start.into()..bytes.end.into()].copy_from_slice(data);
        }
        self.clear_spills(&bytes);
        self.set_written(bytes);
    }

    pub(in crate::sanitizer) fn last_writes(&self, bytes: &Range<u16>) -> impl Iterator<Item = &Mark> {
        self.writes.on(bytes).map(|(_, mark)| mark)
    }

    #[inline]
    pub(in crate::sanitizer) fn has_unwritten(&self, bytes: Range<u16>) -> bool {
        self.unwritten.as_ref().is_some_and(|bits| words(bytes).any(|(word, mask)| bits[word] & mask != 0))
    }

    pub(in crate::sanitizer) fn set_unwritten(&mut self, bytes: Range<u16>) {
        let bits = self.unwritten.get_or_insert_default();
        words(bytes).for_each(|(word, mask)| bits[word] |= mask);
    }

    #[inline]
    pub(in crate::sanitizer) fn set_written(&mut self, bytes: Range<u16>) {
        self.unwritten.take_if(|bits| {
            words(bytes).for_each(|(word, mask)| bits[word] &= !mask);
            bits.iter().all(|&word| word == 0)
        });
    }

    #[inline]
    pub(in crate::sanitizer) fn has_spills(&self) -> bool {
        self.spills.is_some()
    }

    pub(in crate::sanitizer) fn spills(
        &self,
        bytes: &Range<u16>,
    ) -> impl Iterator<Item = (Range<u16>, &Spill)> {
        self.spills.iter().flat_map(|spills| spills.on(bytes))
    }

    pub(in crate::sanitizer) fn set_spill(&mut self, bytes: &Range<u16>, spill: &Spill) {
        self.spills.get_or_insert_default().set(bytes, spill);
    }

    #[inline]
    fn clear_spills(&mut self, bytes: &Range<u16>) {
        self.spills.take_if(|spills| {
            spills.clear(bytes);
            spills.is_empty()
        });
    }

    /// Makes these bytes as if nothing were known of them.
    pub(super) fn forget(&mut self, bytes: Range<u16>) {
        for marks in self.reads.iter_mut().chain([&mut self.writes, &mut self.under_atomics]) {
            marks.clear(&bytes);
        }
        self.clear_spills(&bytes);
        self.set_written(bytes);
    }

    pub(super) fn forget_accesses(&mut self) {
        *self = Self { unwritten: self.unwritten.take(), spills: self.spills.take(), ..Self::default() };
    }

    pub(super) fn is_blank(&self) -> bool {
        self.unwritten.is_none()
            && !self.has_spills()
            && self.reads.iter().chain([&self.writes]).all(Marks::is_empty)
    }

    /// About how many bytes its accesses take to remember.
    #[inline]
    pub(super) fn weight(&self) -> usize {
        let [first, second] = &self.reads;
        let marks =
            self.writes.capacity() + self.under_atomics.capacity() + first.capacity() + second.capacity();
        let stored = if self.stored.is_some() { LINE_BYTES } else { 0 };
        if marks == 0 { 0 } else { size_of::<Self>() + marks * size_of::<(Range<u16>, Mark)>() + stored }
    }
}

/// The words of a bitmap that have these bits, and which bits of each.
#[inline]
fn words(Range { start, end }: Range<u16>) -> impl Iterator<Item = (usize, u64)> {
    (start / 64..end.div_ceil(64)).map(move |word| {
        let (from, to) = (start.saturating_sub(64 * word), (end - 64 * word).min(64));
        (word.into(), u64::MAX << from & u64::MAX >> (64 - to))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::sanitizer::work::{Actor, Doer, Work};

    fn mark(wave: u8, touch: Touch) -> Mark {
        let work = Work::new(Doer::CopyEngine { gpu: 0 }, 1, Default::default());
        Mark { wave, ..Mark::whole(Actor::new(work, [0; 3]), touch) }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn marks_and_unwritten_bytes_agree_with_arrays(
            edits in prop::collection::vec((0..150u16, 1..70u16, prop::option::of(0..3u8)), 1..24),
        ) {
            let (mut line, mut waves) = (Line::default(), [None; 220]);
            let marks = [0, 1, 2].map(|wave| mark(wave, Touch::Overwrite));
            line.set_unwritten(0..220);
            for (start, len, wave) in edits {
                let bytes = start..start + len;
                match wave {
                    Some(wave) => line.write(bytes, &marks[usize::from(wave)], None, |_| true, &mut Vec::new()),
                    None => {
                        line.forget(bytes.clone());
                        line.set_unwritten(bytes);
                    }
                }
                waves[start.into()..(start + len).into()].fill(wave);
                for (byte, expected) in (0..).zip(waves) {
                    let found = Vec::from_iter(line.last_writes(&(byte..byte + 1)).map(|mark| mark.wave));
                    prop_assert_eq!(found, Vec::from_iter(expected));
                    prop_assert_eq!(line.has_unwritten(byte..byte + 1), expected.is_none());
                }
            }
        }

        /// The model compares each access with every earlier one. Nothing orders two waves.
        #[test]
        fn races_are_never_invented_and_the_first_is_found_between_two_waves(
            steps in prop::collection::vec((0..2u8, prop::bool::weighted(0.2), 0..40u16, 1..9u16), 1..20),
        ) {
            let (mut line, mut earlier, mut has_raced) = (Line::default(), Vec::<(u8, bool, Range<u16>)>::new(), false);
            for (wave, writes, start, len) in steps {
                let (bytes, mut rivals) = (start..start + len, Vec::new());
                let is_own = |old: &Mark| old.wave == wave;
                match writes {
                    true => line.write(bytes.clone(), &mark(wave, Touch::Overwrite), None, is_own, &mut rivals),
                    false => line.read(bytes.clone(), &mark(wave, Touch::Read), is_own, &mut rivals),
                }
                let races = earlier.iter().any(|(other, wrote, old)| {
                    *other != wave && (writes || *wrote) && old.start < bytes.end && bytes.start < old.end
                });
                prop_assert!(rivals.is_empty() != races || races && has_raced);
                earlier.push((wave, writes, bytes));
                has_raced |= races;
            }
        }
    }
}
