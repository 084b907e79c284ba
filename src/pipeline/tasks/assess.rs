//! `assess`. It draws its own inputs, so it needs no store.

use camino::Utf8Path;

use crate::config::Config;
use crate::error::{Error, Result};
use crate::events::{self, Event, Stage};
use crate::llvm::Region;
use crate::llvm::catalog::Catalog;
use crate::measuring::collect::ReaderChoice;
use crate::measuring::collect::reader::Reader;
use crate::model::operation::Operation;
use crate::model::{Features, Place};
use crate::pipeline::Project;
use crate::probing::assess::{self, Assessment, Profile, Regions, Settings};
use crate::probing::coupling::{Attribution, Coupling};
use crate::probing::driver::{self, Build, Checks, Driver, Flavour, Worker};
use crate::probing::inputs;
use crate::text;
use crate::toolchain::cargo_config::CargoConfig;
use crate::toolchain::workspace::Workspace;

/// Runs the assessment, with the thresholds of covrel.toml. Also returns the operations that it
/// covers.
pub fn assess(
    project: &Project,
    features: Features,
    settings: Settings,
) -> Result<(Assessment, Vec<Operation>)> {
    let timer = Stage::Load.start();
    let workspace = project.workspace()?;
    let config = project.config()?;
    let operations = inputs::complete(&config.operations()?, workspace.root())?;
    if operations.list.is_empty() {
        let message =
            format!("`{}` has no `[operations]` to draw inputs for", project.config_path()?);
        return Err(Error::usage(message).hint(
                "a written test suite is no random sample, so it gives no bound; describe a use, as in\n\
                 [operations.parse]\ncall = \"app::parse(&text)\"\ninputs.text = { type = \"str\", max_len = 20 }",
            ));
    }
    let settings = Settings { thresholds: config.thresholds()?, ..settings };
    let profile = Profile::new(&operations)?;
    drop(timer);

    let _timer = Stage::Execute.start();
    let build = Build {
        flavour: Flavour::Trace,
        checks: Checks::Test,
        measured: config.assessed_packages(),
        features,
        branch: false,
        confinement: project.confinement(),
    };
    let driver = Driver::build(workspace, &operations, &build)?;
    let worker = driver.worker()?;
    let (coupling, regions) = analyze(workspace, config, &operations.list, &driver, &worker)?;
    let mut found = assess::assess(&profile, worker, coupling, regions, &settings)?;
    found.quote(|path| read_source(&workspace.root().join(path)));
    Ok((found, operations.list))
}

/// A file that cannot be read only costs the report its quotations.
fn read_source(path: &Utf8Path) -> Option<String> {
    events::survive("read a source file", text::read(path))
}

/// Reads the driver's code: which components pass values to each other, and which regions it has.
fn analyze(
    workspace: &Workspace,
    config: &Config,
    operations: &[Operation],
    driver: &Driver,
    worker: &Worker<'_>,
) -> Result<(Coupling, Regions)> {
    let sources = Attribution {
        root: workspace.root(),
        packages: &driver.packages,
        unmeasured: &driver.unmeasured,
        groups: &config.component_groups(),
        read: &read_source,
    };
    let ir = driver.ir.iter().map(fs_err::read_to_string).collect::<Result<Vec<_>, _>>()?;
    let executable = fs_err::read(&driver.executable)?;
    let coupling = Coupling::new(&ir, &executable, &worker.trace_layout, &sources)?;
    config.check_groups(&coupling.components)?;
    events::emit(Event::PairsFound {
        pairs: coupling.pairs.len(),
        components: coupling.components.len(),
    });

    let programs = vec![driver.executable.clone()];
    let cargo = CargoConfig::load()?;
    let scratch = driver.executable.parent().unwrap_or(&driver.executable);
    let (_, mappings) = Reader::new(ReaderChoice::Auto, &cargo, programs, &[], scratch)?;
    let place_of = |region: &Region| {
        let path = sources.shown(Utf8Path::new(&*region.file))?;
        Some(Place { path: path.into(), span: region.span })
    };
    let catalog = Catalog::new(mappings, false, place_of, |_| None);
    let entry_points: Vec<_> = (0..operations.len())
        .filter(|&index| operations[index].usage > 0.0)
        .map(driver::entry_symbol)
        .collect();
    let regions = Regions::new(catalog, &ir, &worker.counter_layout, &entry_points)?;
    Ok((coupling, regions))
}
