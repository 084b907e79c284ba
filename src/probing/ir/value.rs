//! Operands: locals, symbols and constants.

use rustc_hash::FxHashMap;

use super::cursor::{Cursor, unescape};
use super::{Module, Result, SymbolId, Type};

/// A parameter or the result of an instruction. Parameters are numbered first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Local(pub u32);

impl Local {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Operand {
    pub ty: Type,
    pub value: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Local(Local),
    /// The address of a symbol, plus an offset in bytes.
    Symbol(SymbolId, u64),
    /// The bits of an integer, a float or an address, cut to the width of the type.
    Bits(u128),
    /// `zeroinitializer`.
    Zero,
    /// `undef` or `poison`.
    Undefined,
    Bytes(Vec<u8>),
    /// The members of a struct, an array or a vector.
    Aggregate(Vec<Operand>),
    /// Metadata, or a constant that only the linker can work out.
    Opaque,
}

/// A `getelementptr`, in bytes: `base + offset + Σ index × stride`.
#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    pub base: Operand,
    /// Wraps, so a negative offset is a large one.
    pub offset: u64,
    /// The indexes that are not constant, which are signed, and their strides.
    pub scaled: Vec<(Operand, u64)>,
}

/// The words that start a constant.
const CONSTANTS: [&str; 17] = [
    "true",
    "false",
    "null",
    "none",
    "zeroinitializer",
    "undef",
    "poison",
    "c",
    "splat",
    "getelementptr",
    "inttoptr",
    "ptrtoint",
    "bitcast",
    "trunc",
    "add",
    "sub",
    "xor",
];

/// The names that operands can use.
pub(super) struct Scope<'m, 't> {
    pub module: &'m Module<'t>,
    pub locals: FxHashMap<&'t str, Local>,
}

impl<'m, 't> Scope<'m, 't> {
    pub fn new(module: &'m Module<'t>) -> Self {
        Self { module, locals: FxHashMap::default() }
    }

    pub fn local(&mut self, name: &'t str) -> Local {
        let next = Local(self.locals.len() as u32);
        *self.locals.entry(name).or_insert(next)
    }

    /// A type, any attributes, and a value.
    pub fn operand(&mut self, cursor: &mut Cursor<'t>) -> Result<Operand> {
        let ty = self.module.ty(cursor)?;
        if ty == Type::Void {
            cursor.skip_item();
            return Ok(Operand { ty, value: Value::Opaque });
        }
        skip_attributes(cursor);
        Ok(Operand { value: cursor.nested(|cursor| self.value(cursor, &ty))?, ty })
    }

    pub fn value(&mut self, cursor: &mut Cursor<'t>, ty: &Type) -> Result<Value> {
        let start = *cursor;
        if cursor.at("%") {
            return Ok(Value::Local(self.local(cursor.name('%')?)));
        }
        if cursor.at("@") {
            let symbol = self.module.symbol(cursor.name('@')?);
            return Ok(Value::Symbol(symbol.ok_or_else(|| start.unparsed())?, 0));
        }
        for (open, close) in [("<{", "}>"), ("{", "}"), ("[", "]"), ("<", ">")] {
            if cursor.eat(open) {
                return cursor.list(close, |cursor| self.operand(cursor)).map(Value::Aggregate);
            }
        }
        Ok(match cursor.word() {
            "true" => Value::Bits(1),
            "false" | "null" | "none" => Value::Bits(0),
            "zeroinitializer" => Value::Zero,
            "undef" | "poison" => Value::Undefined,
            "c" => Value::Bytes(unescape(cursor.quoted()?)),
            word if CONSTANTS.contains(&word) => self.expression(word, cursor, ty)?,
            word => Value::Bits(number(word, ty).ok_or_else(|| start.unparsed())?),
        })
    }

    fn expression(&mut self, opcode: &str, cursor: &mut Cursor<'t>, ty: &Type) -> Result<Value> {
        while !cursor.word().is_empty() {}
        let mut inner = *cursor;
        cursor.skip_parentheses();
        inner.expect("(")?;
        Ok(match (opcode, ty) {
            ("splat", Type::Vector(lanes, _)) => match self.operand(&mut inner)? {
                Operand { value: Value::Aggregate(_) | Value::Bytes(_), .. } => Value::Opaque,
                lane => Value::Aggregate(vec![lane; *lanes as usize]),
            },
            ("getelementptr", _) => {
                let Address { base, offset, scaled } = self.address(&mut inner)?;
                match base.value {
                    _ if !scaled.is_empty() => Value::Opaque,
                    Value::Symbol(symbol, base) => Value::Symbol(symbol, base.wrapping_add(offset)),
                    Value::Bits(base) => Value::Bits((base as u64).wrapping_add(offset).into()),
                    _ => Value::Opaque,
                }
            }
            ("inttoptr" | "ptrtoint", _) => match self.operand(&mut inner)? {
                operand if operand.ty.bits() == ty.bits() => operand.value,
                _ => Value::Opaque,
            },
            ("add", _) => match &inner.list(")", |cursor| self.operand(cursor))?[..] {
                [
                    Operand { value: Value::Symbol(symbol, base), .. },
                    Operand { value: Value::Bits(offset), .. },
                ] => Value::Symbol(*symbol, base.wrapping_add(*offset as u64)),
                _ => Value::Opaque,
            },
            _ => Value::Opaque,
        })
    }

    /// What follows the word `getelementptr`.
    pub fn address(&mut self, cursor: &mut Cursor<'t>) -> Result<Address> {
        let start = *cursor;
        let pointee = Type::Array(0, self.module.ty(cursor)?.into());
        cursor.expect(",")?;
        let mut address = Address { base: self.operand(cursor)?, offset: 0, scaled: Vec::new() };
        let mut outer = &pointee;
        while !cursor.at(", !") && cursor.eat(",") {
            let index = self.operand(cursor)?;
            let constant = match (&index.value, &index.ty) {
                (Value::Bits(bits), Type::Int(width @ 1..=128)) => {
                    // The two shifts extend the sign.
                    Some(((*bits << (128 - width)) as i128 >> (128 - width)) as u64)
                }
                _ => None,
            };
            let (offset, member) =
                outer.member(constant.unwrap_or(0)).ok_or_else(|| start.unparsed())?;
            address.offset = address.offset.wrapping_add(offset);
            if constant.is_none() {
                address.scaled.push((index, member.size()));
            }
            outer = member;
        }
        Ok(address)
    }
}

/// Passes the attributes between the type and the value of an argument or parameter.
pub(super) fn skip_attributes(cursor: &mut Cursor<'_>) {
    loop {
        let word = cursor.peek_word();
        if !word.starts_with(|first: char| first.is_ascii_lowercase()) || CONSTANTS.contains(&word)
        {
            return;
        }
        cursor.word();
        if word == "align" {
            cursor.word();
        }
        cursor.skip_parentheses();
    }
}

fn number(word: &str, ty: &Type) -> Option<u128> {
    let hex = |prefix| u128::from_str_radix(word.strip_prefix(prefix)?, 16).ok();
    // A `float` is written as the `double` of the same value.
    let double = || hex("0x").map(|bits| f64::from_bits(bits as u64)).or_else(|| word.parse().ok());
    match ty {
        Type::Int(width @ 1..=128) => {
            let bits = word.parse().or_else(|_| word.parse().map(i128::cast_unsigned)).ok()?;
            Some(bits & (u128::MAX >> (128 - width)))
        }
        Type::Int(_) => word.parse().ok(),
        Type::Float(16) => hex("0xH"),
        Type::Float(32) => double().map(|value| (value as f32).to_bits().into()),
        Type::Float(64) => double().map(|value| value.to_bits().into()),
        Type::Float(128) => hex("0xL").map(|halves| halves.rotate_left(64)),
        _ => None,
    }
}
