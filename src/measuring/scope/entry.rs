//! `entry`: building the call graph, searching it, and saying what that means for a store.

use std::collections::BTreeSet;
use std::time::Instant;

use camino::Utf8Path;
use rayon::prelude::*;

use super::declarations::Declarations;
use super::exclusion::Exclusion;
use super::graph::{CallGraph, CodeOwner};
use super::reach::{Arrival, Link, ReachSearch};
use super::{ScopeContext, note, objects, pattern};
use crate::error::{Error, Result};
use crate::events::{self, Event};
use crate::llvm::symbol;
use crate::measuring::collect::sources::MeasuredFiles;
use crate::model::Entity;
use crate::model::scope::{Scope, Step};
use crate::text;
use crate::toolchain::call_graph_build;
use crate::toolchain::cargo_config::CargoConfig;
use crate::toolchain::scratch::Scratch;
use crate::toolchain::wrapper::{Instrumentation, Purpose};

/// The call graph of the workspace as it is now, beside the functions of a store.
pub struct Calls<'a> {
    context: &'a ScopeContext<'a>,
    graph: CallGraph,
    declarations: Declarations,
    /// For each of the store's functions, those of the graph that it stands for.
    counterparts: Vec<Vec<usize>>,
    /// For each of the graph's functions, whether it is excluded.
    blocked: Vec<bool>,
}

impl<'a> Calls<'a> {
    pub fn build(context: &'a ScopeContext<'a>, exclusion: &Exclusion<'_>) -> Result<Self> {
        let ScopeContext { workspace, request, .. } = *context;
        let config = CargoConfig::with(&request.build.compilation)?;
        let reused = workspace.reused(&request.measures)?;
        let instrumentation = Instrumentation::new(workspace, &reused, &config, Purpose::CallGraph);
        let scratch = Scratch::claim(workspace, &instrumentation.target_dir)?;
        events::emit(Event::BuildingCallGraph);
        let files =
            call_graph_build::build(workspace, &request.build, &instrumentation, &scratch.path)?;

        let start = Instant::now();
        let read = |file| {
            objects::read(&fs_err::read(file)?).map_err(|problem| {
                Error::unfinished(format!("cannot read the calls in `{file}`: {problem}"))
                    .hint("define the scope by `workload`, which needs no call graph")
            })
        };
        let units = files.par_iter().map(read).collect::<Result<Vec<_>>>()?;
        let mut sources = MeasuredFiles::scan(workspace, &reused);
        let graph = CallGraph::link(units.into_iter().flatten().collect(), |region| match sources
            .place_of(region)
        {
            Some(place) => CodeOwner::Measured(place),
            None if sources.is_in_module_tree(region) => CodeOwner::Test,
            None => CodeOwner::Other,
        });
        let mut declarations = Declarations::default();
        for (path, source) in sources.product_texts() {
            declarations.add_file(&path, &source);
        }
        events::emit(Event::CallsRead { functions: graph.functions.len(), took: start.elapsed() });

        let counterparts =
            context.functions().iter().map(|function| counterparts(&graph, function)).collect();
        let blocked = graph
            .functions
            .iter()
            .map(|function| exclusion.has_function(&function.place.path, &function.path))
            .collect();
        Ok(Self { context, graph, declarations, counterparts, blocked })
    }

    /// For each of the store's functions, whether the entries reach it. Adds paths and notes to
    /// `scope`.
    pub fn reach_from_entries(&self, scope: &mut Scope) -> Result<Vec<bool>> {
        let search = self.search(&self.entries()?, &self.blocked);
        scope.steps = self.steps(&search.arrivals);
        let paths = search.by_name.iter().map(|&id| self.graph.functions[id].path.as_str());
        scope.notes.extend(note(
            "calls were followed by name, which takes in more, where generic code has no instance \
             or its caller chooses constants",
            paths.map(symbol::outside_closures),
        ));
        let unstored = scope.steps.iter().filter(|step| step.entity.is_none());
        scope.notes.extend(note(
            "the store lacks code that is in scope, so no figure counts it",
            unstored.map(|step| step.function.as_str()),
        ));
        let stored = self.context.functions().iter().zip(&self.counterparts);
        scope.notes.extend(note(
            "the store has code that is no longer compiled, which counts as in scope",
            stored.filter(|(_, ids)| ids.is_empty()).flat_map(|(function, _)| function.paths()),
        ));
        Ok(self.stored(&search.reached))
    }

    /// Of the store's functions that were seen to run, those that did not need excluded code to
    /// get there. `outside` are the words of the code that ran and is not in the graph.
    pub fn reach_without_excluded(&self, ran: &[bool], outside: &BTreeSet<String>) -> Vec<bool> {
        // What the store lacks may have run.
        let mut idle = vec![false; self.blocked.len()];
        for (ids, _) in self.counterparts.iter().zip(ran).filter(|(_, ran)| !**ran) {
            for &id in ids {
                idle[id] = true;
            }
        }
        let (excluded, mut roots): (Vec<usize>, Vec<usize>) =
            (0..idle.len()).filter(|&id| !idle[id]).partition(|&id| self.blocked[id]);
        let behind = self.search(&excluded, &idle).reached;
        roots.retain(|&id| {
            let function = &self.graph.functions[id];
            // Operators and formatting call a trait's methods without naming them.
            let is_unnamed =
                !outside.is_empty() && symbol::implementation(&function.path).is_some();
            !behind[id]
                || function.name() == "main"
                || outside.contains(function.name())
                || is_unnamed
        });
        for id in excluded {
            idle[id] = true;
        }
        self.stored(&self.search(&roots, &idle).reached)
    }

    /// For each of the store's functions, whether it is among those `reached`, or not compiled.
    fn stored(&self, reached: &[bool]) -> Vec<bool> {
        let is_reached = |ids: &Vec<usize>| ids.is_empty() || ids.iter().any(|&id| reached[id]);
        self.counterparts.iter().map(is_reached).collect()
    }

    fn search<'s>(&'s self, entries: &[usize], blocked: &'s [bool]) -> ReachSearch<'s> {
        ReachSearch::run(&self.graph, &self.declarations, entries, blocked)
    }

    fn entries(&self) -> Result<Vec<usize>> {
        let definition = self.context.definition;
        let functions = &self.graph.functions;
        let known: BTreeSet<&str> =
            functions.iter().map(|function| function.path.as_str()).collect();
        let mut wanted = BTreeSet::new();
        for entry in definition.entry() {
            let found = pattern::functions(entry.get_ref(), &known);
            if found.is_empty() {
                let names = known.iter().map(|path| symbol::outside_closures(path));
                let error = definition.error(entry, format!("entry `{entry}` matches no function"));
                return Err(error.hint(format!(
                    "the nearest are {}\n`::*` takes all of a module or a type; \
                     a dependency must be named in `packages`\n\
                     only the packages and features of the collection are built",
                    text::nearest(entry.get_ref(), names)
                )));
            }
            wanted.extend(found);
        }
        Ok((0..functions.len())
            .filter(|&id| wanted.contains(functions[id].path.as_str()))
            .collect())
    }

    fn steps(&self, arrivals: &[Arrival]) -> Vec<Step> {
        let mut entities = vec![None; self.graph.functions.len()];
        let mut positions = entities.clone();
        for (entity, ids) in self.counterparts.iter().enumerate() {
            for &id in ids {
                entities[id] = Some(entity);
            }
        }
        let steps = arrivals.iter().enumerate().map(|(position, arrival)| {
            positions[arrival.function] = Some(position);
            Step {
                function: self.graph.functions[arrival.function].path.clone(),
                entity: entities[arrival.function],
                previous: arrival.from.and_then(|from| positions[from]),
                link: self.describe(arrival),
            }
        });
        steps.collect()
    }

    fn describe(&self, arrival: &Arrival) -> String {
        let (site, through) = match &arrival.link {
            Link::Entry => return "an entry".to_owned(),
            Link::Hook => return "called by the runtime".to_owned(),
            Link::Handed => return "its type is handed to the caller's code".to_owned(),
            Link::Given => return "can come with its arguments or its result".to_owned(),
            Link::Nested => return "defined in it".to_owned(),
            Link::Named => return "named in it".to_owned(),
            Link::Reference { site, through } => (site, through),
        };
        let mut text = "used".to_owned();
        if let (Some(site), Some(from)) = (site, arrival.from) {
            let path = &self.graph.functions[from].place.path;
            let is_in_caller =
                Utf8Path::new(&**path).file_name() == Utf8Path::new(&*site.file).file_name();
            let file = if is_in_caller { &self.context.packages.shown(path) } else { &*site.file };
            text += &format!(" at {file}:{}", site.line);
        }
        match through.map(|node| &self.graph.nodes[node].symbol) {
            Some(Some(name)) => format!("{text}, through {}", symbol::path(name)),
            Some(None) => format!("{text}, through a vtable or a table of functions"),
            None => text,
        }
    }
}

/// The functions of `graph` that a function of the store stands for. They are matched by place and
/// name, or by name alone if an edit has moved the function since the collection.
fn counterparts(graph: &CallGraph, function: &Entity) -> Vec<usize> {
    let Some(place) = &function.place else { return Vec::new() };
    let is_same = |id: &usize| {
        let other = &graph.functions[*id];
        other.place.path == place.path && function.paths().any(|path| path == other.path)
    };
    let in_place = graph.starting_at(place);
    // One build can have `<_ as Trait>::method` where the other names each type.
    let is_twin = |id: usize| {
        let other = &graph.functions[id].path;
        function.paths().any(|path| {
            path == other
                || without_type(path).is_some_and(|bare| without_type(other) == Some(bare))
        })
    };
    if in_place.clone().any(is_twin) {
        return in_place.collect();
    }
    (0..graph.functions.len()).filter(is_same).collect()
}

/// The trait and the item in the path of a trait's method.
fn without_type(path: &str) -> Option<&str> {
    path.rsplit_once(" as ").map(|(_, rest)| rest)
}
