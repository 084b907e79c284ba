//! A function's body: its blocks, and the debug records that name its variables.

use rustc_hash::FxHashMap;

use super::body::{BlockId, Body};
use super::cursor::Cursor;
use super::value::{Scope, skip_attributes};
use super::{Local, MetadataId, Module, Op, Operand, Result, Type};

#[derive(Debug)]
pub struct Function<'t> {
    /// Parameter `n` is `Local(n)`.
    pub parameters: Vec<Type>,
    /// Whether the first parameter is where the result goes (`sret`).
    pub returns_in_place: bool,
    /// The name of each [`Local`].
    pub locals: Vec<&'t str>,
    pub blocks: Vec<Block<'t>>,
    pub records: Vec<Record>,
    pub subprogram: Option<MetadataId>,
}

#[derive(Debug, Default)]
pub struct Block<'t> {
    pub instructions: Vec<Instruction<'t>>,
}

#[derive(Debug)]
pub struct Instruction<'t> {
    pub result: Option<Local>,
    pub op: Op<'t>,
    pub location: Option<MetadataId>,
}

/// A `#dbg_declare`, whose operand is the address of a source variable.
#[derive(Debug)]
pub struct Record {
    pub address: Operand,
    pub variable: MetadataId,
    pub location: MetadataId,
}

pub(super) fn parse<'t>(module: &Module<'t>, text: &'t str) -> Result<Function<'t>> {
    let (header, lines) = text.split_once('\n').unwrap_or((text, ""));
    let mut body = Body { scope: Scope::new(module), labels: FxHashMap::default() };
    let parameters = body.parameters(header)?;
    let statements = statements(lines);
    let mut blocks = Vec::new();
    if statements.first().is_some_and(|first| label(first).is_none()) {
        blocks.push(Block::default());
    }
    for name in statements.iter().filter_map(|statement| label(statement)) {
        body.labels.insert(name, BlockId((blocks.len() + body.labels.len()) as u32));
    }
    let mut records = Vec::new();
    for statement in statements {
        let mut cursor = Cursor::new(statement);
        if label(statement).is_some() {
            blocks.push(Block::default());
        } else if cursor.eat("#dbg_declare(") {
            records.extend(body.record(cursor).ok());
        } else if !cursor.at("#dbg_")
            && let Some(block) = blocks.last_mut()
        {
            block.instructions.push(body.instruction(cursor)?);
        }
    }
    let mut locals = vec![""; body.scope.locals.len()];
    for (name, local) in body.scope.locals {
        locals[local.index()] = name;
    }
    let returns_in_place = header.contains(" sret(");
    let subprogram = attachment(header);
    Ok(Function { parameters, returns_in_place, locals, blocks, records, subprogram })
}

/// Labels, instructions and records. `invoke`, `switch` and `landingpad` span several lines.
fn statements(lines: &str) -> Vec<&str> {
    let mut spans: Vec<std::ops::Range<usize>> = Vec::new();
    let mut end = 0;
    for line in lines.split_inclusive('\n') {
        let start = end;
        end += line.len();
        let continues = line.starts_with("  ]")
            || (line.starts_with("    ") && !line.trim_ascii_start().starts_with('#'));
        match spans.last_mut() {
            Some(span) if continues => span.end = end,
            _ if line.trim_ascii().is_empty() || line.starts_with(';') => {}
            _ => spans.push(start..end),
        }
    }
    spans.into_iter().map(|span| lines[span].trim_ascii_end()).collect()
}

fn label(statement: &str) -> Option<&str> {
    match statement.as_bytes().first()? {
        b' ' => None,
        b'"' => Cursor::new(statement).quoted().ok(),
        _ => Some(Cursor::new(statement).word()),
    }
}

/// The `!dbg` node that is attached to an instruction, a function or a variable.
pub(super) fn attachment(text: &str) -> Option<MetadataId> {
    let (_, number) = text.rsplit_once(" !dbg !")?;
    Cursor::new(number).number().ok().map(MetadataId)
}

impl<'t> Body<'_, 't> {
    fn parameters(&mut self, header: &'t str) -> Result<Vec<Type>> {
        let mut cursor = Cursor::new(&header[header.find('@').unwrap_or(0)..]);
        cursor.name('@')?;
        cursor.expect("(")?;
        cursor.list(")", |cursor| {
            let ty = self.scope.module.ty(cursor)?;
            skip_attributes(cursor);
            self.scope.local(cursor.name('%')?);
            Ok(ty)
        })
    }

    fn instruction(&mut self, mut cursor: Cursor<'t>) -> Result<Instruction<'t>> {
        let mut result = None;
        if cursor.at("%") {
            result = Some(self.scope.local(cursor.name('%')?));
            cursor.expect("=")?;
        }
        let text = cursor.rest();
        let op = self.op(&mut cursor).unwrap_or(Op::Unknown(text));
        Ok(Instruction { result, op, location: attachment(text) })
    }

    fn record(&mut self, mut cursor: Cursor<'t>) -> Result<Record> {
        let address = self.scope.operand(&mut cursor)?;
        cursor.expect(", !")?;
        let variable = MetadataId(cursor.number()?);
        cursor.expect(",")?;
        cursor.skip_item();
        cursor.expect(", !")?;
        Ok(Record { address, variable, location: MetadataId(cursor.number()?) })
    }
}
