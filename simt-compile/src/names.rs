//! The C++ names of kernels that are not `extern "C"`, so that `saxpy` finds `_Z5saxpyjfPKfPf`.

/// Pairs each symbol with its qualified name, leaving out templates and overloaded names.
pub fn plain_names(symbols: &[String]) -> Vec<(String, String)> {
    let names: Vec<_> = symbols.iter().map(|symbol| plain_name(symbol)).collect();
    let is_unique = |name: &String| {
        !symbols.contains(name)
            && names.iter().flatten().filter(|other| *other == name).count() == 1
    };
    let pairs = names
        .iter()
        .zip(symbols)
        .filter_map(|(name, symbol)| Some((name.clone()?, symbol.clone())));
    pairs.filter(|(name, _)| is_unique(name)).collect()
}

/// Reads `_Z5saxpy…` and `_ZN4blas5saxpyE…`, the only forms that a plain function has.
fn plain_name(symbol: &str) -> Option<String> {
    let rest = symbol.strip_prefix("_Z")?;
    let (nested, mut rest) = rest.strip_prefix('N').map_or((false, rest), |rest| (true, rest));
    let mut parts = Vec::new();
    loop {
        // `L` marks a static function.
        let numbered = rest.strip_prefix('L').unwrap_or(rest);
        let (digits, after) = numbered.split_at(numbered.find(|c: char| !c.is_ascii_digit())?);
        let (part, after) = after.split_at_checked(digits.parse().ok()?)?;
        rest = after;
        if !part.starts_with("_GLOBAL__N") && !part.starts_with("_INTERNAL_") {
            parts.push(part);
        }
        if rest.starts_with('I') {
            return None;
        }
        if !nested || rest.starts_with('E') {
            return Some(parts.join("::"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_that_means_one_kernel_is_given() {
        let symbols = [
            "plain",
            "_Z5saxpyjfPKfPf",
            "_ZN4blas3dotEPf",
            "_ZN12_GLOBAL__N_16hiddenEv",
            "_ZL3ownv",
            "_Z4fillIfEvPT_",
            "_ZN2ns4fillIfEEvPT_",
            "_Z5twicePf",
            "_Z5twicePd",
            "_Z5plainPd",
            "_Z99cut",
        ];
        let names = plain_names(&symbols.map(String::from));
        let names: Vec<_> = names.iter().map(|(name, _)| name).collect();
        assert_eq!(names, ["saxpy", "blas::dot", "hidden", "own"]);
    }
}
