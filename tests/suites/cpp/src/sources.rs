//! The suite's sources, embedded so that its tests run on a machine without the checkout. The build
//! script includes this file too.

use super::Source;

macro_rules! embedded {
    ($name:literal) => {
        Source::new($name, include_str!(concat!("../kernels/", $name)))
            .header("check.h", include_str!("../kernels/check.h"))
    };
}

/// The seven classic kernels.
pub fn conformance() -> Source {
    embedded!("conformance.cu")
}

/// The items of the dialect.
pub fn dialect() -> Source {
    embedded!("dialect.cu").instantiate("scale<float, 3>").instantiate("scale<int, -2>")
}

/// The 16-bit types.
pub fn halves() -> Source {
    let instances = ["widen", "narrow", "arithmetic"]
        .map(|kernel| ["__half", "__nv_bfloat16"].map(|ty| format!("{kernel}<{ty}>")));
    instances.into_iter().flatten().fold(embedded!("halves.cu"), Source::instantiate)
}

/// Warps, at either width.
pub fn warps() -> Source {
    embedded!("warps.cu")
}

/// A source that includes no standard header.
pub fn bare() -> Source {
    embedded!("bare.cu")
}
