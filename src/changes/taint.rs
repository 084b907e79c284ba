//! A name whose meaning may have changed, and the code that can see it.
//!
//! Names are not resolved: two visible items of one name count as one, which can only add tests.

use super::code::Code;
use crate::model::Suite;
use crate::syntax::{Audience, Kind, Unit};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Taint {
    pub name: String,
    /// The file that defines it.
    pub origin: String,
    pub audience: Audience,
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Role {
    /// A function, which cannot be the start of a path.
    Function,
    /// A `const fn` whose counters see every call, except those inside the compiler.
    AtCompileTime,
    Any,
}

impl Taint {
    /// Whether `unit`, in `file`, may depend on this name.
    pub fn reaches(&self, code: &Code<'_>, suite: &Suite, file: &str, unit: &Unit) -> bool {
        if !unit.mentions.names.contains(&self.name) {
            return false;
        }
        match &unit.kind {
            Kind::Import { source }
                if self.role != Role::Any && source.as_ref() != Some(&self.name) =>
            {
                false
            }
            // A macro's names are resolved where it is used.
            Kind::Macro { .. } => true,
            _ => self.is_visible(code, suite, file, unit),
        }
    }

    fn is_visible(&self, code: &Code<'_>, suite: &Suite, file: &str, unit: &Unit) -> bool {
        let origin = self.origin.as_str();
        match &self.audience {
            Audience::Anyone => true,
            Audience::Module(module) if file == origin => unit.module.starts_with(module),
            Audience::Module(module) => {
                // An included file shares the module of the file that includes it.
                let includes_origin = code.files_with("include").contains(&file)
                    && code.children(file).contains(&origin);
                includes_origin
                    || code.has_files_below(origin, module) && code.subtree(origin).contains(file)
            }
            Audience::Dependents => code
                .layout
                .owner(file)
                .zip(code.layout.owner(origin))
                .is_none_or(|(user, owner)| {
                    suite.depends_on(&user.name, &owner.name)
                        || user.roots.iter().any(|(root, _)| code.subtree(root).contains(origin))
                }),
        }
    }
}
