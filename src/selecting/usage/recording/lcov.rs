//! lcov's trace files, as geninfo(1) describes them. Only lines and functions are read.
//! <https://github.com/linux-test-project/lcov/blob/v2.3/man/geninfo.1>

use std::collections::BTreeMap;

use super::{CountedFile, LineMistake, count};
use crate::model::Span;

const HINT: &str = "write it again, as with `llvm-cov export --format=lcov`";

pub fn is_record(line: &str) -> bool {
    line.starts_with("TN:") || line.starts_with("SF:") || line.starts_with("KF:")
}

/// The records of one file add up, as they do when trace files are joined.
pub fn read<'a>(
    lines: impl Iterator<Item = (&'a str, usize)>,
) -> Result<BTreeMap<String, CountedFile>, LineMistake> {
    let mut files = BTreeMap::<String, CountedFile>::new();
    let mut open = None;
    let mut line = 0;
    // The first line of each function of the open record, by its index.
    let mut first_lines = BTreeMap::<u32, u32>::new();
    for (text, number) in lines {
        line = number;
        let wrong = |problem| LineMistake { line, problem, hint: HINT };
        match text.trim_start_matches('\u{feff}').split_once(':').unwrap_or((text, "")) {
            ("SF" | "KF", path) => {
                open = Some(files.entry(path.trim().to_owned()).or_default());
                first_lines.clear();
            }
            ("end_of_record", _) => open = None,
            ("DA", fields) => {
                let file = open.as_mut().ok_or(wrong("this count belongs to no `SF:` line"))?;
                let mut fields = fields.split(',');
                let line = fields.next().and_then(number_in);
                let (Some(line), Some(count)) = (line, fields.next().and_then(count)) else {
                    return Err(wrong("expected `DA:LINE,COUNT`"));
                };
                // llvm-cov prints a negative count, which a panic can leave, as a huge one.
                file.add(Span::line(line), if count >= 1 << 62 { 0 } else { count });
            }
            ("FN", fields) => {
                let (first, rest) = fields.split_once(',').unwrap_or_default();
                // lcov 2 puts the function's last line between its first line and its name.
                let name = match rest.split_once(',') {
                    Some((last, name)) if last.parse::<u32>().is_ok() => name,
                    _ => rest,
                };
                if let (Some(file), Some(first)) = (&mut open, number_in(first)) {
                    file.functions.insert((first, name.to_owned()));
                }
            }
            // Since lcov 2.2, a function has one `FNL`, and an `FNA` for each of its names.
            ("FNL", fields) => {
                let mut numbers = fields.split(',').map_while(number_in);
                let (Some(index), Some(first)) = (numbers.next(), numbers.next()) else {
                    return Err(wrong("expected `FNL:INDEX,LINE`"));
                };
                first_lines.insert(index, first);
            }
            ("FNA", fields) => {
                let mut fields = fields.splitn(3, ',');
                let index = fields.next().and_then(number_in);
                let (Some(index), Some(name)) = (index, fields.nth(1)) else {
                    return Err(wrong("expected `FNA:INDEX,COUNT,NAME`"));
                };
                let (Some(file), Some(first)) = (&mut open, first_lines.get(&index)) else {
                    return Err(wrong("this name belongs to no `FNL:` line"));
                };
                file.functions.insert((*first, name.trim().to_owned()));
            }
            _ => {}
        }
    }
    match open {
        Some(_) => Err(LineMistake {
            line,
            problem: "the file ends in the middle of a record",
            hint: HINT,
        }),
        None => Ok(files),
    }
}

fn number_in(field: &str) -> Option<u32> {
    field.trim().parse().ok()
}
