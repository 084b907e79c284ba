//! Reads pprof's profiles.
//! <https://github.com/google/pprof/blob/main/proto/profile.proto>

use rustc_hash::FxHashMap;

use super::{Frame, Stacks};
use crate::model::leb128;

/// The numbers of the fields that we read, by message.
mod field {
    pub const PROFILE_SAMPLE_TYPE: u64 = 1;
    pub const PROFILE_SAMPLE: u64 = 2;
    pub const PROFILE_LOCATION: u64 = 4;
    pub const PROFILE_FUNCTION: u64 = 5;
    pub const PROFILE_STRING_TABLE: u64 = 6;
    pub const VALUE_TYPE_UNIT: u64 = 2;
    pub const SAMPLE_LOCATION_ID: u64 = 1;
    pub const SAMPLE_VALUE: u64 = 2;
    pub const LOCATION_ID: u64 = 1;
    pub const LOCATION_LINE: u64 = 4;
    pub const LINE_FUNCTION_ID: u64 = 1;
    pub const LINE_LINE: u64 = 2;
    pub const FUNCTION_ID: u64 = 1;
    pub const FUNCTION_NAME: u64 = 2;
    pub const FUNCTION_SYSTEM_NAME: u64 = 3;
    pub const FUNCTION_FILENAME: u64 = 4;
}

#[derive(Clone, Copy)]
enum Value<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

/// A protocol buffer's fields, each with its number.
struct Message<'a>(Vec<(u64, Value<'a>)>);

/// Returns `None` unless the bytes are a whole profile.
pub fn read(bytes: &[u8]) -> Option<Stacks> {
    let profile = Message::read(bytes)?;
    let strings: Vec<_> =
        profile.bytes(field::PROFILE_STRING_TABLE).map(String::from_utf8_lossy).collect();
    let string = |index: u64| strings.get(usize::try_from(index).ok()?);
    // The format requires this, so it tells a profile from other data that happens to parse.
    if !string(0)?.is_empty() {
        return None;
    }

    let mut functions = FxHashMap::default();
    for function in profile.messages(field::PROFILE_FUNCTION) {
        let function = function?;
        let mangled = string(function.number(field::FUNCTION_SYSTEM_NAME))?;
        let path = string(function.number(field::FUNCTION_FILENAME))?;
        // A demangler may have left out the function's type, so we prefer a name that we can
        // demangle.
        let mut symbol = mangled;
        if rustc_demangle::try_demangle(mangled).is_err() {
            let name = string(function.number(field::FUNCTION_NAME))?;
            if !name.is_empty() {
                symbol = name;
            }
        }
        functions.insert(function.number(field::FUNCTION_ID), (symbol, path));
    }

    let mut stacks = Stacks::default();
    let mut locations = FxHashMap::default();
    for location in profile.messages(field::PROFILE_LOCATION) {
        let location = location?;
        let first = stacks.frames.len();
        // There is one line for each function that was inlined here, innermost first.
        for line in location.messages(field::LOCATION_LINE) {
            let line = line?;
            let (symbol, path) = functions.get(&line.number(field::LINE_FUNCTION_ID))?;
            let place = match u32::try_from(line.number(field::LINE_LINE)) {
                Ok(number) if number > 0 => Some((path.to_string(), number)),
                _ => None,
            };
            stacks.frames.push(Frame { symbol: symbol.to_string(), place });
        }
        locations.insert(location.number(field::LOCATION_ID), first..stacks.frames.len());
    }

    // A sample has one value for each type. We take the count, or else the last.
    let units = profile
        .messages(field::PROFILE_SAMPLE_TYPE)
        .map(|value_type| string(value_type?.number(field::VALUE_TYPE_UNIT)))
        .collect::<Option<Vec<_>>>()?;
    let count_index = units.iter().position(|unit| *unit == "count");
    for sample in profile.messages(field::PROFILE_SAMPLE) {
        let sample = sample?;
        let mut stack = Vec::new();
        for location in sample.numbers(field::SAMPLE_LOCATION_ID)? {
            stack.extend(locations.get(&location)?.clone());
        }
        stack.reverse();
        let values = sample.numbers(field::SAMPLE_VALUE)?;
        let value = match count_index {
            Some(index) => *values.get(index)?,
            None => *values.last()?,
        };
        // The difference of two profiles has values below zero.
        stacks.samples.push((stack, (value as i64).max(0) as u64));
    }
    Some(stacks)
}

impl<'a> Message<'a> {
    fn read(mut bytes: &'a [u8]) -> Option<Self> {
        let mut fields = Vec::new();
        while !bytes.is_empty() {
            // A key has the field's number, and in its lowest three bits the wire type.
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
