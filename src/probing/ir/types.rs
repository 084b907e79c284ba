//! Types and their layout on a 64-bit target.

use std::sync::Arc;

use super::cursor::Cursor;
use super::{Module, Result};

/// rustc allows no object to be larger, so sums and products of two sizes can be checked simply.
const LARGEST: u64 = 1 << 61;
/// More than any vector register holds, even in bits.
const MOST_LANES: u64 = 1 << 10;
/// How many named types one type may mention, at any depth. Each is read again where it is used.
const MOST_NAMES: usize = 1 << 12;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    /// Also `metadata`, `label` and `token`, which have no size either.
    Void,
    /// An integer with this many bits.
    Int(u32),
    /// An IEEE 754 number with this many bits.
    Float(u32),
    Pointer,
    Vector(u64, Arc<Type>),
    Array(u64, Arc<Type>),
    Struct(Arc<Struct>),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Struct {
    /// Each field's offset in bytes, and its type.
    pub fields: Vec<(u64, Type)>,
    size: u64,
    align: u64,
}

impl Type {
    /// The width of an integer, float or pointer.
    pub fn bits(&self) -> Option<u32> {
        match self {
            Self::Int(bits) | Self::Float(bits) => Some(*bits),
            Self::Pointer => Some(64),
            _ => None,
        }
    }

    /// The bytes that a load or a store touches.
    pub fn stored_size(&self) -> u64 {
        match self {
            Self::Void => 0,
            Self::Int(bits) | Self::Float(bits) => u64::from(bits.div_ceil(8)),
            Self::Pointer => 8,
            Self::Vector(lanes, lane) => (lanes * u64::from(lane.bits().unwrap_or(0))).div_ceil(8),
            Self::Array(length, element) => length.saturating_mul(element.size()),
            Self::Struct(layout) => layout.size,
        }
    }

    /// The distance between neighbours in an array.
    pub fn size(&self) -> u64 {
        self.stored_size().next_multiple_of(self.align())
    }

    pub fn align(&self) -> u64 {
        match self {
            Self::Array(_, element) => element.align(),
            Self::Struct(layout) => layout.align,
            Self::Vector(..) => self.stored_size().next_power_of_two(),
            _ => self.stored_size().next_power_of_two().min(16),
        }
    }

    /// The offset and type of a field, element or lane.
    pub fn member(&self, index: u64) -> Option<(u64, &Type)> {
        match self {
            Self::Struct(layout) => {
                let (offset, ty) = layout.fields.get(index as usize)?;
                Some((*offset, ty))
            }
            Self::Array(_, element) | Self::Vector(_, element) => {
                Some((index.wrapping_mul(element.size()), element))
            }
            _ => None,
        }
    }

    fn of_fields(types: Vec<Type>, packed: bool) -> Option<Self> {
        let mut end = 0_u64;
        let mut align = 1;
        let mut fields = Vec::with_capacity(types.len());
        for ty in types {
            let needed = if packed { 1 } else { ty.align() };
            let offset = end.next_multiple_of(needed);
            end = offset + ty.size();
            align = needed.max(align);
            if end > LARGEST {
                return None;
            }
            fields.push((offset, ty));
        }
        Some(Self::Struct(Arc::new(Struct { fields, size: end.next_multiple_of(align), align })))
    }

    fn of_word(word: &str) -> Option<Self> {
        Some(match word {
            "void" | "metadata" | "label" | "token" => Self::Void,
            "ptr" => Self::Pointer,
            "half" => Self::Float(16),
            "float" => Self::Float(32),
            "double" => Self::Float(64),
            "fp128" => Self::Float(128),
            _ => Self::Int(word.strip_prefix('i')?.parse().ok()?),
        })
    }
}

impl Module<'_> {
    /// Reads a type, past any flags and attributes before it.
    pub(super) fn ty(&self, cursor: &mut Cursor<'_>) -> Result<Type> {
        let mut names_left = MOST_NAMES;
        self.ty_within(cursor, &mut names_left)
    }

    fn ty_within(&self, cursor: &mut Cursor<'_>, names_left: &mut usize) -> Result<Type> {
        loop {
            match cursor.word() {
                "" => return cursor.nested(|cursor| self.composite(cursor, names_left)),
                word => match Type::of_word(word) {
                    Some(ty) => return Ok(ty),
                    None => cursor.skip_parentheses(),
                },
            }
        }
    }

    fn composite(&self, cursor: &mut Cursor<'_>, names_left: &mut usize) -> Result<Type> {
        let start = *cursor;
        let mut member = |cursor: &mut Cursor<'_>| self.ty_within(cursor, names_left);
        let mut sequence = |cursor: &mut Cursor<'_>, close| {
            let length: u64 = cursor.number()?;
            cursor.expect("x")?;
            let element = Arc::new(member(cursor)?);
            cursor.expect(close).map(|()| (length, element))
        };
        let ty = if cursor.eat("[") {
            let (length, element) = sequence(cursor, "]")?;
            Some(Type::Array(length, element)).filter(|array| array.stored_size() <= LARGEST)
        } else if cursor.eat("<{") {
            Type::of_fields(cursor.list("}>", member)?, true)
        } else if cursor.eat("<") {
            let (lanes, lane) = sequence(cursor, ">")?;
            (lanes <= MOST_LANES).then_some(Type::Vector(lanes, lane))
        } else if cursor.eat("{") {
            Type::of_fields(cursor.list("}", member)?, false)
        } else {
            let definition = self.named_types.get(cursor.name('%')?).filter(|_| *names_left > 0);
            let definition = definition.ok_or_else(|| start.unparsed())?;
            *names_left -= 1;
            Some(self.ty_within(&mut cursor.follow(definition), names_left)?)
        };
        ty.ok_or_else(|| start.unparsed())
    }
}
