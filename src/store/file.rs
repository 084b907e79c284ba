//! Reading and changing the store's file. Each change is one transaction, so a kill leaves all of it
//! or none.

use std::io::Read;
use std::time::Duration;

use camino::Utf8Path;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, TransactionBehavior};

use super::parts::{self, Parts};
use super::{APPLICATION_ID, FORMAT, Fault, Store, migration};
use crate::error::{Error, Result};
use crate::events;
use crate::model::is_store;

/// The number of a store's format. `None` for a new, empty database.
fn format_of(connection: &Connection) -> Result<Option<i32>, Fault> {
    let pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
    match (pragma("application_id")?, pragma("user_version")?) {
        (APPLICATION_ID, format @ 1..=FORMAT) => Ok(Some(format)),
        (APPLICATION_ID, format) if format > FORMAT => Err(Fault::Newer(format)),
        (0, 0) if pragma("schema_version")? == 0 => Ok(None),
        _ => Err(Fault::Foreign),
    }
}

impl Store {
    /// The parts that are `wanted`, at one moment. A store of an earlier format is converted in
    /// memory, and one that does not exist is empty.
    pub(super) fn read(&self, wanted: &dyn Fn(&str) -> bool) -> Result<Parts> {
        if !self.path.exists() {
            return Ok(Parts::default());
        }
        let read = || {
            let connection = self.connect(OpenFlags::empty())?;
            connection.execute_batch("BEGIN")?;
            match format_of(&connection)? {
                None => Ok(Parts::default()),
                Some(FORMAT) => Parts::read(&connection, wanted),
                Some(format) => migration::convert(&connection, format, self.workspace.as_deref()),
            }
        };
        self.attach(read())
    }

    /// Whether the file is a store of an earlier format.
    pub fn needs_migration(&self) -> bool {
        let format = || format_of(&self.connect(OpenFlags::empty())?);
        self.path.exists() && matches!(format(), Ok(Some(format)) if format < FORMAT)
    }

    /// Brings a store of an earlier format up to date, if it may be written.
    pub(super) fn migrate(&self) {
        if self.needs_migration() && self.is_writable() {
            // It is whole if this fails, and can be read as it is.
            events::survive("migrate the store", self.transact(|_| Ok(())));
        }
    }

    /// Whether the file starts as a store does, whatever state the rest of it is in.
    pub fn has_our_header(&self) -> bool {
        let mut header = [0; 100];
        let read = |mut file: fs_err::File| file.read_exact(&mut header);
        self.path.is_file()
            && fs_err::File::open(&self.path).and_then(read).is_ok()
            && is_store(&header)
    }

    /// Lets `work` change the parts, with no other write in between. Returns them as they were saved.
    pub(super) fn transact<T>(
        &self,
        work: impl FnOnce(&mut Parts) -> Result<T, Fault>,
    ) -> Result<(Parts, T)> {
        if self.is_read_only() {
            return Err(self.unwritable());
        }
        if let Some(directory) = self.path.parent() {
            fs_err::create_dir_all(directory)?;
        }
        let transact = || {
            let mut connection = self.connect(OpenFlags::SQLITE_OPEN_CREATE)?;
            let transaction =
                connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let format = format_of(&transaction)?;
            let mut parts = match format {
                Some(FORMAT) => Parts::read(&transaction, &|_| true)?,
                Some(format) => {
                    migration::convert(&transaction, format, self.workspace.as_deref())?
                }
                None => Parts::default(),
            };
            if format != Some(FORMAT) {
                start_afresh(&transaction)?;
            }
            let result = work(&mut parts)?;
            parts.save(&transaction)?;
            transaction.commit()?;
            let is_migrated = format.is_some_and(|format| format < FORMAT);
            if is_migrated || is_sparse(&connection)? {
                // This only gives unused pages back, so the store is whole even if it fails.
                events::survive("shrink the store", connection.execute_batch("VACUUM"));
            }
            Ok((parts, result))
        };
        self.attach(transact())
    }

    fn connect(&self, extra: OpenFlags) -> Result<Connection, Fault> {
        // Even a reader opens for writing where it may, to roll back what a killed writer left.
        // The leading directory keeps names such as `:memory:` and `file:x` ordinary.
        let path = Utf8Path::new(".").join(&self.path);
        let connection =
            Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | extra)?;
        connection.busy_timeout(Duration::from_secs(120))?;
        // We write neither, and one in a file from elsewhere could compute without end.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
        Ok(connection)
    }

    /// Whether a write to the existing store can be expected to succeed.
    pub fn is_writable(&self) -> bool {
        let file = self.path.canonicalize_utf8().unwrap_or_else(|_| self.path.clone());
        !self.is_read_only()
            && fs_err::OpenOptions::new().append(true).open(&file).is_ok()
            // SQLite keeps its journal beside the file.
            && file.parent().is_some_and(|directory| tempfile::tempfile_in(directory).is_ok())
    }

    /// Root could write it all the same, and is to leave it alone.
    fn is_read_only(&self) -> bool {
        fs_err::metadata(&self.path).is_ok_and(|file| file.permissions().readonly())
    }

    pub fn unwritable(&self) -> Error {
        Error::unfinished(format!("the store `{}` cannot be written", self.path))
            .hint("make it and its directory writable, or give `--store` the path of a copy")
    }
}

/// Replaces the tables of an earlier format, if there are any, with an empty one of today's.
fn start_afresh(connection: &Connection) -> Result<(), Fault> {
    // The plain digests and texts of an earlier format must not stay behind on free pages.
    connection.pragma_update(None, "secure_delete", true)?;
    for table in migration::OLD_TABLES {
        connection.execute_batch(&format!("DROP TABLE IF EXISTS {table}"))?;
    }
    connection.execute_batch(parts::SCHEMA)?;
    connection.pragma_update(None, "application_id", APPLICATION_ID)?;
    Ok(connection.pragma_update(None, "user_version", FORMAT)?)
}

/// Whether so much of the file is unused that it pays to write it anew.
fn is_sparse(connection: &Connection) -> Result<bool, Fault> {
    let pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
    let free = pragma("freelist_count")?;
    Ok(free > 16 && 4 * free > pragma("page_count")?)
}
