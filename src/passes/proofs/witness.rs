//! What we remember of a test binary's build. None of it says where the checkout is.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::outline::{Outline, Word};
use crate::model::{Component, State, digest};
use crate::passes::inventory::Check;

/// Names something that many witnesses share, by a digest of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ContentId(#[serde(with = "postcard::fixint::le")] pub u64);

impl ContentId {
    pub fn of(content: &impl Serialize) -> Self {
        Self(digest(postcard::to_allocvec(content).expect("witnesses serialize")))
    }
}

#[derive(Clone, Default)]
pub struct Witnesses {
    /// By the id of the test binary or the example, the latest first.
    pub by_root: BTreeMap<String, Vec<Arc<Witness>>>,
    pub components: BTreeMap<ContentId, Arc<ComponentState>>,
    /// These are large, so those of the store are read only when a proof needs them.
    pub outlines: BTreeMap<ContentId, Arc<Outline>>,
}

/// What one test binary was built from, and which facts of its log held in that build.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Witness {
    /// A digest of the toolchain, of cargo's and nextest's settings, and of its own manifest and features.
    pub settings: State,
    /// A digest of the versions, manifests and features of all that it depends on.
    pub dependencies: u64,
    /// Its source, and what it reads to list its tests.
    pub own_inputs: InputStates,
    pub components: Vec<ComponentUse>,
    pub tests: Vec<String>,
    pub check: Check,
    /// `None` if we have not seen it linked. Then only its inputs prove anything.
    pub code: Option<BinaryCode>,
    /// How long it took to compile.
    pub seconds: f64,
}

impl Witness {
    /// What compiling a binary is taken to cost, until it has been timed.
    pub const USUAL_SECONDS: f64 = 1.0;

    /// Equal for two witnesses of a binary that was built from the same.
    pub fn id(&self) -> ContentId {
        let states: Vec<ContentId> = self.components.iter().map(|used| used.state).collect();
        ContentId::of(&(self.settings, self.dependencies, &self.own_inputs, states))
    }

    pub fn libraries(&self) -> Option<&[LibraryUse]> {
        self.code.as_ref()?.libraries.as_deref()
    }
}

pub type InputStates = BTreeMap<Input, State>;

/// A path starts at the workspace root.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Input {
    /// A file's contents, or the names in a folder.
    File(String),
    /// A file that the linker may read, so that no outline shows a change to it.
    Native(String),
    /// Every file of a package, by its folder. A build script that names no input depends on this.
    Package(String),
    Variable(String),
    /// What a local build script has printed and written, by its `OUT_DIR` in the build's directory. A
    /// script can read what it does not name, so where it has not run yet, this does not hold.
    ScriptOutput(String),
}

impl Input {
    /// The path, if the input is one file or folder of the source.
    pub fn path(&self) -> Option<&str> {
        match self {
            Self::File(path) | Self::Native(path) => Some(path),
            _ => None,
        }
    }
}

/// What a library, a build script or a package's programs were built from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ComponentState {
    pub component: Component,
    pub inputs: InputStates,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ComponentUse {
    /// The id of a [`ComponentState`].
    pub state: ContentId,
    /// Whether an edit to it can reach the binary in a way that no outline shows.
    pub is_hidden: bool,
}

/// What the proofs by libraries and by compiled code need to know of a binary.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BinaryCode {
    /// See [`Prints::frame`](crate::model::Prints::frame).
    pub frame: State,
    /// See [`Prints::provides`](crate::model::Prints::provides).
    pub provides: State,
    /// Every identifier in its expanded source, sorted; and a digest of all that those follow from.
    pub words: Option<(ContentId, Vec<Word>)>,
    /// The local libraries that it is linked with. `None` if it is optimized, as a function can then
    /// run without a symbol of its own.
    pub libraries: Option<Vec<LibraryUse>>,
    /// Whether a library may call functions of C, so that an edit can make the linker fail.
    pub has_foreign_calls: bool,
}

/// Which items of one library a binary uses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LibraryUse {
    pub outline: ContentId,
    /// The items that the binary has code of.
    pub linked: ItemSet,
    /// The linked items whose edit has the binary rebuilt: those that a test has executed, those with no
    /// counters to tell, and those that the binary instantiates, since compiling an instance can fail.
    pub watched: ItemSet,
}

/// A bit for each item of an outline.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ItemSet(#[serde(with = "serde_bytes")] Vec<u8>);

impl ItemSet {
    pub fn contains(&self, position: usize) -> bool {
        self.0.get(position / 8).is_some_and(|bits| bits >> (position % 8) & 1 == 1)
    }
}

impl FromIterator<bool> for ItemSet {
    fn from_iter<I: IntoIterator<Item = bool>>(members: I) -> Self {
        let mut bytes = Vec::new();
        for (position, _) in members.into_iter().enumerate().filter(|(_, is_member)| *is_member) {
            bytes.resize(position / 8 + 1, 0);
            bytes[position / 8] |= 1 << (position % 8);
        }
        Self(bytes)
    }
}
