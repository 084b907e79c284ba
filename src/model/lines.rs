//! Lines from regions, by llvm-cov's rule: a line's count is the greatest among the innermost
//! region that runs into it and the regions that start on it.
//!
//! Which regions those are does not depend on the counts, so it is worked out once.

use rustc_hash::FxHashMap;

use crate::model::{Entity, EntityId, Place, Span};

/// Takes sorted regions. Returns the lines that hold code, and each region's lines among them.
pub fn of_regions(regions: &[&Place]) -> (Vec<Place>, Vec<Vec<EntityId>>) {
    let mut lines = Vec::new();
    let mut lines_of = vec![Vec::new(); regions.len()];
    let mut next = 0;
    while let Some(Place { path, span }) = regions.get(next) {
        // The regions that have started and not ended, innermost last.
        let mut open: Vec<usize> = Vec::new();
        for line in span.start.line.. {
            let id = EntityId::new(lines.len());
            lines.push(Place { path: path.clone(), span: Span::line(line) });
            if let Some(&innermost) = open.last() {
                lines_of[innermost].push(id);
            }
            let on_line = regions[next..]
                .iter()
                .take_while(|region| region.span.start.line == line && region.path == *path)
                .count();
            for nested in
                regions[next..next + on_line].chunk_by(|a, b| a.span.start == b.span.start)
            {
                // Of regions that start together, the shortest sorts first and hides the others.
                lines_of[next].push(id);
                open.extend((next..next + nested.len()).rev());
                next += nested.len();
            }
            open.retain(|&region| regions[region].span.end.line > line);
            if open.is_empty() {
                break;
            }
        }
    }
    (lines, lines_of)
}

/// For each of `lines`, the greatest of the `values` of the regions that can set its count.
pub fn from_regions<T: Copy + Ord>(
    regions: &[Entity],
    values: &[T],
    lines: &[Entity],
) -> Vec<Option<T>> {
    let (regions, values): (Vec<&Place>, Vec<T>) = regions
        .iter()
        .zip(values)
        .filter_map(|(region, value)| Some((region.place.as_ref()?, *value)))
        .unzip();
    let (places, lines_of) = of_regions(&regions);
    let mut greatest = FxHashMap::<&Place, T>::default();
    for (ids, value) in lines_of.iter().zip(values) {
        for id in ids {
            let known = greatest.entry(&places[id.index()]).or_insert(value);
            *known = value.max(*known);
        }
    }
    lines.iter().map(|line| greatest.get(line.place.as_ref()?).copied()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_takes_the_wrapping_region_and_those_that_start_on_it() {
        let spans = [[1, 1, 1, 9], [1, 1, 5, 2], [2, 9, 4, 6], [8, 1, 8, 5]];
        let regions = spans.map(|span| Place { path: "a.rs".into(), span: Span::new(span) });
        let (lines, lines_of) = of_regions(&regions.each_ref());
        let numbers =
            |ids: &Vec<EntityId>| ids.iter().map(|id| lines[id.index()].span.start.line).collect();
        let numbers: Vec<Vec<u32>> = lines_of.iter().map(numbers).collect();
        assert_eq!(numbers, [vec![1], vec![2, 5], vec![2, 3, 4], vec![8]]);
    }
}
