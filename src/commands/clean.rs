use super::project::{Project, ProjectFlags};
use crate::console;
use crate::error::{Exit, Result};

/// Remove the store and the instrumented builds
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo covrel clean --keep-store")]
pub struct Clean {
    /// Remove only the builds
    #[arg(long)]
    keep_store: bool,
    #[command(flatten)]
    project: ProjectFlags,
}

impl Clean {
    pub fn execute(self) -> Result<Exit> {
        let project = Project::new(self.project);
        let store = project.store()?;
        // Opening refuses a file that is not ours to remove.
        if !self.keep_store && project.open_store()?.is_some() {
            fs_err::remove_file(store.path())?;
            console::status("Removed", store.path());
        }
        let own_dir = project.find_workspace()?.map(|workspace| workspace.own_dir());
        let Some(own_dir) = own_dir.filter(|directory| directory.is_dir()) else {
            return Ok(Exit::Success);
        };
        let kept = crate::toolchain::workspace::canonical(store.path());
        for entry in fs_err::read_dir(own_dir)? {
            let path = entry?.path();
            if path.is_dir() && !kept.starts_with(path.canonicalize()?) {
                fs_err::remove_dir_all(&path)?;
                console::status("Removed", path.display());
            }
        }
        Ok(Exit::Success)
    }
}
