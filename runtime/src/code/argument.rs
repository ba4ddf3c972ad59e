//! An explicit argument, as the caller gives it.

use std::fmt;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::agent::{DeviceSet, GpuAddress};
use crate::timeline::Uses;

/// A type that is only bytes: no padding, no pointers, and every bit pattern valid.
///
/// Declare a structure of your own with [`plain!`](crate::plain). Or derive zerocopy's traits, which needs no
/// dependency on that crate:
///
/// ```
/// use doorbell::zerocopy::{FromBytes, Immutable, IntoBytes};
///
/// #[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
/// #[repr(transparent)]
/// struct Pair<T>([T; 2]);
///
/// let argument = doorbell::Arg::value(&Pair([1.0f32, 2.0]));
/// ```
#[doc(alias = "Pod")]
#[diagnostic::on_unimplemented(note = "declare a structure of your own with `doorbell::plain!`")]
pub trait Plain: Copy + FromBytes + IntoBytes + Immutable {}

impl<T: Copy + FromBytes + IntoBytes + Immutable> Plain for T {}

/// One argument of a kernel, for when their types are known only at run time.
///
/// ```
/// # use doorbell::{Arg, AsArg, Launch};
/// # let machine = doorbell_sim::Machine::new("gfx1100")?;
/// # let device = doorbell::Context::builder().driver(machine.driver()).open()?.device(0)?;
/// # let stream = device.stream()?;
/// # let saxpy = device.load(&std::fs::read("examples/kernels/saxpy.hipfb")?)?.kernel("saxpy")?;
/// let (x, y) = (stream.upload(&[1.0f32; 4])?, stream.upload(&[0.0f32; 4])?);
/// let arguments = vec![Arg::value(&3.0f32), x.as_arg(), y.as_arg(), Arg::bytes(&[4, 0, 0, 0])];
/// // SAFETY: the kernel touches the first 4 elements of `x` and `y`.
/// unsafe { stream.launch(&saxpy, Launch::new(1, 64), &arguments) }?;
/// assert_eq!(stream.download(&y)?, [3.0; 4]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[doc(alias = "kernarg")]
#[derive(Clone, Copy, Debug)]
pub struct Arg<'a>(pub(crate) ArgValue<'a>);

#[derive(Clone, Copy, Debug)]
pub(crate) enum ArgValue<'a> {
    Value(&'a [u8]),
    Pointer {
        address: GpuAddress,
        /// How many bytes it is meant to reach, or `usize::MAX` if that is not known.
        len: usize,
        pointee: Pointee,
        mapped_devices: DeviceSet,
        /// Those of the buffer that it points into, if that is known.
        uses: Option<&'a Uses>,
    },
    Lds {
        bytes: u32,
    },
}

/// What a pointer leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pointee {
    Unknown,
    Buffer,
    Image,
    Sampler,
}

impl Pointee {
    pub(crate) fn may_be(self, wanted: Self) -> bool {
        self == wanted || self == Self::Unknown
    }
}

impl fmt::Display for Pointee {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unknown | Self::Buffer => "a pointer",
            Self::Image => "a texture or a surface",
            Self::Sampler => "a sampler",
        })
    }
}

impl<'a> Arg<'a> {
    /// A null pointer.
    pub const NULL: Self = Self::pointer(0);

    /// A scalar, a vector or a structure, by value.
    #[inline]
    pub fn value<T: Plain>(value: &'a T) -> Self {
        Self::bytes(value.as_bytes())
    }

    /// A value, as its bytes.
    #[inline]
    pub const fn bytes(bytes: &'a [u8]) -> Self {
        Self(ArgValue::Value(bytes))
    }

    /// A pointer to any GPU address.
    #[inline]
    pub const fn pointer(address: u64) -> Self {
        Self(ArgValue::Pointer {
            address: GpuAddress(address),
            len: usize::MAX,
            pointee: Pointee::Unknown,
            mapped_devices: DeviceSet::ALL,
            uses: None,
        })
    }

    /// An OpenCL `__local` pointer to this many bytes of LDS.
    #[inline]
    pub const fn lds(bytes: u32) -> Self {
        Self(ArgValue::Lds { bytes })
    }

    #[inline]
    pub(crate) fn uses(&self) -> Option<&'a Uses> {
        if let ArgValue::Pointer { uses, .. } = self.0 { uses } else { None }
    }
}

impl fmt::Display for ArgValue<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value(bytes) => write!(f, "a value of {} bytes", bytes.len()),
            Self::Pointer { pointee, .. } => pointee.fmt(f),
            Self::Lds { .. } => f.write_str("a pointer to LDS"),
        }
    }
}
