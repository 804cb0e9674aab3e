//! Sizes and lists, as error messages print them.

use std::fmt;

use simt_abi::ParamLayout;

/// A size in the largest binary unit that it reaches.
pub struct Bytes(pub usize);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const UNITS: [&str; 7] = ["bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
        let power = self.0.max(1).ilog(1024);
        let (unit, name) = (1usize << (10 * power), UNITS[power as usize]);
        if self.0.is_multiple_of(unit) {
            write!(f, "{} {name}", self.0 / unit)
        } else {
            write!(f, "{:.1} {name}", self.0 as f64 / unit as f64)
        }
    }
}

/// The kernels of a module, as the end of a sentence.
pub struct Listed<'a>(pub &'a [String]);

impl fmt::Display for Listed<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            [] => Ok(()),
            names => write!(f, "; it has {}", names.join(", ")),
        }
    }
}

/// Images that were passed over, each with its reason.
pub struct Rejections<'a>(pub &'a [(String, String)]);

impl fmt::Display for Rejections<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            f.write_str("none was offered")?;
        }
        for (index, (name, reason)) in self.0.iter().enumerate() {
            write!(f, "{}{name} ({reason})", if index == 0 { "offered were " } else { ", " })?;
        }
        f.write_str("; add one for this device")
    }
}

/// The first difference between a kernel's parameters and those given, then both lists.
pub struct Layouts<'a>(pub usize, pub &'a [ParamLayout], pub &'a [ParamLayout]);

impl fmt::Display for Layouts<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(index, actual, given) = *self;
        let one = |list: &[ParamLayout]| match list.get(index) {
            Some(param) => format!("{} bytes at offset {}", param.size, param.offset),
            None => "absent".to_owned(),
        };
        let all = |list: &[ParamLayout]| {
            let params: Vec<_> = list.iter().map(|p| format!("{}@{}", p.size, p.offset)).collect();
            format!("({})", params.join(", "))
        };
        write!(
            f,
            "parameter {index} (counted from 0) is {} in the kernel and {} as given; as \
             size@offset, the kernel takes {} and was given {}",
            one(actual),
            one(given),
            all(actual),
            all(given)
        )
    }
}

#[cfg(test)]
mod tests {
    use super::Bytes;

    #[test]
    fn sizes_are_exact_where_they_can_be() {
        let words = [0, 1023, 1536, 96 << 30, usize::MAX].map(|bytes| Bytes(bytes).to_string());
        assert_eq!(words, ["0 bytes", "1023 bytes", "1.5 KiB", "96 GiB", "16.0 EiB"]);
    }
}
