//! Expressions over the bytes of the input. Equal expressions are one [`Term`], in all runs.

mod bits;
mod byte_set;
mod cone;
mod float;
mod operator;

pub use bits::{ones, signed};
pub use byte_set::ByteSet;
pub use cone::{Cone, Gate};
pub use float::Float;
pub use operator::{Bounds, Kind, Operator};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Term(pub u32);

impl Term {
    /// Stands for a missing operand, and for the term of a value that no input affects.
    pub const NONE: Self = Self(0);
}

/// What a run computed, and how that follows from the input.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Scalar {
    pub bits: u128,
    pub term: Term,
}

impl Scalar {
    pub const NONE: Self = Self { bits: 0, term: Term::NONE };

    pub fn fixed(bits: impl Into<u128>) -> Self {
        Self { bits: bits.into(), term: Term::NONE }
    }

    pub fn is_fixed(self) -> bool {
        self.term == Term::NONE
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// The value is in two halves, which keeps nodes small.
    Constant {
        halves: [u64; 2],
        width: u8,
    },
    /// The byte of the input at this offset.
    Input(u32),
    Apply(Operator, [Term; 3]),
}

/// The bytes of the input that a term depends on.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Support {
    /// Terms without a common bit here share no field of the input.
    pub fields: u64,
    /// The offset of the byte, if there is exactly one.
    pub only: Option<u32>,
}

struct TermEntry {
    node: Node,
    bounds: Bounds,
    /// The value is the same as that of this many of its bits, extended with their sign.
    signed_bits: u8,
    support: Support,
}

pub struct Terms {
    entries: Vec<TermEntry>,
    ids: FxHashMap<Node, Term>,
    truth_tables: FxHashMap<Term, ByteSet>,
    /// How many gates have been evaluated for them.
    pub work: u64,
}

impl Terms {
    pub fn new() -> Self {
        let mut terms = Self {
            entries: Vec::new(),
            ids: Default::default(),
            truth_tables: Default::default(),
            work: 0,
        };
        terms.constant(0, 0);
        terms
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn node(&self, term: Term) -> Node {
        self.entries[term.0 as usize].node
    }

    pub fn bounds(&self, term: Term) -> Bounds {
        self.entries[term.0 as usize].bounds
    }

    pub fn support(&self, term: Term) -> Support {
        self.entries[term.0 as usize].support
    }

    pub fn width(&self, term: Term) -> u8 {
        match self.node(term) {
            Node::Constant { width, .. } => width,
            Node::Input(_) => 8,
            Node::Apply(operator, _) => operator.to,
        }
    }

    /// The value of a constant.
    pub fn value(&self, term: Term) -> Option<u128> {
        let Bounds { least, greatest } = self.bounds(term);
        (least == greatest).then_some(least)
    }

    fn intern(&mut self, node: Node, bounds: Bounds, signed_bits: u8, support: Support) -> Term {
        *self.ids.entry(node).or_insert_with(|| {
            self.entries.push(TermEntry { node, bounds, signed_bits, support });
            Term(self.entries.len() as u32 - 1)
        })
    }

    pub fn constant(&mut self, value: u128, width: u8) -> Term {
        let node = Node::Constant { halves: [value as u64, (value >> 64) as u64], width };
        let bounds = Bounds::new(value, value);
        self.intern(node, bounds, bounds.signed_bits(width), Support::default())
    }

    /// The byte at `offset`, which belongs to the field with the number `field`.
    pub fn input(&mut self, offset: u32, field: usize) -> Term {
        let support = Support { fields: 1 << (field % 64), only: Some(offset) };
        self.intern(Node::Input(offset), Bounds::new(0, 255), 8, support)
    }

    /// Applies an operator to values, and to their terms if they have any.
    #[inline]
    pub fn compute(&mut self, operator: Operator, operands: [Scalar; 3]) -> Scalar {
        let [a, b, c] = operands;
        let bits = operator.evaluate([a.bits, b.bits, c.bits]);
        let fixed = a.is_fixed() && b.is_fixed() && c.is_fixed();
        Scalar { bits, term: if fixed { Term::NONE } else { self.term_of(operator, operands) } }
    }

    fn term_of(&mut self, operator: Operator, operands: [Scalar; 3]) -> Term {
        let widths = operator.operand_widths();
        let operands = [0, 1, 2].map(|n| match operands[n] {
            Scalar { bits, term: Term::NONE } if widths[n] > 0 => self.constant(bits, widths[n]),
            Scalar { term, .. } => term,
        });
        let term = self.apply(operator, operands);
        if self.value(term).is_some() { Term::NONE } else { term }
    }

    pub fn binary(&mut self, kind: Kind, a: Term, b: Term) -> Term {
        self.apply(kind.at(self.width(a)), [a, b, Term::NONE])
    }

    pub fn with_constant(&mut self, kind: Kind, a: Term, b: u128) -> Term {
        let b = self.constant(b, self.width(a));
        self.binary(kind, a, b)
    }

    pub fn not(&mut self, condition: Term) -> Term {
        self.with_constant(Kind::Xor, condition, 1)
    }

    pub fn extract(&mut self, term: Term, lowest: u8, width: u8) -> Term {
        let operator = Kind::Extract(lowest).between(self.width(term), width);
        self.apply(operator, [term, Term::NONE, Term::NONE])
    }

    pub fn apply(&mut self, operator: Operator, operands: [Term; 3]) -> Term {
        if let [Some(a), Some(b), Some(c)] = operands.map(|term| self.value(term)) {
            return self.constant(operator.evaluate([a, b, c]), operator.to);
        }
        if let Some(simpler) = self.simplify(operator, operands) {
            return simpler;
        }
        let signed_bits = operands.map(|term| self.entries[term.0 as usize].signed_bits);
        let needed = operator.signed_bits(signed_bits);
        let needed = needed.and_then(|bits| u8::try_from(bits).ok()).unwrap_or(u8::MAX);
        let tests_overflow = matches!(
            operator.kind,
            Kind::SAddOverflows | Kind::SSubOverflows | Kind::SMulOverflows
        );
        if tests_overflow && needed <= operator.from {
            return self.constant(0, 1);
        }
        let bounds = operator.bounds(operands.map(|term| self.bounds(term)));
        if bounds.least == bounds.greatest {
            return self.constant(bounds.least, operator.to);
        }
        let supports =
            operands.iter().map(|&term| self.support(term)).filter(|support| support.fields != 0);
        let support = supports.reduce(|a, b| Support {
            fields: a.fields | b.fields,
            only: a.only.filter(|_| a.only == b.only),
        });
        let signed_bits = bounds.signed_bits(operator.to).min(needed);
        self.intern(
            Node::Apply(operator, operands),
            bounds,
            signed_bits,
            support.unwrap_or_default(),
        )
    }

    fn simplify(&mut self, operator: Operator, [a, b, c]: [Term; 3]) -> Option<Term> {
        use Kind::*;
        let Operator { kind, from, to } = operator;
        Some(match (kind, self.value(a), self.value(b)) {
            (Extract(lowest), ..) => return self.simplify_extract(a, lowest, to),
            (Select, Some(0), _) => c,
            (Select, Some(_), _) => b,
            (Select, ..) if b == c => b,
            (Concat, _, Some(0)) => self.apply(ZeroExtend.between(from, to), [a, c, c]),
            (Add | Mul | And | Or | Xor | Eq, Some(_), _) => self.binary(kind, b, a),
            (Add | Sub | Or | Xor | Shl | LShr | AShr, _, Some(0)) | (Mul | UDiv, _, Some(1)) => a,
            (And, _, Some(mask)) if mask == ones(from) => a,
            (And | Or, ..) if a == b => a,
            (Eq | Sub | Xor | Ult | Slt, ..) if a == b => self.constant((kind == Eq).into(), to),
            (Add | Xor, _, Some(outer)) => match self.node(a) {
                Node::Apply(same, [x, inner, _]) if same == operator => {
                    self.with_constant(kind, x, operator.evaluate([self.value(inner)?, outer, 0]))
                }
                _ => return None,
            },
            _ => return None,
        })
    }

    /// Bytes that were packed into a word come out as themselves.
    fn simplify_extract(&mut self, whole: Term, lowest: u8, width: u8) -> Option<Term> {
        if width == self.width(whole) {
            return Some(whole);
        }
        let Node::Apply(Operator { kind, from, .. }, [a, b, _]) = self.node(whole) else {
            return None;
        };
        Some(match kind {
            Kind::Extract(inner) => self.extract(a, inner + lowest, width),
            Kind::Concat | Kind::ZeroExtend | Kind::SignExtend if lowest + width <= from => {
                self.extract(a, lowest, width)
            }
            Kind::Concat if lowest >= from => self.extract(b, lowest - from, width),
            _ => return None,
        })
    }

    /// The values of its one byte for which a condition holds.
    pub fn truth_table(&mut self, condition: Term) -> ByteSet {
        if let Some(table) = self.truth_tables.get(&condition) {
            return *table;
        }
        let cone = Cone::new(self, &[condition]);
        self.work += 256 * cone.gates.len() as u64;
        let mut values = Vec::new();
        let table = ByteSet::of(|byte| {
            cone.evaluate(|_| byte, &mut values);
            cone.holds(&values)
        });
        self.truth_tables.insert(condition, table);
        table
    }
}
