//! A digest of all that a scope is worked out from, so that a saved one is never out of date.

use super::ScopeContext;
use crate::error::Result;
use crate::passes::inputs;
use crate::text;
use crate::toolchain::secret;

/// Raised when the same source comes to give another scope, so that saved ones are worked out again.
const RULES: u32 = 4;

pub fn of(context: &ScopeContext<'_>) -> Result<String> {
    let ScopeContext { workspace, request, definition, entities, .. } = *context;
    // Cargo.lock stands for the packages that come from a registry or from git.
    let mut source = inputs::scan(workspace, [])?;
    let places = context.functions().iter().flat_map(|function| &function.place);
    let words = definition.workload().iter().flat_map(|command| &command.get_ref().0);
    let named = places.map(|place| &*place.path).chain(words.map(String::as_str));
    inputs::add_files(&mut source, workspace, named)?;

    // There is no telling which other files a workload or a build script reads.
    let mut targets = workspace.members().iter().flat_map(|member| &member.targets);
    if definition.workload().is_empty() && !targets.any(|target| target.is_custom_build()) {
        source.hashes.retain(|path, _| source.texts.contains_key(path));
    }
    let version = (env!("CARGO_PKG_VERSION"), RULES);
    let target = std::env::var("CARGO_BUILD_TARGET").ok();
    let keys = (definition.keys, format!("{:?}", definition.operations()?.list));
    let digested = (version, keys, request, entities, target, source.version(secret::key()));
    Ok(text::digest(serde_json::to_vec(&digested).expect("the model serializes")))
}
