//! pprof's `profile.proto`. The numbers in the patterns are those of its fields.

use rustc_hash::FxHashMap;

use super::{Frame, Stacks};
use crate::model::leb128;

#[derive(Clone, Copy)]
enum Value<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

/// A protocol buffer's fields, each with its number.
struct Message<'a>(Vec<(u64, Value<'a>)>);

/// `None` unless the bytes are a whole profile.
pub fn read(bytes: &[u8]) -> Option<Stacks> {
    let profile = Message::read(bytes)?;
    let strings: Vec<_> = profile.bytes(6).map(String::from_utf8_lossy).collect();
    let string = |index: u64| strings.get(usize::try_from(index).ok()?);
    string(0).filter(|first| first.is_empty())?;

    let mut functions = FxHashMap::default();
    for function in profile.messages(5) {
        let function = function?;
        let [name, mangled, path] = [2, 3, 4].map(|field| string(function.number(field)));
        // A demangler may have left out the function's type.
        let is_mangled = rustc_demangle::try_demangle(mangled?).is_ok() || name?.is_empty();
        functions.insert(function.number(1), (if is_mangled { mangled? } else { name? }, path?));
    }

    let mut stacks = Stacks::default();
    let mut locations = FxHashMap::default();
    for location in profile.messages(4) {
        let location = location?;
        let first = stacks.frames.len();
        // One line for each function that was inlined here, innermost first.
        for line in location.messages(4) {
            let line = line?;
            let (symbol, path) = functions.get(&line.number(1))?;
            let number = u32::try_from(line.number(2)).ok().filter(|&number| number > 0);
            let place = number.map(|number| (path.to_string(), number));
            stacks.frames.push(Frame { symbol: symbol.to_string(), place });
        }
        locations.insert(location.number(1), first..stacks.frames.len());
    }

    let units = profile.messages(1).map(|kind| string(kind?.number(2)));
    let counted = units.collect::<Option<Vec<_>>>()?.iter().position(|unit| *unit == "count");
    for sample in profile.messages(2) {
        let sample = sample?;
        let mut stack = Vec::new();
        for location in sample.numbers(1)? {
            stack.extend(locations.get(&location)?.clone());
        }
        stack.reverse();
        let values = sample.numbers(2)?;
        // The difference of two profiles has values below zero.
        let value = *counted.map_or(values.last(), |at| values.get(at))? as i64;
        stacks.samples.push((stack, value.max(0) as u64));
    }
    Some(stacks)
}

impl<'a> Message<'a> {
    fn read(mut bytes: &'a [u8]) -> Option<Self> {
        let mut fields = Vec::new();
        while !bytes.is_empty() {
            let key = leb128::read(&mut bytes)?;
            let length = match key & 7 {
                0 => {
                    fields.push((key >> 3, Value::Number(leb128::read(&mut bytes)?)));
                    continue;
                }
                1 => 8,
                2 => usize::try_from(leb128::read(&mut bytes)?).ok()?,
                5 => 4,
                _ => return None,
            };
            fields.push((key >> 3, Value::Bytes(bytes.split_off(..length)?)));
        }
        Some(Self(fields))
    }

    fn values(&self, field: u64) -> impl Iterator<Item = Value<'a>> {
        self.0.iter().filter(move |(number, _)| *number == field).map(|&(_, value)| value)
    }

    fn bytes(&self, field: u64) -> impl Iterator<Item = &'a [u8]> {
        self.values(field).filter_map(|value| match value {
            Value::Bytes(bytes) => Some(bytes),
            Value::Number(_) => None,
        })
    }

    fn messages(&self, field: u64) -> impl Iterator<Item = Option<Self>> {
        self.bytes(field).map(Self::read)
    }

    /// A field that is left out is 0.
    fn number(&self, field: u64) -> u64 {
        match self.values(field).last() {
            Some(Value::Number(number)) => number,
            _ => 0,
        }
    }

    /// A repeated field, packed or not.
    fn numbers(&self, field: u64) -> Option<Vec<u64>> {
        let mut numbers = Vec::new();
        for value in self.values(field) {
            match value {
                Value::Number(number) => numbers.push(number),
                Value::Bytes(mut packed) => {
                    while !packed.is_empty() {
                        numbers.push(leb128::read(&mut packed)?);
                    }
                }
            }
        }
        Some(numbers)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Two samples, one packed and one not, of `inner` inlined into `outer`.
    fn profile() -> Vec<u8> {
        let field =
            |number: u8, bytes: &[u8]| [&[number << 3 | 2, bytes.len() as u8], bytes].concat();
        let lines = [field(4, &[8, 2, 16, 7]), field(4, &[8, 1])].concat();
        let fields = [
            field(1, &[16, 5]),
            field(1, &[16, 1]),
            field(2, &[field(1, &[9]), field(2, &[0xac, 2, 3])].concat()),
            field(2, &[8, 9, 16, 100, 16, 1]),
            field(4, &[&[8, 9], &lines[..]].concat()),
            field(5, &[8, 1, 16, 2]),
            field(5, &[8, 2, 16, 3, 32, 4]),
        ];
        let strings = ["", "count", "outer", "inner", "a.rs", "nanoseconds"];
        [fields.concat(), strings.map(|text| field(6, text.as_bytes())).concat()].concat()
    }

    #[test]
    fn inlined_frames_come_outermost_first_with_their_counts() {
        let Stacks { frames, samples } = read(&profile()).unwrap();
        let inner = Frame { symbol: "inner".into(), place: Some(("a.rs".into(), 7)) };
        assert_eq!(frames, [inner, Frame { symbol: "outer".into(), place: None }]);
        assert_eq!(samples, [(vec![1, 0], 3), (vec![1, 0], 1)]);
    }

    #[test]
    fn every_cut_is_noticed() {
        let whole = profile();
        assert!((0..whole.len()).all(|length| read(&whole[..length]).is_none()));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]
        #[test]
        fn damage_leaves_no_frame_dangling(at in 0..profile().len(), byte: u8) {
            let mut profile = profile();
            profile[at] = byte;
            let Stacks { frames, samples } = read(&profile).unwrap_or_default();
            prop_assert!(samples.iter().flat_map(|sample| &sample.0).all(|&at| at < frames.len()));
        }
    }
}
