//! From the roots that we want to the orders for one call of cargo.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use super::blueprint::Blueprint;
use super::standing::{Standing, Standings};
use crate::model::{BuildSpec, CrateKind, Target, TestKind};
use crate::passes::log::Logs;
use crate::passes::proofs::Proof;
use crate::toolchain::skipping::{Note, Orders, RootOrder};
use crate::toolchain::unit_graph::{Root, RootKind, UnitId};
use crate::toolchain::workspace::Workspace;

/// The roots that the next build must make, by their positions in the graph.
#[derive(Clone, Default, PartialEq)]
pub struct WantedRoots {
    pub compiled: BTreeSet<usize>,
    /// The compiled roots that must also be linked, as their tests are going to run.
    pub linked: BTreeSet<usize>,
    /// Whether a test may use any program or library of the build.
    pub has_all_programs: bool,
}

/// Tells the wrapper which crates to compile and which to decline, and cargo which targets to look at.
pub fn orders(
    workspace: &Workspace,
    build: &BuildSpec,
    blueprint: &Blueprint,
    standings: &Standings,
    wanted: &WantedRoots,
    logs: &Logs,
) -> Orders {
    let graph = &blueprint.graph;
    let mut orders = Orders { triples: graph.triples.clone(), ..Orders::default() };
    // The roots whose libraries are compiled, to compare them or to show their errors.
    let mut involved = Vec::new();
    let mut to_compile = Vec::new();
    for (position, (root, standing)) in graph.roots.iter().zip(&standings.all).enumerate() {
        let is_wanted = wanted.compiled.contains(&position)
            || wanted.has_all_programs && root.kind == RootKind::Program;
        let is_untouched = matches!(standing, Standing::Proved(Proof::Inputs, _));
        if is_wanted || !is_untouched || wanted.has_all_programs {
            involved.push(root);
        }
        if root.kind == RootKind::Libraries {
            continue;
        }
        if is_wanted {
            to_compile.push(root);
        }
        let may_stay_unlinked =
            is_wanted && root.kind == RootKind::TestBinary && !wanted.linked.contains(&position);
        orders.roots.push(RootOrder {
            id: root.id.clone(),
            package: root.package.clone(),
            source: root.source.clone(),
            crate_name: root.crate_name.clone(),
            is_test: root.kind == RootKind::TestBinary,
            is_declined: !is_wanted,
            has_words: has_words(standing),
            expectation: may_stay_unlinked
                .then(|| standings.expectation(blueprint, position, logs))
                .flatten(),
        });
    }

    let units: BTreeSet<UnitId> = involved.iter().flat_map(|root| graph.needed_by(root)).collect();
    let packages = units.iter().map(|&unit| graph.component(unit).package.as_str());
    let packages = packages.chain(involved.iter().map(|root| graph.package_of(root)));
    let packages = packages.chain(awaited_scripts(blueprint));
    let packages = graph.with_dependencies(packages.collect());
    let declined = graph.packages.iter().filter(|package| !packages.contains(package.key.as_str()));
    orders.declined_packages = declined.map(|package| package.directory.clone()).collect();
    orders.targets =
        targets(workspace, build, blueprint, &to_compile, &involved, units).unwrap_or_default();
    orders
}

/// The packages whose build scripts must really run, as cargo may hand what they print to a script that
/// has been compiled already, and that the wrapper therefore cannot decline.
fn awaited_scripts(blueprint: &Blueprint) -> Vec<&str> {
    let compiled = LazyCell::new(|| {
        let notes = Note::of_components(blueprint.build_dir.as_ref()).into_iter();
        let scripts = notes.filter(|note| note.kind == Some(CrateKind::BuildScript));
        scripts
            .filter_map(|note| blueprint.graph.package_in(&note.package))
            .collect::<BTreeSet<_>>()
    });
    let pairs = blueprint.graph.linked_scripts();
    pairs.filter(|(user, _)| compiled.contains(user)).map(|(_, used)| used).collect()
}

/// Whether a witness has the identifiers of the root's present source, so that it need not be expanded.
fn has_words(standing: &Standing) -> bool {
    let witness = match standing {
        Standing::Proved(_, witness) => witness,
        Standing::Unproved { comparable: Some(witness), has_same_words: true } => witness,
        _ => return false,
    };
    witness.code.as_ref().is_some_and(|code| code.words.is_some())
}

/// Target flags that have cargo build the `wanted` roots and the `units`, just as the whole build would.
/// `None` if there are no such flags, and cargo must be asked for everything.
fn targets(
    workspace: &Workspace,
    build: &BuildSpec,
    blueprint: &Blueprint,
    wanted: &[&Root],
    involved: &[&Root],
    mut units: BTreeSet<UnitId>,
) -> Option<BTreeSet<Target>> {
    let graph = &blueprint.graph;
    // With a flag, cargo would build an example as a test.
    let is_test = |root: &&Root| root.kind == RootKind::TestBinary;
    if !wanted.iter().all(is_test) {
        return None;
    }
    // Cargo builds a library only for a root, which the wrapper can then decline. `--lib` asks for
    // that of each package, so it is the last resort.
    let mut others: Vec<&Root> = involved.iter().copied().filter(is_test).collect();
    others.sort_by_key(|root| root.target.name.is_none());
    let mut targets = BTreeSet::new();
    for (position, root) in wanted.iter().chain(&others).enumerate() {
        let missing = units.len();
        if missing > 0 {
            units = &units - &graph.needed_by(root);
        }
        if position < wanted.len() || units.len() < missing {
            targets.insert(root.target.clone());
        }
    }

    // A flag also takes a namesake in another package, which the whole build may leave out.
    let is_asked = |target: &Target| targets.contains(target);
    let asked: Vec<&Root> =
        graph.roots.iter().filter(is_test).filter(|root| is_asked(&root.target)).collect();
    let binaries = workspace.binaries().into_iter();
    let selected = binaries.filter(|(id, binary)| {
        build.packages.contains(id.components().package_name)
            && is_asked(&Target::of(&binary.kind, &binary.name))
            && binary.kind != TestKind::DOCTEST
    });
    let is_exact = units.is_empty() && selected.count() == asked.len();
    (is_exact && graph.compiles_alike(&asked)).then_some(targets)
}
