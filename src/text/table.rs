//! Plain columns of text, without borders, so that they suit logs and `grep`.

use std::fmt::{self, Display};

use unicode_width::UnicodeWidthStr;

pub struct Table<const N: usize> {
    right_aligned: [bool; N],
    rows: Vec<[String; N]>,
}

impl<const N: usize> Table<N> {
    /// A heading that starts with `>` makes its column right-aligned.
    pub fn new(headings: [&str; N]) -> Self {
        let rows = vec![headings.map(|heading| heading.trim_start_matches('>').to_owned())];
        Self { right_aligned: headings.map(|heading| heading.starts_with('>')), rows }
    }

    pub fn row(&mut self, cells: [&dyn Display; N]) {
        self.rows.push(cells.map(|cell| cell.to_string().replace(char::is_control, "\u{fffd}")));
    }
}

impl<const N: usize> Display for Table<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widths: [usize; N] = std::array::from_fn(|column| {
            self.rows.iter().map(|row| row[column].width()).max().unwrap_or(0)
        });
        for row in &self.rows {
            let cells = row.iter().enumerate().map(|(column, cell)| {
                let padding = " ".repeat(widths[column] - cell.width());
                if self.right_aligned[column] { padding + cell } else { format!("{cell}{padding}") }
            });
            writeln!(f, "{}", cells.collect::<Vec<_>>().join("  ").trim_end())?;
        }
        Ok(())
    }
}
