//! Which parameters a kernel may write through. A launch orders their buffers as written, whatever
//! its handle declares.
//!
//! The set is a mask with a bit for each parameter. The last bit stands for all later ones too.

/// Returns the mask for a list that says of each parameter whether it may be written through.
pub fn written_mask(params: &[bool]) -> u64 {
    let written = params.iter().enumerate().filter(|(_, is_written)| **is_written);
    written.fold(0, |mask, (index, _)| mask | bit(index))
}

/// Returns the bit of the parameter at `index`.
pub fn bit(index: usize) -> u64 {
    1 << index.min(63)
}

/// Returns the pointers to non-`const` that a C++ symbol spells, or every parameter if it cannot be
/// read. `None` if the symbol is not mangled.
pub fn in_symbol(symbol: &str, count: usize) -> Option<u64> {
    let rest = symbol.strip_prefix("_Z")?;
    let params = Reader { rest, ..Reader::default() }.function();
    Some(params.filter(|params| params.len() == count).map_or(u64::MAX, |list| written_mask(&list)))
}

/// What matters here of a type.
#[derive(Clone, Copy, Default)]
struct Type {
    is_const: bool,
    is_written: bool,
}

/// Reads the common forms of the Itanium C++ ABI's mangling. A full demangler would add a tenth to
/// the time that simt takes to build.
#[derive(Default)]
struct Reader<'a> {
    rest: &'a str,
    /// What `S_`, `S0_` and so on refer back to.
    substitutions: Vec<Type>,
    /// What `T_`, `T0_` and so on refer to.
    template_args: Vec<Type>,
    depth: u32,
}

impl Reader<'_> {
    fn function(&mut self) -> Option<Vec<bool>> {
        self.template_args = self.name()?;
        if !self.template_args.is_empty() {
            // A template's symbol has its return type.
            self.eat("v").then_some(())?;
        }
        let mut params = Vec::new();
        while !self.rest.is_empty() {
            params.push(self.ty()?.is_written);
        }
        Some(params)
    }

    /// Reads a name, and returns its template arguments. Each prefix becomes a substitution.
    fn name(&mut self) -> Option<Vec<Type>> {
        let is_nested = self.eat("N");
        self.eat("St");
        loop {
            let mut args = Vec::new();
            let is_new = !self.eat("S");
            if !is_new {
                self.index(36)?;
            } else if self.eat("I") {
                args = self.args()?;
            } else {
                // `L` marks a static function, and `B` a tag.
                self.eat("L");
                self.identifier()?;
                while self.eat("B") {
                    self.identifier()?;
                }
            }
            if if is_nested { self.eat("E") } else { !self.rest.starts_with('I') } {
                return Some(args);
            }
            self.substitutions.extend(is_new.then(Type::default));
        }
    }

    /// Reads template arguments, up to their `E`.
    fn args(&mut self) -> Option<Vec<Type>> {
        let mut args = Vec::new();
        while !self.eat("E") {
            let is_literal = self.eat("L");
            args.push(self.ty()?);
            if is_literal {
                self.rest = self.rest.split_once('E')?.1;
            }
        }
        Some(args)
    }

    fn ty(&mut self) -> Option<Type> {
        // A symbol comes from an image, so it may nest without end.
        self.depth = Some(self.depth + 1).filter(|&depth| depth < 64)?;
        let ty = self.type_within_depth();
        self.depth -= 1;
        ty
    }

    fn type_within_depth(&mut self) -> Option<Type> {
        let start = self.rest;
        let ty = if self.eat("r") | self.eat("V") | self.eat("K") {
            let is_const = start[..start.len() - self.rest.len()].ends_with('K');
            let inner = self.ty()?;
            Type { is_const: is_const || inner.is_const, ..inner }
        } else if self.eat("P") || self.eat("R") {
            Type { is_const: false, is_written: !self.ty()?.is_const }
        } else if self.eat("A") || self.eat("Dv") {
            self.index(10)?;
            self.ty()?
        } else if self.eat("T") {
            let index = self.index(10)?;
            *self.template_args.get(index)?
        } else if self.eat("u") {
            self.identifier().map(|()| Type::default())?
        } else if ["Dh", "DF16_", "DF16b"].into_iter().any(|name| self.eat(name)) {
            return Some(Type::default());
        } else if let Some(rest) = start.strip_prefix(|first: char| first.is_ascii_lowercase()) {
            self.rest = rest;
            return Some(Type::default());
        } else {
            if !start.starts_with("St") && self.eat("S") {
                let index = self.index(36)?;
                if !self.rest.starts_with('I') {
                    return self.substitutions.get(index).copied();
                }
                self.rest = start;
            }
            self.name().map(|_| Type::default())?
        };
        self.substitutions.push(ty);
        Some(ty)
    }

    /// Reads `_` as 0, `0_` as 1, and so on.
    fn index(&mut self, radix: u32) -> Option<usize> {
        let digits;
        (digits, self.rest) = self.rest.split_once('_')?;
        match digits {
            "" => Some(0),
            _ if digits.contains(char::is_lowercase) => None,
            _ => usize::from_str_radix(digits, radix).ok()?.checked_add(1),
        }
    }

    fn identifier(&mut self) -> Option<()> {
        let (digits, rest) = self.rest.split_at(self.rest.find(|c: char| !c.is_ascii_digit())?);
        self.rest = rest.get(digits.parse::<usize>().ok()?..)?;
        Some(())
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::in_symbol;

    #[test]
    fn a_symbol_says_which_pointers_are_to_const() {
        for (symbol, count, written) in [
            // saxpy(unsigned int, float, float const*, float*)
            ("_Z5saxpyjfPKfPf", 4, 0b1000),
            // add(float const*, float*, float const*, float*)
            ("_Z3addPKfPfS0_S1_", 4, 0b1010),
            // a::k(a::B*, a::B const*, a::B*, a::B const*, a::B)
            ("_ZN1a1kEPNS_1BEPKS0_S1_S3_S0_", 5, 0b00101),
            // void k<float, int const, -3>(float*, int const*, float const*, int const*, float*)
            ("_Z1kIfKiLin3EEvPT_PT0_PKS1_S4_S2_", 5, 0b10001),
            // void k<int*>(int*, int const*)
            ("_Z1kIPiEvT_PKi", 2, 0b01),
            // k(V<int> const*, V<float>*, V<int>*, V<int> const*, V<float> const*)
            ("_Z1kPK1VIiEPS_IfEPS0_S2_PKS3_", 5, 0b00110),
            ("_Z1kPPKfPKPfPVKiPViPA4_S_PA4_f", 6, 0b101001),
            // void k<int>(int*)
            ("_Z1kIJiEEvDpPT_", 1, u64::MAX),
        ] {
            assert_eq!(in_symbol(symbol, count), Some(written), "{symbol}");
        }
        assert_eq!(in_symbol("saxpy", 4), None);
    }

    proptest::proptest! {
        #[test]
        fn any_symbol_can_be_read(symbol in "_Z[NSIELBPKATDvf_0-3té]{0,24}") {
            assert!(in_symbol(&symbol, 1).is_some());
        }
    }
}
