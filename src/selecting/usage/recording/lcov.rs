//! lcov's trace files, as geninfo(1) describes them. Only lines and functions are read.
//! <https://github.com/linux-test-project/lcov/blob/v2.3/man/geninfo.1>

use std::collections::BTreeMap;

use super::{CountedFile, Mistake, count};
use crate::model::Span;

const HINT: &str = "write it again, as with `llvm-cov export --format=lcov`";

pub fn is_record(line: &str) -> bool {
    line.starts_with("TN:") || line.starts_with("SF:") || line.starts_with("KF:")
}

/// The records of one file add up, as they do when trace files are joined.
pub fn read<'a>(
    lines: impl Iterator<Item = (&'a str, usize)>,
) -> Result<BTreeMap<String, CountedFile>, Mistake> {
    let mut files = BTreeMap::<String, CountedFile>::new();
    let mut open = None;
    let mut line = 0;
    // The first line of each function of the open record, by its index.
    let mut first_lines = BTreeMap::<u32, u32>::new();
    for (text, number) in lines {
        line = number;
        let wrong = |problem| Mistake { line, problem, hint: HINT };
        match text.trim_start_matches('\u{feff}').split_once(':').unwrap_or((text, "")) {
            ("SF" | "KF", path) => {
                open = Some(files.entry(path.trim().to_owned()).or_default());
                first_lines.clear();
            }
            ("end_of_record", _) => open = None,
            ("DA", fields) => {
                let file = open.as_mut().ok_or(wrong("this count belongs to no `SF:` line"))?;
                let mut fields = fields.split(',');
                let at = fields.next().and_then(|at| at.trim().parse().ok());
                let (at, count) = at
                    .zip(fields.next().and_then(count))
                    .ok_or(wrong("expected `DA:LINE,COUNT`"))?;
                // llvm-cov prints a negative count, which a panic can leave, as a huge one.
                file.add(Span::line(at), if count >= 1 << 62 { 0 } else { count });
            }
            ("FN", fields) => {
                let (first, rest) = fields.split_once(',').unwrap_or_default();
                // lcov 2 puts the last line between the two.
                let name = rest.split_once(',').filter(|(last, _)| last.parse::<u32>().is_ok());
                if let (Some(file), Ok(first)) = (&mut open, first.trim().parse()) {
                    file.functions.insert((first, name.map_or(rest, |(_, name)| name).to_owned()));
                }
            }
            // Since lcov 2.2, a function has one `FNL`, and an `FNA` for each of its names.
            ("FNL", fields) => {
                let mut numbers = fields.split(',').map(|field| field.trim().parse().ok());
                let (index, first) = (numbers.next().flatten())
                    .zip(numbers.next().flatten())
                    .ok_or(wrong("expected `FNL:INDEX,LINE`"))?;
                first_lines.insert(index, first);
            }
            ("FNA", fields) => {
                let mut fields = fields.splitn(3, ',');
                let index = fields.next().and_then(|index| index.trim().parse().ok());
                let (index, name) =
                    index.zip(fields.nth(1)).ok_or(wrong("expected `FNA:INDEX,COUNT,NAME`"))?;
                let (file, first) = (open.as_mut())
                    .zip(first_lines.get(&index))
                    .ok_or(wrong("this name belongs to no `FNL:` line"))?;
                file.functions.insert((*first, name.trim().to_owned()));
            }
            _ => {}
        }
    }
    match open {
        Some(_) => {
            Err(Mistake { line, problem: "the file ends in the middle of a record", hint: HINT })
        }
        None => Ok(files),
    }
}
