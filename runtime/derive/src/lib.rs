//! zerocopy's derives as `doorbell::zerocopy` exports them.
//!
//! The originals name `::zerocopy`, which a crate that depends only on doorbell does not have, unless an attribute
//! on the type gives another path. A derive cannot add that attribute. So each of these runs the original on a copy
//! of the type that has it, and then discards the copy: what is left of that name is the user's type.
//!
//! The originals' checks still apply. This structure has padding:
//!
//! ```compile_fail,E0277
//! #[derive(doorbell::zerocopy::IntoBytes)]
//! #[repr(C)]
//! struct Padded(u8, u32);
//! ```

use proc_macro::{Delimiter, Group, TokenStream, TokenTree};

fn derive_on_copy(name: &str, item: TokenStream) -> TokenStream {
    let tokens = |text: &str| text.parse::<TokenStream>().expect("it is Rust");
    let mut copy = tokens(&format!(
        r#"#[derive(::doorbell::zerocopy::original::{name})]
           #[zerocopy(crate = "doorbell::zerocopy")]
           #[::doorbell::zerocopy::discard]"#
    ));
    copy.extend(item);
    let block = TokenTree::Group(Group::new(Delimiter::Brace, copy));
    TokenStream::from_iter([tokens("const _: () ="), block.into(), tokens(";")])
}

/// Removes an item, once the derives above this attribute have seen it.
#[proc_macro_attribute]
pub fn discard(_: TokenStream, _: TokenStream) -> TokenStream {
    TokenStream::new()
}

macro_rules! derives {
    ($($function:ident: $name:ident),*) => {$(
        #[doc = concat!("Derives zerocopy's `", stringify!($name), "`.")]
        #[proc_macro_derive($name, attributes(zerocopy))]
        pub fn $function(item: TokenStream) -> TokenStream {
            derive_on_copy(stringify!($name), item)
        }
    )*};
}

derives!(
    from_bytes: FromBytes,
    from_zeros: FromZeros,
    immutable: Immutable,
    into_bytes: IntoBytes,
    known_layout: KnownLayout,
    try_from_bytes: TryFromBytes,
    unaligned: Unaligned
);
