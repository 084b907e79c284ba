//! The exit codes, and the one error type that decides message, hint and exit code.

use std::fmt::{self, Display};
use std::io;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Scripts depend on these values. They are listed in docs/commands.md.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    /// The command could not finish.
    Unfinished = 1,
    /// A flag or a file that the user wrote is wrong.
    Usage = 2,
    /// A test failed or a threshold was missed.
    TestFailed = 100,
    BuildFailed = 101,
}

impl Exit {
    pub fn of_tests(passed: bool) -> Self {
        if passed { Self::Success } else { Self::TestFailed }
    }
}

impl From<Exit> for std::process::ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

#[derive(Debug)]
pub struct Error {
    exit: Exit,
    message: String,
    hint: Option<String>,
    excerpt: Option<Box<Excerpt>>,
}

/// The part of a user's text to underline.
#[derive(Debug)]
struct Excerpt {
    origin: String,
    text: String,
    span: Range<usize>,
}

impl Error {
    pub fn new(exit: Exit, message: impl Display) -> Self {
        Self { exit, message: message.to_string(), hint: None, excerpt: None }
    }

    pub fn unfinished(message: impl Display) -> Self {
        Self::new(Exit::Unfinished, message)
    }

    pub fn usage(message: impl Display) -> Self {
        Self::new(Exit::Usage, message)
    }

    /// A mistake in the TOML file at `path`, whose text is `source`.
    pub fn toml(path: impl Display, source: &str, error: &toml::de::Error) -> Self {
        Self::usage(error.message().trim_end()).at(path, source, error.span().unwrap_or_default())
    }

    /// Adds a clause to the message.
    pub fn and(mut self, clause: impl Display) -> Self {
        self.message += &format!(", {clause}");
        self
    }

    /// Says what to do next.
    pub fn hint(mut self, hint: impl Display) -> Self {
        self.hint = Some(hint.to_string());
        self
    }

    /// Underlines `span` of `text`, which came from the file or flag `origin`.
    pub fn at(mut self, origin: impl Display, text: &str, span: Range<usize>) -> Self {
        let span = text.floor_char_boundary(span.start)..text.ceil_char_boundary(span.end);
        let origin = origin.to_string();
        let text = text.to_owned();
        self.excerpt = Some(Box::new(Excerpt { origin, text, span }));
        self
    }

    pub fn exit(&self) -> Exit {
        self.exit
    }

    /// The message, the excerpt and the hint, with the codes for colour.
    pub fn render(&self) -> String {
        let mut group = Group::with_title(Level::ERROR.secondary_title(&self.message));
        if let Some(excerpt) = &self.excerpt {
            let underline = AnnotationKind::Primary.span(excerpt.span.clone());
            group = group.element(
                Snippet::source(&excerpt.text).path(&excerpt.origin).annotation(underline),
            );
        }
        if let Some(hint) = &self.hint {
            group = group.element(Level::HELP.message(hint));
        }
        Renderer::styled().render(&[group])
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// All file access goes through fs-err, whose messages name the file.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::unfinished(error)
    }
}
