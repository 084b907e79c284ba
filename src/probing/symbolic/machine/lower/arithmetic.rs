//! Instructions that only compute. On vectors they work lane by lane.

use std::ops::Range;

use super::{Lowering, ScalarRow, scalars, width};
use crate::probing::ir::{Address, Binary, Cast, Op, Operand, Predicate, Type, Value};
use crate::probing::symbolic::machine::code::ScalarRef;
use crate::probing::symbolic::term::{Float, Kind, Operator, ones};

/// Arithmetic is modelled for `f32` and `f64`.
pub fn float_width(ty: &Type) -> Option<u8> {
    width(ty).filter(|width| matches!(width, 32 | 64))
}

fn is_float(ty: &Type) -> bool {
    matches!(ty, Type::Float(_)) || matches!(ty, Type::Vector(_, lane) if is_float(lane))
}

/// Where a member's scalars are in the row of its aggregate.
fn member_range(mut ty: &Type, path: &[u64]) -> Option<Range<usize>> {
    let mut start = 0;
    for &index in path {
        for earlier in 0..index {
            let (_, member) = ty.member(earlier)?;
            start += scalars(member)?.len();
        }
        (_, ty) = ty.member(index)?;
    }
    Some(start..start + scalars(ty)?.len())
}

fn lane_number(index: &Operand) -> Option<usize> {
    match index.value {
        Value::Bits(lane) => Some(lane as usize),
        Value::Undefined => Some(0),
        _ => None,
    }
}

fn binary_operator(binary: Binary, ty: &Type) -> Option<Operator> {
    let float = |name| Some(Kind::Float(Float::named(name)?).at(float_width(ty)?));
    let kind = match binary {
        Binary::Add => Kind::Add,
        Binary::Sub => Kind::Sub,
        Binary::Mul => Kind::Mul,
        Binary::UDiv => Kind::UDiv,
        Binary::SDiv => Kind::SDiv,
        Binary::URem => Kind::URem,
        Binary::SRem => Kind::SRem,
        Binary::Shl => Kind::Shl,
        Binary::LShr => Kind::LShr,
        Binary::AShr => Kind::AShr,
        Binary::And => Kind::And,
        Binary::Or => Kind::Or,
        Binary::Xor => Kind::Xor,
        Binary::FAdd => return float("fadd"),
        Binary::FSub => return float("fsub"),
        Binary::FMul => return float("fmul"),
        Binary::FDiv => return float("fdiv"),
        Binary::FRem => return float("frem"),
    };
    Some(kind.at(width(ty)?))
}

impl Lowering<'_, '_> {
    pub(super) fn arithmetic(&mut self, op: &Op<'_>) -> Option<ScalarRow> {
        match op {
            Op::Address(address) => self.address(address).map(|address| vec![address]),
            Op::Binary(binary, a, b) => self.each_lane(binary_operator(*binary, &a.ty)?, &[a, b]),
            Op::Compare(predicate, a, b) => {
                let compare = if is_float(&a.ty) { Self::compare_floats } else { Self::compare };
                let width = width(&a.ty)?;
                let lanes = self.operand(a)?.into_iter();
                let lanes = lanes.zip(self.operand(b)?);
                lanes.map(|(a, b)| compare(self, *predicate, width, [a, b])).collect()
            }
            Op::Negate(value) => {
                let width = width(&value.ty)?;
                let sign = self.constant(1 << (width - 1));
                let row = self.operand(value)?;
                Some(row.iter().map(|&x| self.compute(Kind::Xor.at(width), &[x, sign])).collect())
            }
            Op::Cast(cast, value, to) => self.cast(*cast, value, to),
            Op::Freeze(value) => self.operand(value),
            Op::Select { condition, then, otherwise } => {
                let conditions = self.operand(condition)?;
                let widths = scalars(&then.ty)?;
                let pairs = self.operand(then)?.into_iter().zip(self.operand(otherwise)?);
                let lanes = pairs.zip(widths).zip(conditions.into_iter().cycle());
                let select = |(((a, b), (_, width)), condition)| {
                    self.compute(Kind::Select.at(width), &[condition, a, b])
                };
                Some(lanes.map(select).collect())
            }
            _ => self.rearrange(op),
        }
    }

    /// Lowers an instruction that only moves members or lanes about, which needs no steps.
    fn rearrange(&mut self, op: &Op<'_>) -> Option<ScalarRow> {
        match op {
            Op::ExtractValue { aggregate, path } => {
                Some(self.operand(aggregate)?.get(member_range(&aggregate.ty, path)?)?.to_vec())
            }
            Op::InsertValue { aggregate, member, path } => {
                let mut row = self.operand(aggregate)?;
                let member = self.operand(member)?;
                row.get_mut(member_range(&aggregate.ty, path)?)?.copy_from_slice(&member);
                Some(row)
            }
            Op::ExtractElement { vector, index } => {
                Some(vec![*self.operand(vector)?.get(lane_number(index)?)?])
            }
            Op::InsertElement { vector, lane, index } => {
                let mut row = self.operand(vector)?;
                *row.get_mut(lane_number(index)?)? = self.scalar(lane)?;
                Some(row)
            }
            Op::Shuffle { first, second, mask } => {
                let both = [self.operand(first)?, self.operand(second)?].concat();
                match &mask.value {
                    Value::Aggregate(lanes) => {
                        lanes.iter().map(|lane| both.get(lane_number(lane)?).copied()).collect()
                    }
                    _ => Some(vec![both[0]; scalars(&mask.ty)?.len()]),
                }
            }
            _ => None,
        }
    }

    fn each_lane(&mut self, operator: Operator, operands: &[&Operand]) -> Option<ScalarRow> {
        let rows = operands.iter().map(|operand| self.operand(operand));
        let rows = rows.collect::<Option<Vec<ScalarRow>>>()?;
        let lanes = (0..rows.first()?.len()).map(|lane| {
            let operands: Option<ScalarRow> =
                rows.iter().map(|row| row.get(lane).copied()).collect();
            Some(self.compute(operator, &operands?))
        });
        lanes.collect()
    }

    fn address(&mut self, Address { base, offset, scaled }: &Address) -> Option<ScalarRef> {
        let mut address = match self.scalar(base)? {
            ScalarRef::Slot(slot) if *offset < 1 << 20 => {
                ScalarRef::Slot(slot.checked_add(*offset as u32)?)
            }
            base if *offset == 0 => base,
            base => self.with_constant(Kind::Add.at(64), base, (*offset).into()),
        };
        for (index, stride) in scaled {
            let mut bytes = self.scalar(index)?;
            let width = width(&index.ty)?;
            if width != 64 {
                let kind = if width < 64 { Kind::SignExtend } else { Kind::Extract(0) };
                bytes = self.compute(kind.between(width, 64), &[bytes]);
            }
            if *stride != 1 {
                bytes = self.with_constant(Kind::Mul.at(64), bytes, (*stride).into());
            }
            address = self.compute(Kind::Add.at(64), &[address, bytes]);
        }
        Some(address)
    }

    pub(super) fn with_constant(&mut self, operator: Operator, a: ScalarRef, b: u128) -> ScalarRef {
        let b = self.constant(b);
        self.compute(operator, &[a, b])
    }

    fn not(&mut self, condition: ScalarRef) -> ScalarRef {
        self.with_constant(Kind::Xor.at(1), condition, 1)
    }

    fn compare(
        &mut self,
        predicate: Predicate,
        width: u8,
        [a, b]: [ScalarRef; 2],
    ) -> Option<ScalarRef> {
        let Predicate { less, equal, greater, signed, .. } = predicate;
        let below = if signed { Kind::Slt } else { Kind::Ult }.at(width);
        // Either one relation is allowed, or one is forbidden.
        let (odd_one, allowed) = match (less, equal, greater) {
            _ if less == equal && equal == greater => return Some(self.constant(less.into())),
            _ if less == greater => (self.compute(Kind::Eq.at(width), &[a, b]), equal),
            _ if equal == greater => (self.compute(below, &[a, b]), less),
            _ => (self.compute(below, &[b, a]), greater),
        };
        Some(if allowed { odd_one } else { self.not(odd_one) })
    }

    /// Floats compare as integers of their sign and magnitude, which the solver can reason about.
    fn compare_floats(
        &mut self,
        predicate: Predicate,
        width: u8,
        pair: [ScalarRef; 2],
    ) -> Option<ScalarRef> {
        let infinity = self.constant(match width {
            32 => f32::INFINITY.to_bits().into(),
            64 => f64::INFINITY.to_bits().into(),
            _ => return None,
        });
        let [(a, a_is_nan), (b, b_is_nan)] = pair.map(|float| {
            let magnitude = self.with_constant(Kind::And.at(width), float, ones(width) >> 1);
            let negative = self.compute(Kind::Slt.at(width), &[float, ScalarRef::ZERO]);
            let negated = self.compute(Kind::Sub.at(width), &[ScalarRef::ZERO, magnitude]);
            let rank = self.compute(Kind::Select.at(width), &[negative, negated, magnitude]);
            (rank, self.compute(Kind::Ult.at(width), &[infinity, magnitude]))
        });
        let holds = self.compare(Predicate { signed: true, ..predicate }, width, [a, b])?;
        let unordered = self.compute(Kind::Or.at(1), &[a_is_nan, b_is_nan]);
        Some(if predicate.unordered {
            self.compute(Kind::Or.at(1), &[holds, unordered])
        } else {
            let ordered = self.not(unordered);
            self.compute(Kind::And.at(1), &[holds, ordered])
        })
    }

    pub(super) fn cast(&mut self, cast: Cast, value: &Operand, to: &Type) -> Option<ScalarRow> {
        let from = &value.ty;
        let float = |float, widths: [Option<u8>; 2]| {
            Some(Kind::Float(float).between(widths[0]?, widths[1]?))
        };
        let operator = match cast {
            Cast::Resize | Cast::Reinterpret if width(from)? == width(to)? => {
                return self.operand(value);
            }
            Cast::Reinterpret => {
                let row = self.operand(value)?;
                return self.repack(&row, width(from)?, width(to)?);
            }
            Cast::Resize => Operator::resize(width(from)?, width(to)?),
            Cast::SignExtend => Kind::SignExtend.between(width(from)?, width(to)?),
            Cast::FloatResize => float(Float::Resize, [float_width(from), float_width(to)])?,
            Cast::FloatToUnsigned | Cast::FloatToSigned => {
                let signed = cast == Cast::FloatToSigned;
                float(Float::ToInteger { signed }, [float_width(from), width(to)])?
            }
            Cast::UnsignedToFloat | Cast::SignedToFloat => {
                let signed = cast == Cast::SignedToFloat;
                float(Float::FromInteger { signed }, [width(from), float_width(to)])?
            }
        };
        self.each_lane(operator, &[value])
    }

    /// The same bits in lanes of another width.
    pub(super) fn repack(&mut self, row: &[ScalarRef], from: u8, to: u8) -> Option<ScalarRow> {
        let mut packed = ScalarRow::new();
        if from.is_multiple_of(to) {
            for &lane in row {
                for part in 0..from / to {
                    packed.push(self.compute(Kind::Extract(part * to).between(from, to), &[lane]));
                }
            }
        } else if to.is_multiple_of(from) {
            for parts in row.chunks((to / from).into()) {
                let mut joined = parts[0];
                for (count, &high) in (1_u8..).zip(&parts[1..]) {
                    let concat = Kind::Concat.between(count * from, (count + 1) * from);
                    joined = self.compute(concat, &[joined, high]);
                }
                packed.push(joined);
            }
        }
        (!packed.is_empty()).then_some(packed)
    }
}
