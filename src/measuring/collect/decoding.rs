//! All that it takes to turn a session's profiles into spectra.

use std::collections::BTreeSet;

use camino::{Utf8Path, Utf8PathBuf};
use rustc_hash::{FxHashMap, FxHashSet};

use super::maps::Maps;
use super::reader::{self, Reader, ReaderChoice};
use super::session::Session;
use super::sources::MeasuredFiles;
use super::{archive, unmeasured};
use crate::error::Result;
use crate::events::Stage;
use crate::llvm::catalog::Catalog;
use crate::llvm::{Mapping, Region, symbol};
use crate::model::{Entity, EntityKind, Place, TestName};
use crate::passes::inputs::Paths;
use crate::store::Stored;
use crate::toolchain::workspace::Workspace;
use crate::toolchain::{doctests, shim};

pub struct Decoding {
    pub reader: Reader,
    /// It has the entities of the whole build, whichever programs are `ready`.
    pub catalog: Catalog,
    /// The programs whose counters it can read.
    pub ready: BTreeSet<Utf8PathBuf>,
    /// The files of which the store may have the text.
    pub compiled: BTreeSet<String>,
    /// The paths of the functions that were asked for, by the hash that profiles have.
    pub names: FxHashMap<u64, String>,
}

impl Decoding {
    /// `programs` are those that will run. The functions with the hashes in `named` get a name.
    /// An `earlier` collection gives the entities of binaries that are not built.
    pub fn new(
        workspace: &Workspace,
        session: &Session,
        choice: ReaderChoice,
        programs: BTreeSet<Utf8PathBuf>,
        named: &FxHashSet<u64>,
        earlier: Option<&Stored>,
    ) -> Result<Self> {
        let _timer = Stage::Catalog.start();
        let reused = workspace.reused(&session.request.measures)?;
        let (read, mut files) = std::thread::scope(|scope| {
            let files = scope.spawn(|| MeasuredFiles::scan(workspace, &reused));
            let read = read_maps(session, choice, programs);
            (read, files.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        let (reader, mut mappings, ready) = read?;
        if !session.moves.changes_nothing() {
            archive::move_paths(&mut mappings, &session.moves);
        }
        unmeasured::refuse_unknown_paths(&mappings, workspace)?;
        let wanted = mappings.iter().filter(|mapping| named.contains(&mapping.key.name_hash));
        let names =
            wanted.map(|mapping| (mapping.key.name_hash, symbol::path(&mapping.symbol))).collect();

        let paths = Paths::new(workspace);
        let mut relative = FxHashMap::default();
        let test_place_of = |region: &Region| {
            let path = relative
                .entry(region.file.clone())
                .or_insert_with_key(|file| paths.of_local(Utf8Path::new(&**file)).map(Into::into));
            Some(Place { path: path.clone()?, span: region.span })
        };
        let branch = session.request.measures.branch;
        let carried = carried_entities(session, earlier)?;
        let place_of = |region: &Region| files.place_of(region);
        let catalog = Catalog::with_entities(mappings, carried, branch, place_of, test_place_of);

        let places = catalog.counted().flat_map(|(_, all)| all).flat_map(|entity| &entity.place);
        let with_entities: FxHashSet<&str> = places.map(|place| &*place.path).collect();
        let mut compiled = files.declared();
        compiled.extend(with_entities.into_iter().map(str::to_owned));
        Ok(Self { reader, catalog, ready, compiled, names })
    }
}

/// A skipped binary has no coverage map to read. So its entities come from an `earlier` collection, for the
/// files that have not been edited since.
fn carried_entities(
    session: &Session,
    earlier: Option<&Stored>,
) -> Result<Vec<(EntityKind, Entity)>> {
    let Some((notary, earlier)) = session.notary.as_ref().zip(earlier) else {
        return Ok(Vec::new());
    };
    let Some(then) = earlier.source.as_ref().filter(|_| notary.has_unlinked_binaries()) else {
        return Ok(Vec::new());
    };
    let files = notary.files_of_unlinked();
    let is_carried = |path: &str| match session.source.hashes.get(path) {
        Some(hash) => then.hashes.get(path) == Some(hash) && files.contains(path),
        // It is a dependency's.
        None => !then.hashes.contains_key(path),
    };
    Ok(earlier.layout()?.entities_in(is_carried))
}

/// The binaries of these tests, and the workspace's programs, which any test may start.
pub fn programs_for<'a>(
    session: &Session,
    tests: impl IntoIterator<Item = &'a TestName>,
) -> BTreeSet<Utf8PathBuf> {
    let ids: BTreeSet<&str> = tests.into_iter().map(|test| test.binary.as_str()).collect();
    if ids.is_empty() {
        return BTreeSet::new();
    }
    let mut programs: BTreeSet<Utf8PathBuf> = session.build.programs().into_iter().collect();
    for (id, path) in session.build.test_binaries() {
        if !ids.contains(id.as_str()) {
            programs.remove(&path);
        }
    }
    programs
}

/// Returns a reader for the profiles, the mappings of the build, and the programs whose mappings have counters.
fn read_maps(
    session: &Session,
    choice: ReaderChoice,
    running: BTreeSet<Utf8PathBuf>,
) -> Result<(Reader, Vec<Mapping>, BTreeSet<Utf8PathBuf>)> {
    let samples = shim::listing_profiles(&session.attempts);
    let programs = session.build.programs();
    if choice == ReaderChoice::Auto
        && reader::unknown_profile_format(&samples)?.is_none()
        && let Ok(mappings) =
            Maps::read(&session.build.directory().join("maps"), &programs, &running)?
    {
        return Ok((Reader::BuiltIn, mappings, running));
    }
    let all = programs.iter().cloned().collect();
    let (reader, mut mappings) =
        Reader::new(choice, &session.cargo_config, programs, &samples, &session.scratch.path)?;
    mappings.retain(|mapping| !doctests::is_test_code(&mapping.symbol));
    Ok((reader, mappings, all))
}
