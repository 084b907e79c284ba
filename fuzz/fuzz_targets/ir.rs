//! LLVM IR, with each symbol parsed as an analysis would ask for it.
#![no_main]

use covrel_fuzz::ir::{Module, SymbolKind};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(module) = Module::new(text) else { return };
    for id in module.ids() {
        assert!(module.references(id).all(|other| other.index() < module.symbols.len()));
        if module[id].kind != SymbolKind::Function {
            let _ = module.variable(id).map(|variable| variable.ty.size());
        } else if let Ok(function) = module.function(id) {
            let instructions = function.blocks.iter().flat_map(|block| &block.instructions);
            for location in instructions.filter_map(|instruction| instruction.location) {
                module.location(location);
            }
        }
    }
});
