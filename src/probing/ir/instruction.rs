//! Instructions. Flags such as `nsw` and `inbounds`, and memory orderings, are dropped.

use super::body::{BlockId, Body};
use super::cursor::Cursor;
use super::{Address, Operand, Result, Type, Value};

#[derive(Clone, Debug, PartialEq)]
pub enum Op<'t> {
    Alloca {
        size: u64,
        align: u64,
    },
    Load {
        ty: Type,
        pointer: Operand,
    },
    Store {
        value: Operand,
        pointer: Operand,
    },
    Address(Address),
    /// `atomicrmw`, with LLVM's word for the update: `add`, `xchg`, `umax`…
    Update {
        how: &'t str,
        pointer: Operand,
        value: Operand,
    },
    CompareExchange {
        pointer: Operand,
        expected: Operand,
        new: Operand,
    },
    Fence,
    Binary(Binary, Operand, Operand),
    Compare(Predicate, Operand, Operand),
    /// `fneg`.
    Negate(Operand),
    Cast(Cast, Operand, Type),
    Freeze(Operand),
    Select {
        condition: Operand,
        then: Operand,
        otherwise: Operand,
    },
    Phi(Type, Vec<(BlockId, Value)>),
    ExtractValue {
        aggregate: Operand,
        path: Vec<u64>,
    },
    InsertValue {
        aggregate: Operand,
        member: Operand,
        path: Vec<u64>,
    },
    ExtractElement {
        vector: Operand,
        index: Operand,
    },
    InsertElement {
        vector: Operand,
        lane: Operand,
        index: Operand,
    },
    Shuffle {
        first: Operand,
        second: Operand,
        mask: Operand,
    },
    /// `call`, or `invoke`, which ends its block.
    Call(Call<'t>),
    LandingPad,
    Jump(BlockId),
    Branch {
        condition: Operand,
        then: BlockId,
        otherwise: BlockId,
    },
    Switch {
        value: Operand,
        cases: Vec<(u128, BlockId)>,
        default: BlockId,
    },
    Return(Option<Operand>),
    Resume(Operand),
    Unreachable,
    /// The text of an instruction that the reader does not know. It may end its block.
    Unknown(&'t str),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call<'t> {
    pub callee: Callee<'t>,
    pub arguments: Vec<Operand>,
    /// The arguments marked `byval`, by position, with the size of the copy that the callee gets.
    pub copied: Vec<(usize, u64)>,
    pub returns: Type,
    /// For an `invoke`: where it goes on return, and where on a panic.
    pub continues: Option<(BlockId, BlockId)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Callee<'t> {
    /// A [`Value::Symbol`] for a direct call.
    Pointer(Value),
    /// Inline assembly, with its template.
    Assembly(&'t str),
}

/// Declares an enum with LLVM's word for each variant.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $word:pat),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name { $($variant),* }

        impl $name {
            fn of_word(word: &str) -> Option<Self> {
                match word { $($word => Some(Self::$variant),)* _ => None }
            }
        }
    };
}

words! {
    Binary {
        Add = "add", Sub = "sub", Mul = "mul", UDiv = "udiv", SDiv = "sdiv", URem = "urem",
        SRem = "srem", Shl = "shl", LShr = "lshr", AShr = "ashr", And = "and", Or = "or",
        Xor = "xor", FAdd = "fadd", FSub = "fsub", FMul = "fmul", FDiv = "fdiv", FRem = "frem",
    }
}

words! {
    /// `Resize` cuts an integer or a pointer, or extends it with zeros.
    Cast {
        Resize = "trunc" | "zext" | "ptrtoint" | "ptrtoaddr" | "inttoptr", SignExtend = "sext",
        Reinterpret = "bitcast", FloatResize = "fptrunc" | "fpext", FloatToUnsigned = "fptoui",
        FloatToSigned = "fptosi", UnsignedToFloat = "uitofp", SignedToFloat = "sitofp",
    }
}

/// A comparison holds if the way that its operands relate is one of those that are set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Predicate {
    pub less: bool,
    pub equal: bool,
    pub greater: bool,
    /// One of two floats is NaN.
    pub unordered: bool,
    /// Integers are compared with their signs.
    pub signed: bool,
}

impl Predicate {
    fn of_word(word: &str, float: bool) -> Option<Self> {
        let (less, equal, greater) = match word.get(word.len().checked_sub(2)?..)? {
            _ if word == "ord" || word == "true" => (true, true, true),
            _ if word == "uno" || word == "false" => (false, false, false),
            "eq" => (false, true, false),
            "ne" => (true, false, true),
            "lt" => (true, false, false),
            "le" => (true, true, false),
            "gt" => (false, false, true),
            "ge" => (false, true, true),
            _ => return None,
        };
        let unordered = float && (word.starts_with('u') || word == "true");
        Some(Self { less, equal, greater, unordered, signed: word.starts_with('s') })
    }
}

impl<'t> Body<'_, 't> {
    pub(super) fn op(&mut self, cursor: &mut Cursor<'t>) -> Result<Op<'t>> {
        let start = *cursor;
        let opcode = cursor.word();
        if let Some(binary) = Binary::of_word(opcode) {
            return self.pair(cursor).map(|(left, right)| Op::Binary(binary, left, right));
        }
        if let Some(cast) = Cast::of_word(opcode) {
            return Ok(Op::Cast(cast, self.scope.operand(cursor)?, self.ty(cursor)?));
        }
        Ok(match opcode {
            "tail" | "musttail" | "notail" => cursor.nested(|cursor| self.op(cursor))?,
            "call" | "invoke" => Op::Call(self.call(cursor, opcode == "invoke")?),
            "icmp" | "fcmp" => {
                // Flags such as `samesign` can stand before the predicate.
                let mut words =
                    std::iter::from_fn(|| Some(cursor.word()).filter(|word| !word.is_empty()));
                let predicate = words.find_map(|word| Predicate::of_word(word, opcode == "fcmp"));
                let (left, right) = self.pair(cursor)?;
                Op::Compare(predicate.ok_or_else(|| start.unparsed())?, left, right)
            }
            "fneg" => Op::Negate(self.scope.operand(cursor)?),
            "freeze" => Op::Freeze(self.scope.operand(cursor)?),
            "select" => {
                let [condition, then, otherwise] = self.operands(cursor)?;
                Op::Select { condition, then, otherwise }
            }
            "phi" => self.phi(cursor)?,
            "landingpad" => {
                self.ty(cursor)?;
                Op::LandingPad
            }
            "br" | "switch" | "ret" | "resume" | "unreachable" => {
                self.terminator(opcode, cursor)?
            }
            "extractvalue" | "insertvalue" | "extractelement" | "insertelement"
            | "shufflevector" => self.member_op(opcode, cursor)?,
            _ => self.memory_op(opcode, cursor)?,
        })
    }

    fn memory_op(&mut self, opcode: &str, cursor: &mut Cursor<'t>) -> Result<Op<'t>> {
        Ok(match opcode {
            "alloca" => {
                let size = self.ty(cursor)?.size();
                cursor.expect(", align")?;
                Op::Alloca { size, align: cursor.number()? }
            }
            "load" => {
                let ty = self.ty(cursor)?;
                cursor.expect(",")?;
                Op::Load { ty, pointer: self.scope.operand(cursor)? }
            }
            "store" => {
                let [value, pointer] = self.operands(cursor)?;
                Op::Store { value, pointer }
            }
            "getelementptr" => Op::Address(self.scope.address(cursor)?),
            "atomicrmw" => {
                cursor.eat_word("volatile");
                let how = cursor.word();
                let [pointer, value] = self.operands(cursor)?;
                Op::Update { how, pointer, value }
            }
            "cmpxchg" => {
                let [pointer, expected, new] = self.operands(cursor)?;
                Op::CompareExchange { pointer, expected, new }
            }
            "fence" => Op::Fence,
            _ => return Err(cursor.unparsed()),
        })
    }

    fn member_op(&mut self, opcode: &str, cursor: &mut Cursor<'t>) -> Result<Op<'t>> {
        let path = |cursor: &mut Cursor<'t>| {
            let more = || (!cursor.at(", !") && cursor.eat(",")).then(|| cursor.number());
            std::iter::from_fn(more).collect::<Result<Vec<u64>>>()
        };
        Ok(match opcode {
            "extractvalue" => {
                Op::ExtractValue { aggregate: self.scope.operand(cursor)?, path: path(cursor)? }
            }
            "insertvalue" => {
                let [aggregate, member] = self.operands(cursor)?;
                Op::InsertValue { aggregate, member, path: path(cursor)? }
            }
            "extractelement" => {
                let [vector, index] = self.operands(cursor)?;
                Op::ExtractElement { vector, index }
            }
            "insertelement" => {
                let [vector, lane, index] = self.operands(cursor)?;
                Op::InsertElement { vector, lane, index }
            }
            _ => {
                let [first, second, mask] = self.operands(cursor)?;
                Op::Shuffle { first, second, mask }
            }
        })
    }

    fn terminator(&mut self, opcode: &str, cursor: &mut Cursor<'t>) -> Result<Op<'t>> {
        Ok(match opcode {
            "br" if cursor.at("label") => Op::Jump(self.label(cursor)?),
            "br" => {
                let condition = self.scope.operand(cursor)?;
                Op::Branch { condition, then: self.label(cursor)?, otherwise: self.label(cursor)? }
            }
            "switch" => {
                let value = self.scope.operand(cursor)?;
                let default = self.label(cursor)?;
                let mut cases = Vec::new();
                cursor.expect("[")?;
                while !cursor.eat("]") {
                    let Value::Bits(case) = self.scope.operand(cursor)?.value else {
                        return Err(cursor.unparsed());
                    };
                    cases.push((case, self.label(cursor)?));
                }
                Op::Switch { value, cases, default }
            }
            "ret" if cursor.at("void") => Op::Return(None),
            "ret" => Op::Return(Some(self.scope.operand(cursor)?)),
            "resume" => Op::Resume(self.scope.operand(cursor)?),
            _ => Op::Unreachable,
        })
    }

    fn phi(&mut self, cursor: &mut Cursor<'t>) -> Result<Op<'t>> {
        let ty = self.ty(cursor)?;
        let mut incoming = Vec::new();
        while cursor.eat("[") || cursor.eat(", [") {
            let value = self.scope.value(cursor, &ty)?;
            incoming.push((self.label(cursor)?, value));
            cursor.expect("]")?;
        }
        Ok(Op::Phi(ty, incoming))
    }

    fn call(&mut self, cursor: &mut Cursor<'t>, invoke: bool) -> Result<Call<'t>> {
        let returns = self.ty(cursor)?;
        // This skips the parameter types that the call of a variadic function has.
        cursor.skip_parentheses();
        let callee = if cursor.eat_word("asm") {
            while !cursor.word().is_empty() {}
            let template = cursor.quoted()?;
            cursor.expect(",")?;
            cursor.quoted()?;
            Callee::Assembly(template)
        } else {
            Callee::Pointer(self.scope.value(cursor, &Type::Pointer)?)
        };
        cursor.expect("(")?;
        let mut position = 0;
        let mut copied = Vec::new();
        let arguments = cursor.list(")", |cursor| {
            let mut lookahead = *cursor;
            if let Some((_, ty)) = lookahead.skip_item().split_once(" byval(") {
                copied.push((position, self.ty(&mut Cursor::new(ty))?.size()));
            }
            position += 1;
            self.scope.operand(cursor)
        })?;
        let mut continues = None;
        if invoke {
            let (_, labels) = cursor.rest().split_once("to label").ok_or(cursor.unparsed())?;
            *cursor = Cursor::new(labels);
            continues = Some((self.label(cursor)?, self.label(cursor)?));
        }
        Ok(Call { callee, arguments, copied, returns, continues })
    }

    fn ty(&self, cursor: &mut Cursor<'t>) -> Result<Type> {
        self.scope.module.ty(cursor)
    }

    /// Two values that share one type.
    fn pair(&mut self, cursor: &mut Cursor<'t>) -> Result<(Operand, Operand)> {
        let left = self.scope.operand(cursor)?;
        cursor.expect(",")?;
        let right = Operand { value: self.scope.value(cursor, &left.ty)?, ty: left.ty.clone() };
        Ok((left, right))
    }

    fn operands<const N: usize>(&mut self, cursor: &mut Cursor<'t>) -> Result<[Operand; N]> {
        let mut operands = Vec::with_capacity(N);
        for _ in 0..N {
            cursor.eat(",");
            operands.push(self.scope.operand(cursor)?);
        }
        operands.try_into().map_err(|_| cursor.unparsed())
    }
}
