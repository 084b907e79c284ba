//! Reading and changing the store's file. Each change is one transaction, so a kill leaves all of it
//! or none.

use std::io::Read;
use std::time::Duration;

use camino::Utf8Path;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, TransactionBehavior};

use super::parts::{self, Parts};
use super::{APPLICATION_ID, FORMAT, Store, StoreError, migration};
use crate::error::{Error, Result};
use crate::events;
use crate::model::is_store;

/// The number of a store's format, or `None` for a new, empty database.
fn format_of(connection: &Connection) -> Result<Option<i32>, StoreError> {
    // SQLite leaves these two fields of its header to the application.
    // https://www.sqlite.org/pragma.html#pragma_application_id
    let pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
    match (pragma("application_id")?, pragma("user_version")?) {
        (APPLICATION_ID, format @ 1..=FORMAT) => Ok(Some(format)),
        (APPLICATION_ID, format) if format > FORMAT => Err(StoreError::Newer(format)),
        (0, 0) if pragma("schema_version")? == 0 => Ok(None),
        _ => Err(StoreError::Foreign),
    }
}

impl Store {
    /// Reads the parts that are `wanted`, as they are at one moment. A store of an earlier format
    /// is converted in memory, and one that does not exist is empty.
    pub(super) fn read(&self, wanted: &dyn Fn(&str) -> bool) -> Result<Parts> {
        if !self.path.exists() {
            return Ok(Parts::default());
        }
        let read = || {
            let connection = self.connect(OpenFlags::empty())?;
            // Within one transaction, all queries see the same state. Closing the connection ends
            // it.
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
        if !self.path.exists() {
            return false;
        }
        // A store that cannot be read needs none, and the read that follows reports why.
        let format = self.connect(OpenFlags::empty()).and_then(|connection| format_of(&connection));
        matches!(format, Ok(Some(format)) if format < FORMAT)
    }

    /// Brings a store of an earlier format up to date, if it may be written.
    pub(super) fn migrate(&self) {
        if self.needs_migration() && self.is_writable() {
            // If this fails, the store is still whole, and can be read as it is.
            events::survive("migrate the store", self.change(|_| Ok(())));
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

    /// Lets `work` change the parts, with no other write in between.
    pub(super) fn change(
        &self,
        work: impl FnOnce(&mut Parts) -> Result<(), StoreError>,
    ) -> Result<()> {
        self.transact(work)?;
        Ok(())
    }

    /// Like [`Self::change`]. Returns the parts as they were saved, and the result of `work`.
    pub(super) fn transact<T>(
        &self,
        work: impl FnOnce(&mut Parts) -> Result<T, StoreError>,
    ) -> Result<(Parts, T)> {
        if self.is_read_only() {
            return Err(self.unwritable());
        }
        if let Some(directory) = self.path.parent() {
            fs_err::create_dir_all(directory)?;
        }
        let transact = || {
            let mut connection = self.connect(OpenFlags::SQLITE_OPEN_CREATE)?;
            // An immediate transaction takes the write lock at once, so what we read stays current.
            // https://www.sqlite.org/lang_transaction.html#deferred_immediate_and_exclusive_transactions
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

    fn connect(&self, extra: OpenFlags) -> Result<Connection, StoreError> {
        // Even a reader opens for writing where it may, to roll back what a killed writer left.
        // The leading directory keeps names such as `:memory:` and `file:x` ordinary.
        let path = Utf8Path::new(".").join(&self.path);
        let connection =
            Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | extra)?;
        connection.busy_timeout(Duration::from_secs(120))?;
        // We write neither views nor triggers, and one in a file from elsewhere could run without
        // end.
        // https://www.sqlite.org/security.html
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

    /// Whether the file's mode forbids writing. Root could write it all the same, and we respect
    /// the mode.
    fn is_read_only(&self) -> bool {
        fs_err::metadata(&self.path).is_ok_and(|file| file.permissions().readonly())
    }

    pub fn unwritable(&self) -> Error {
        Error::unfinished(format!("the store `{}` cannot be written", self.path))
            .hint("make it and its directory writable, or give `--store` the path of a copy")
    }
}

/// Replaces the tables of an earlier format, if there are any, with an empty one of today's.
fn start_afresh(connection: &Connection) -> Result<(), StoreError> {
    // The plain digests and texts of an earlier format must not stay behind on free pages.
    // https://www.sqlite.org/pragma.html#pragma_secure_delete
    connection.pragma_update(None, "secure_delete", true)?;
    for table in migration::OLD_TABLES {
        connection.execute_batch(&format!("DROP TABLE IF EXISTS {table}"))?;
    }
    connection.execute_batch(parts::SCHEMA)?;
    connection.pragma_update(None, "application_id", APPLICATION_ID)?;
    Ok(connection.pragma_update(None, "user_version", FORMAT)?)
}

/// Whether so much of the file is unused that it pays to write it anew.
fn is_sparse(connection: &Connection) -> Result<bool, StoreError> {
    let pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
    let free = pragma("freelist_count")?;
    Ok(free > 16 && 4 * free > pragma("page_count")?)
}
