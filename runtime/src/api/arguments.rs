//! The Rust values that a kernel can take.

use super::buffer::Buffer;
use super::host::HostBuffer;
use super::slice::Slice;
use crate::code::{Arg, ArgValue, Plain, Pointee};

/// What a kernel can take: a number, an array, a buffer, a slice of one, or an [`Arg`].
///
/// A structure of your own gets this from [`plain!`](crate::plain), or can be passed as [`Arg::value`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a kernel's argument",
    note = "pass a number, an array, a `&Buffer` or a `Slice`, or declare a structure with `doorbell::plain!`"
)]
pub trait AsArg {
    /// Borrows the value as an argument.
    fn as_arg(&self) -> Arg<'_>;
}

macro_rules! by_value {
    ($($number:ty)*) => {$(
        impl AsArg for $number {
            #[inline]
            fn as_arg(&self) -> Arg<'_> {
                Arg::value(self)
            }
        }
    )*};
}
by_value!(i8 u8 i16 u16 i32 u32 i64 u64 isize usize half::f16 half::bf16 f32 f64);

/// Declares structures that buffers can hold and kernels can take by value.
///
/// Each gets C's layout, and implements `Clone`, `Copy`, [`Plain`] and [`AsArg`]. Its fields must be `Plain`, with
/// no padding between or after them: where C would pad, add a field.
///
/// ```
/// # let machine = doorbell_sim::Machine::new("gfx1100")?;
/// # let stream = doorbell::Context::builder().driver(machine.driver()).open()?.device(0)?.stream()?;
/// doorbell::plain! {
///     #[derive(Debug, PartialEq)]
///     struct Particle {
///         position: [f32; 3],
///         mass: f32,
///     }
/// }
///
/// let particle = Particle { position: [1.0, 2.0, 3.0], mass: 0.5 };
/// let particles = stream.upload(&[particle; 2])?;
/// assert_eq!(stream.download(&particles)?[1], particle);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[doc(alias = "Pod", alias = "DeviceRepr", alias = "DeviceCopy")]
#[macro_export]
macro_rules! plain {
    ($($(#[$attribute:meta])* $visibility:vis struct $name:ident { $($fields:tt)* })*) => {$(
        #[derive(Clone, Copy)]
        #[derive($crate::zerocopy::FromBytes, $crate::zerocopy::IntoBytes, $crate::zerocopy::Immutable)]
        #[repr(C)]
        $(#[$attribute])*
        $visibility struct $name { $($fields)* }

        impl $crate::AsArg for $name {
            #[inline]
            fn as_arg(&self) -> $crate::Arg<'_> {
                $crate::Arg::value(self)
            }
        }
    )*};
}

impl AsArg for bool {
    #[inline]
    fn as_arg(&self) -> Arg<'_> {
        Arg::bytes(zerocopy::IntoBytes::as_bytes(self))
    }
}

impl<T: Plain, const N: usize> AsArg for [T; N] {
    #[inline]
    fn as_arg(&self) -> Arg<'_> {
        Arg::value(self)
    }
}

impl<T: Plain> AsArg for Slice<'_, T> {
    #[inline]
    fn as_arg(&self) -> Arg<'_> {
        (*self).into()
    }
}

impl<'a, T: Plain> From<Slice<'a, T>> for Arg<'a> {
    #[inline]
    fn from(slice: Slice<'a, T>) -> Self {
        Self(ArgValue::Pointer {
            address: slice.gpu_address(),
            len: slice.len() * size_of::<T>(),
            pointee: Pointee::Buffer,
            mapped_devices: slice.mapped_devices(),
            uses: Some(slice.uses),
        })
    }
}

impl<T: Plain> AsArg for Buffer<T> {
    #[inline]
    fn as_arg(&self) -> Arg<'_> {
        Slice::from(self).into()
    }
}

impl<T: Plain> AsArg for HostBuffer<T> {
    #[inline]
    fn as_arg(&self) -> Arg<'_> {
        Slice::from(self).into()
    }
}

impl AsArg for Arg<'_> {
    #[inline]
    fn as_arg(&self) -> Arg<'_> {
        *self
    }
}

impl<T: AsArg + ?Sized> AsArg for &T {
    #[inline]
    fn as_arg(&self) -> Arg<'_> {
        T::as_arg(self)
    }
}

/// All of a kernel's explicit arguments: a tuple of up to 16 [`AsArg`]s, or any number of [`Arg`]s.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a list of kernel arguments",
    note = "pass a tuple, which for one argument needs a comma: `(&buffer,)`"
)]
pub trait Arguments {
    /// Lends the arguments to `take`, in order.
    fn with_args<R>(self, take: impl FnOnce(&[Arg<'_>]) -> R) -> R;
}

impl<'a, T: AsRef<[Arg<'a>]> + ?Sized> Arguments for &T {
    #[inline]
    fn with_args<R>(self, take: impl FnOnce(&[Arg<'_>]) -> R) -> R {
        take(self.as_ref())
    }
}

macro_rules! tuples {
    () => {
        tuples!(@one);
    };
    ($head:ident $($tail:ident)*) => {
        tuples!(@one $head $($tail)*);
        tuples!($($tail)*);
    };
    (@one $($item:ident)*) => {
        impl<$($item: AsArg),*> Arguments for ($($item,)*) {
            #[inline]
            #[allow(non_snake_case, reason = "each value is named after its type")]
            fn with_args<R>(self, take: impl FnOnce(&[Arg<'_>]) -> R) -> R {
                let ($($item,)*) = &self;
                take(&[$($item.as_arg()),*])
            }
        }
    };
}
tuples!(A B C D E F G H I J K L M N O P);
