//! Functions of the standard library whose results follow from more than the input, and the model
//! of its hash tables.
//!
//! A table's keys all hash to zero, so a lookup is decided by comparing keys alone. That stands for
//! every seed, as long as nothing shows the order of the keys or how often they were compared.

use super::Machine;
use crate::llvm::symbol;
use crate::probing::symbolic::obstacle::Obstacle;

const TABLE_ORDER: &str = "the order of a `HashMap` or a `HashSet`";
/// The methods of tables and their entries whose results are the same for every seed.
const ORDER_FREE: &str = "new default with_capacity with_hasher with_capacity_and_hasher from \
    from_iter extend reserve clear clone len is_empty insert replace get get_mut get_key_value \
    index contains contains_key remove remove_entry take entry map_entry key into_mut and_modify \
    or_insert or_insert_with or_insert_with_key or_default";
/// The methods of its keys and values that a table calls, in an order that depends on the seed.
const CALLED_BY_TABLES: &str = "eq ne hash borrow clone drop";
/// An input stands for every vector or string with its contents, whatever room that has left.
const CAPACITY: &str = "capacity spare_capacity_mut split_at_spare_mut push_within_capacity \
    into_raw_parts as_slices as_mut_slices";
const ADDRESS: &str = "addr expose_provenance align_offset align_to align_to_mut is_aligned";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Role {
    #[default]
    Ordinary,
    /// Its result shows what a message calls this.
    Reveals(&'static str),
    /// Like `Reveals`, but libraries call it only to choose among ways to one result.
    RevealsToMeasured(&'static str),
    UsesTable,
    CalledByTables,
    HashesKey,
    /// Gives a hasher its random seed.
    BuildsHasher,
    FeedsHasher,
}

/// What the frames below a call are doing.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Within {
    #[default]
    Nothing,
    Table,
    KeyHash,
}

impl Role {
    pub fn of(symbol: &str, is_measured: bool) -> Self {
        let path = symbol::path(symbol);
        let name = symbol::last_segment(&path);
        let is_one_of = |names: &str| names.split(' ').any(|listed| listed == name);
        let is_below = |modules: &[&str]| {
            modules.iter().any(|module| path.trim_start_matches(['<', '&']).starts_with(module))
        };
        if is_measured {
            if is_one_of(CALLED_BY_TABLES) { Self::CalledByTables } else { Self::Ordinary }
        } else if path.contains("std::collections::hash::") && !name.starts_with('{') {
            if is_one_of(ORDER_FREE) { Self::UsesTable } else { Self::Reveals(TABLE_ORDER) }
        } else if is_below(&["hashbrown::"]) && name == "drop" {
            Self::UsesTable
        } else if name == "hash_one" {
            Self::HashesKey
        } else if is_below(&["std::hash::random::RandomState"]) && name == "build_hasher" {
            Self::BuildsHasher
        } else if is_below(&["std::hash::random::DefaultHasher as core::hash::Hasher"]) {
            Self::FeedsHasher
        } else if is_below(&["alloc::vec::", "alloc::string::", "alloc::collections::"])
            && is_one_of(CAPACITY)
        {
            Self::Reveals("the spare capacity of a vector or a string")
        } else if is_below(&["core::", "*", "["]) && is_one_of(ADDRESS) {
            Self::RevealsToMeasured("an address")
        } else if is_below(&["std_detect::"]) || name.starts_with("__cpuid") {
            Self::RevealsToMeasured("the processor's extensions")
        } else {
            Self::Ordinary
        }
    }
}

impl Machine<'_> {
    /// Notes what a call in this role reveals. Returns what the callee runs within, or `None` if it
    /// is to do nothing and return zero.
    pub(super) fn admit(&mut self, role: Role, is_measured: bool) -> Option<Within> {
        let caller = self.frames.last();
        let within = caller.map(|caller| caller.within).unwrap_or_default();
        let is_from_measured = caller.is_some_and(|caller| caller.routine.is_measured());
        let revealed = match (role, within) {
            (Role::FeedsHasher, Within::KeyHash) => return None,
            (Role::UsesTable, _) => return Some(Within::Table),
            (Role::HashesKey, Within::Table) => return Some(Within::KeyHash),
            (Role::BuildsHasher, Within::Nothing | Within::Table) => Some("a hasher's random seed"),
            (Role::CalledByTables, Within::Table | Within::KeyHash) => Some(TABLE_ORDER),
            (Role::Reveals(what), _) => Some(what),
            (Role::RevealsToMeasured(what), _) => is_from_measured.then_some(what),
            _ => None,
        };
        if let Some(what) = revealed {
            self.doubt(Obstacle::reading(what));
        }
        Some(if is_measured { Within::Nothing } else { within })
    }

    /// Whether the random numbers that are being asked for are only the seed of a hasher.
    pub(super) fn is_seeding_hasher(&self) -> bool {
        let mut names = self.frames.iter().map(|frame| self.program.module[frame.symbol].name);
        names.any(|name| name.contains("hashmap_random_keys"))
    }
}
