//! Changing the store. Each change is one transaction, so a kill leaves all of it or none.

use rusqlite::{Connection, OpenFlags, OptionalExtension, TransactionBehavior, params};

use super::stored::Stored;
use super::{
    APPLICATION_ID, FORMAT, Fault, Format, Store, findings, format_1, history, name_of, tables,
};
use crate::error::{Error, Result};
use crate::model::{BuildSpec, Collection, History, Label, Occasion, TestResult};
use crate::{events, limits};

/// Where a collection stands among the others, of which commands prefer the latest.
#[derive(Clone, Copy, PartialEq)]
pub enum Rank {
    Latest,
    /// It only brings another up to date, and takes that one's place.
    Renewal,
}

impl Store {
    /// Adds a collection, in place of those that it [replaces](Label::replaces), and its `runs`.
    pub fn write(&self, stored: &Stored, runs: History, rank: Rank) -> Result<()> {
        self.transact(|connection| put(connection, stored, runs, rank))
    }

    /// Like [`Self::write`], for what `combine` makes of the stored collection of `build`, with no
    /// other write in between.
    pub fn update(
        &self,
        build: &BuildSpec,
        runs: History,
        combine: impl FnOnce(Option<Collection>) -> Result<Collection>,
    ) -> Result<Stored> {
        self.transact(|connection| {
            let held = of_build(connection, build)?.into_iter().next();
            let held = held.map(|(id, label)| tables::load(self, connection, id, &label));
            let held = held.transpose()?.map(|held| held.collection()).transpose();
            match held.and_then(combine).map(|combined| self.pack(combined)) {
                Ok(stored) => put(connection, &stored, runs, Rank::Latest).map(|()| Ok(stored)),
                refused => Ok(refused),
            }
        })?
    }

    /// Keeps the results of a run that measured nothing, with the collections of `build`.
    pub fn record(
        &self,
        build: &BuildSpec,
        results: &[TestResult],
        occasion: &Occasion,
    ) -> Result<()> {
        self.transact(|connection| {
            let mut update = connection.prepare(
                "UPDATE tests SET seconds = ?, outcome = ?
                WHERE collection = ? AND binary = ? AND kind = ? AND name = ?",
            )?;
            for (id, _) in of_build(connection, build)? {
                for TestResult { name, outcome, seconds, .. } in results {
                    let (binary, kind) = (name.binary.as_str(), name_of(name.kind));
                    update.execute(params![
                        seconds,
                        name_of(outcome),
                        id,
                        binary,
                        kind,
                        name.test
                    ])?;
                }
            }
            let runs = History::of(results, occasion);
            history::add(connection, &build.compilation, runs, |_| Ok(true))
        })
    }

    /// Whether a write to the existing store can be expected to succeed. Ask while no snapshot is
    /// open: on Unix, closing any handle of a file gives up the process's locks on it.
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

    pub(super) fn migrate(&self) -> Result<()> {
        self.transact(|_| Ok(()))
    }

    /// Gives `work` a store of the current format.
    pub(super) fn transact<T>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T, Fault>,
    ) -> Result<T> {
        if self.is_read_only() {
            return Err(self.unwritable());
        }
        if let Some(directory) = self.path.parent() {
            fs_err::create_dir_all(directory)?;
        }
        let transact = || {
            let mut connection = self.connect(OpenFlags::SQLITE_OPEN_CREATE)?;
            // What format 1 kept of cargo's configuration must not stay behind on free pages.
            connection.pragma_update(None, "secure_delete", true)?;
            let transaction =
                connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let format = Format::of(&transaction)?;
            match format {
                Some(Format::Current) => {}
                Some(Format::First) => self.upgrade(&transaction)?,
                None => create(&transaction)?,
            }
            let result = work(&transaction)?;
            transaction.commit()?;
            let free = connection.pragma_query_value(None, "freelist_count", |row| row.get(0));
            if format == Some(Format::First) || free.is_ok_and(|pages: i64| pages > 16) {
                // Only gives unused pages back, so the store is whole even if this fails.
                let _ = connection.execute_batch("VACUUM");
            }
            Ok(result)
        };
        self.attach(transact())
    }

    fn upgrade(&self, connection: &Connection) -> Result<(), Fault> {
        let stored = format_1::load(self, connection)?;
        // A damaged store is to be left as it is.
        let mut allowance = stored.allowance.clone();
        stored.packed.keys().try_for_each(|&kind| stored.unpack(kind, &mut allowance).map(drop))?;
        let drops = format_1::TABLES.map(|table| format!("DROP TABLE {table};")).concat();
        connection.execute_batch(&(drops + "ALTER TABLE findings RENAME TO old_findings"))?;
        create(connection)?;
        connection.execute_batch(
            "INSERT INTO findings SELECT * FROM old_findings; DROP TABLE old_findings",
        )?;
        tables::insert(connection, 1, &stored)
    }
}

fn create(connection: &Connection) -> Result<(), Fault> {
    connection.execute_batch(tables::SCHEMA)?;
    connection.pragma_update(None, "application_id", APPLICATION_ID)?;
    Ok(connection.pragma_update(None, "user_version", FORMAT)?)
}

fn of_build(connection: &Connection, build: &BuildSpec) -> Result<Vec<(i64, Label)>, Fault> {
    let mut labels = tables::labels(connection)?;
    labels.retain(|(_, label)| label.origin.request().is_some_and(|own| own.build == *build));
    Ok(labels)
}

fn put(connection: &Connection, stored: &Stored, runs: History, rank: Rank) -> Result<(), Fault> {
    let (new, held) = (stored.label(), tables::labels(connection)?);
    let next = held.first().map_or(1, |(id, _)| id.saturating_add(1));
    let (mut dropped, mut others): (Vec<_>, Vec<_>) =
        held.into_iter().partition(|(_, old)| new.replaces(old));
    let id = dropped.first().filter(|_| rank == Rank::Renewal).map_or(next, |(id, _)| *id);

    others.sort_by_key(|(_, label)| label.origin.is_on_demand());
    for (id, label) in others.split_off(others.len().min(limits::COLLECTIONS - 1)) {
        let flags = label.origin.request().map(|old| old.build.shown(&label.members));
        events::note(format!(
            "a store holds {} builds, so that of `{}` makes room",
            limits::COLLECTIONS,
            flags.unwrap_or_default()
        ));
        dropped.push((id, label));
    }
    for (id, label) in dropped {
        let query = "SELECT git_commit, names FROM collections JOIN entities ON collection = id
            WHERE id = ? AND kind = ? AND git_commit IS NOT NULL AND git_commit IS NOT ?";
        let keys = params![id, tables::FACTS, stored.commit];
        let past: Option<(String, Vec<u8>)> =
            connection.query_one(query, keys, |row| row.try_into()).optional()?;
        if let Some(((commit, facts), old)) = past.zip(label.origin.request()) {
            findings::insert(connection, &findings::past_facts(&old.build), &commit, &facts)?;
        }
        tables::delete(connection, id)?;
    }
    tables::insert(connection, id, stored)?;

    // An import replaces spectra, and leaves the runs of every build.
    let Some(request) = stored.origin.request() else { return Ok(()) };
    let mut is_stored = connection.prepare(
        "SELECT 1 FROM tests WHERE collection IN (SELECT id FROM collections)
            AND binary = ? AND kind = ? AND name = ?",
    )?;
    history::add(connection, &request.build.compilation, runs, |test| {
        // Other shards may be still to come.
        let key = params![test.binary.as_str(), name_of(test.kind), test.test];
        Ok(stored.is_partial() || is_stored.exists(key)?)
    })?;
    let requests = others.iter().map(|(_, label)| label).chain([&new]);
    let requests = requests.filter_map(|label| label.origin.request());
    let builds = Vec::from_iter(requests.map(|request| history::key(&request.build.compilation)));
    connection.execute(
        "DELETE FROM history WHERE build NOT IN (SELECT value FROM json_each(?))",
        [serde_json::json!(builds).to_string()],
    )?;
    Ok(())
}
