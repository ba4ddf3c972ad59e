//! Deriving through `doorbell::zerocopy`, in a crate that has no other way to zerocopy.

use doorbell::Plain;
use doorbell::zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout, TryFromBytes, Unaligned};

fn bytes_of<T: Plain>(value: T) -> Vec<u8> {
    value.as_bytes().to_vec()
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
#[derive(Debug, Default, PartialEq)]
struct Pixel {
    /// Comments and attributes on fields are allowed.
    #[cfg(true)]
    colour: [u8; 3],
    alpha: u8,
}

#[test]
fn a_structure_becomes_plain() {
    assert_eq!(bytes_of(Pixel { colour: [1, 2, 3], alpha: 4 }), [1, 2, 3, 4]);
    assert_eq!(Pixel::ref_from_bytes(&[0; 4]).unwrap(), &Pixel::default());
}

#[test]
fn so_does_a_generic_one_inside_a_function() {
    #[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, Unaligned)]
    #[repr(transparent)]
    struct Pair<T>([T; 2]);

    assert_eq!(bytes_of(Pair([5u8, 6])), [5, 6]);
}

#[test]
fn a_type_may_give_the_path_itself() {
    #[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
    #[zerocopy(crate = "doorbell::zerocopy")]
    #[repr(C)]
    struct Byte(u8);

    assert_eq!(bytes_of(Byte(7)), [7]);
}

#[test]
fn an_enum_takes_only_its_own_values() {
    #[derive(Debug, PartialEq, FromZeros)]
    #[repr(u8)]
    enum Switch {
        Off,
        On,
    }
    #[derive(TryFromBytes)]
    #[repr(C)]
    struct Panel(Switch);

    assert_eq!(Switch::new_zeroed(), Switch::Off);
    assert_eq!(Panel::try_read_from_bytes(&[1]).ok().map(|panel| panel.0), Some(Switch::On));
    assert!(Panel::try_read_from_bytes(&[2]).is_err());
}
