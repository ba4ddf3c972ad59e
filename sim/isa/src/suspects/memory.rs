//! Suspects that are stored: in LDS and private memory they wait to be loaded again, and in global memory they matter.

use rustc_hash::FxHashMap;

use super::{Suspects, Tag};
use crate::inst::{Code, Part};
use crate::wave::lanes_of;
use crate::{Observer, Use};

/// Where one lane's bytes are, in memory that only its workgroup can see.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Place {
    Lds(u32),
    /// At `offset` in private memory whose dwords are `stride` bytes apart, from `origin` on.
    Private {
        origin: u64,
        stride: u32,
        offset: i32,
    },
}

/// The doubtful bytes in a workgroup's LDS and private memory, by the dword's address. No GPU address is
/// low enough to be taken for one in LDS.
#[derive(Debug, Default)]
pub(crate) struct StoredSuspects(FxHashMap<u64, Stored>);

#[derive(Debug)]
struct Stored {
    /// A bit for each.
    bytes: u8,
    is_copy: bool,
    tag: Tag,
}

impl Place {
    /// Each dword that `size` bytes from here touch, and where in it the first of the bytes would be.
    fn dwords(self, size: u32) -> impl Iterator<Item = (u64, i32)> {
        let (first, stride, start) = match self {
            Self::Lds(offset) => (u64::from(offset & !3), 4, offset % 4),
            Self::Private { origin, stride, offset } => (
                origin.wrapping_add_signed(i64::from(offset >> 2) * i64::from(stride)),
                stride,
                offset as u32 % 4,
            ),
        };
        let dwords = 0..(start + size).div_ceil(4);
        dwords.map(move |dword| {
            (first.wrapping_add(u64::from(dword * stride)), start as i32 - 4 * dword as i32)
        })
    }
}

fn shifted(bytes: u64, by: i32) -> u64 {
    if by < 0 { bytes >> -by } else { bytes << by }
}

fn all_of(size: u32) -> u64 {
    u64::MAX >> (64 - size)
}

impl StoredSuspects {
    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A lane stores `size` bytes: those of the registers from `data` on, or some that are not in doubt.
    pub(crate) fn store(
        &mut self,
        place: Place,
        size: u32,
        lane: u32,
        data: Option<(Code, Part)>,
        from: &Suspects,
    ) {
        for (key, start) in place.dwords(size) {
            if let Some(old) = self.0.get_mut(&key) {
                old.bytes &= !(shifted(all_of(size), start) as u8);
                if old.bytes == 0 {
                    self.0.remove(&key);
                }
            }
        }
        let Some((first, part)) = data else { return };
        for dword in 0..size.div_ceil(4) {
            let Some(suspect) = from.get(first + dword as Code).filter(|it| it.lanes >> lane & 1 != 0) else {
                continue;
            };
            let bits = (suspect.bits >> part.shift).to_le_bytes();
            let bytes = (0..4).filter(|&byte| bits[byte] != 0).fold(0, |bytes, byte| bytes | 1 << byte);
            for (key, start) in place.dwords(size) {
                let bytes = shifted(bytes << (4 * dword) & all_of(size), start) as u8 & 0xf;
                if bytes != 0 {
                    let new = || Stored { bytes, is_copy: suspect.is_copy, tag: suspect.tag.clone() };
                    self.0.entry(key).or_insert_with(new).bytes |= bytes;
                }
            }
        }
    }

    /// A lane loads `size` bytes into the registers from `result` on.
    pub(crate) fn load(&self, place: Place, size: u32, lane: u32, result: (Code, Part), into: &mut Suspects) {
        for (key, start) in place.dwords(size) {
            if let Some(Stored { bytes, is_copy, tag }) = self.0.get(&key) {
                into.add_loaded(result, lane, shifted((*bytes).into(), -start) & all_of(size), *is_copy, tag);
            }
        }
    }
}

impl Suspects {
    /// Lanes store `size` bytes of the registers from `first` on in global memory.
    pub(crate) fn publish(
        &mut self,
        observer: &mut dyn Observer,
        (first, part): (Code, Part),
        size: u32,
        lanes: u64,
        addresses: &[u64; 64],
    ) {
        let bits = if size < 4 { ((1 << (8 * size)) - 1) << part.shift } else { u32::MAX };
        for dword in 0..size.div_ceil(4) {
            let Some(suspect) = self.take(first + dword as Code, lanes, bits) else { continue };
            let doubtful = suspect.bits >> part.shift;
            let (start, end) = (doubtful.trailing_zeros() / 8, 4 - doubtful.leading_zeros() / 8);
            for lane in lanes_of(suspect.lanes) {
                let at = |byte: u32| addresses[lane].saturating_add((4 * dword + byte).into());
                let stored = Use::Stored { bytes: at(start)..at(end), is_copy: suspect.is_copy };
                observer.used(&suspect.tag, lane as u32, stored);
            }
        }
    }
}
