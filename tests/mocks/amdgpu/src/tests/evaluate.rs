//! Runs parsed pseudocode for one lane.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use super::functions::call;
use super::number::{Format, Number, mask};
use super::syntax::{Expression, Failure, Lambda, Statement};

/// Each instruction's pseudocode, since some call others.
pub type Manual = HashMap<String, Result<Vec<Statement>, Failure>>;

pub struct Scope<'a> {
    manual: &'a Manual,
    /// `MEM` is one variable of 16 bytes, and each element of an array is one too.
    pub variables: HashMap<String, Number>,
    /// The bits of each variable that have been assigned.
    pub written: HashMap<String, i128>,
    arrays: HashSet<String>,
    lambdas: HashMap<String, Lambda>,
}

/// A variable, and the first bit and the format of a part of it.
struct Place {
    name: String,
    part: Option<(u32, Format)>,
}

impl<'a> Scope<'a> {
    pub fn new(manual: &'a Manual, variables: HashMap<String, Number>) -> Self {
        let (written, arrays, lambdas) = Default::default();
        Self { manual, variables, written, arrays, lambdas }
    }

    /// Breaks with the value that is returned, or with none to leave a loop.
    pub fn run(&mut self, block: &[Statement]) -> Result<ControlFlow<Option<Number>>, Failure> {
        for statement in block {
            let mut flow = ControlFlow::Continue(());
            match statement {
                Statement::Array(name) => drop(self.arrays.insert(name.clone())),
                Statement::Lambda(name, lambda) => {
                    drop(self.lambdas.insert(name.clone(), lambda.clone()))
                }
                Statement::Assign(place, operator, value) => {
                    let mut value = self.value(value)?;
                    if *operator != "=" {
                        value = call(&operator[..1], &[self.value(place)?, value], false)?;
                    }
                    self.assign(place, value)?;
                }
                Statement::If(test, yes, no) => {
                    let holds = self.value(test)?.raw != 0;
                    flow = self.run(if holds { yes } else { no })?;
                }
                Statement::For(name, first, last, body) => {
                    for index in self.value(first)?.raw..=self.value(last)?.raw {
                        self.variables.insert(name.clone(), Number::unsigned(index, 32));
                        if self.run(body)?.is_break() {
                            break;
                        }
                    }
                }
                Statement::Return(value) => flow = ControlFlow::Break(Some(self.value(value)?)),
                Statement::Break => flow = ControlFlow::Break(None),
            }
            if flow.is_break() {
                return Ok(flow);
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn assign(&mut self, place: &Expression, mut value: Number) -> Result<(), Failure> {
        if let Expression::Call(_, parts) = place {
            for part in parts.iter().rev() {
                self.assign(part, value)?;
                value.raw >>= self.value(part)?.format.bits();
            }
            return Ok(());
        }
        let Place { name, part } = self.place(place)?;
        let mut bits = mask(value.format.bits());
        if let Some((first, format)) = part {
            let old = self.variables.get(&name).map_or(0, |old| old.raw);
            bits = mask(format.bits()) << first;
            value = Number::unsigned(old & !bits | value.cast(format).raw << first & bits, 64);
        }
        *self.written.entry(name.clone()).or_default() |= bits;
        self.variables.insert(name, value);
        Ok(())
    }

    fn place(&mut self, expression: &Expression) -> Result<Place, Failure> {
        let within = |Place { name, part }, first: i128, format| {
            let first = part.map_or(0, |(start, _)| start) + first as u32;
            Place { name, part: Some((first, format)) }
        };
        Ok(match expression {
            Expression::Name(name) => Place { name: name.clone(), part: None },
            Expression::View(base, format) => match self.place(base)? {
                // A view of fewer bits than its format has does not reach their neighbours.
                place @ Place { part: Some((_, part)), .. }
                    if part.bits() < format.bits() && place.name != "MEM" =>
                {
                    place
                }
                place => within(place, 0, *format),
            },
            Expression::Index(base, high, low) => {
                let (base, high) = (self.place(base)?, self.value(high)?.raw);
                let low = low.as_ref().map_or(Ok(high), |low| self.value(low).map(|it| it.raw))?;
                match (&*base.name, base.part) {
                    ("MEM", None) => within(base, 8 * high, Format::Unsigned(32)),
                    (name, None) if self.arrays.contains(name) => {
                        Place { name: format!("{name}[{high}]"), part: None }
                    }
                    _ => within(base, low, Format::Unsigned((high - low + 1) as u32)),
                }
            }
            _ => {
                let value = self.value(expression)?;
                self.variables.insert("it".into(), value);
                Place { name: "it".into(), part: None }
            }
        })
    }

    fn value(&mut self, expression: &Expression) -> Result<Number, Failure> {
        match expression {
            Expression::Literal(number) => Ok(*number),
            Expression::Cast(format, value) => Ok(self.value(value)?.cast(*format)),
            Expression::Call(name, args) if name == "?" => {
                let holds = self.value(&args[0])?.raw != 0;
                self.value(&args[if holds { 1 } else { 2 }])
            }
            Expression::Index(base, high, Some(low))
                if self.value(high)?.raw < self.value(low)?.raw =>
            {
                let bits = self.value(low)?.raw as u32 + 1;
                Ok(Number::unsigned(
                    (self.value(base)?.raw as u64).reverse_bits() >> (64 - bits),
                    bits,
                ))
            }
            Expression::Call(name, args) if name == "=" => {
                let value = self.value(&args[1])?;
                self.assign(&args[0], value).map(|()| value)
            }
            Expression::Call(name, _) if name.starts_with("Calc") => Ok(Number::unsigned(0, 32)),
            Expression::Call(name, args) => {
                let args = args.iter().map(|arg| self.value(arg)).collect::<Result<Vec<_>, _>>()?;
                self.call(name, &args)
            }
            _ => {
                let Place { name, part } = self.place(expression)?;
                let whole = *self.variables.get(&name).ok_or_else(|| format!("no `{name}`"))?;
                Ok(match part {
                    None => whole,
                    Some((0, format)) => whole.cast(format),
                    Some((first, format)) => Number::unsigned(whole.raw >> first, 64).view(format),
                })
            }
        }
    }

    fn call(&mut self, name: &str, args: &[Number]) -> Result<Number, Failure> {
        if let Some(lambda) = self.lambdas.get(name).cloned() {
            self.variables.extend(lambda.0.iter().cloned().zip(args.iter().copied()));
            return self.run(&lambda.1)?.break_value().flatten().ok_or("no result".into());
        }
        if let Some(instruction) = self.manual.get(name) {
            let mut scope = Scope::new(self.manual, self.variables.clone());
            let inputs = args.iter().enumerate().map(|(index, arg)| (format!("S{index}"), *arg));
            scope.variables.extend(inputs);
            _ = scope.run(instruction.as_ref()?)?;
            return Ok(scope.variables["D0"].view(args[0].format));
        }
        call(name, args, self.variables["ROUND_MODE"].raw != 0)
    }
}
