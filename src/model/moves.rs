//! Directories that lie elsewhere on another machine, as cargo's copies of dependencies do.

use std::collections::BTreeMap;

use camino::Utf8Path;

/// Each old directory, with its new place.
#[derive(Debug, Default)]
pub struct Moves(BTreeMap<String, String>);

impl Moves {
    /// Both maps give packages' names by directory. Of several versions of a package, each goes to
    /// the directory that ends most like its own.
    pub fn of_packages(old: &BTreeMap<String, String>, new: &BTreeMap<String, String>) -> Self {
        let moves = old.iter().filter_map(|(from, name)| {
            let namesakes = new.iter().filter(|(_, other)| *other == name);
            let (shared, to) = namesakes.map(|(to, _)| (shared_ending(from, to), to)).max()?;
            (shared > 0).then(|| (from.clone(), to.clone()))
        });
        Self(moves.collect())
    }

    pub fn add(&mut self, from: &Utf8Path, to: &Utf8Path) {
        self.0.insert(from.to_string(), to.to_string());
    }

    pub fn changes_nothing(&self) -> bool {
        self.0.iter().all(|(from, to)| from == to)
    }

    /// Where a path is now. The innermost moved directory decides, as cargo's home can be in a
    /// workspace.
    pub fn apply(&self, path: &str) -> String {
        for from in Utf8Path::new(path).ancestors().map(Utf8Path::as_str) {
            if let Some(to) = self.0.get(from) {
                return format!("{to}{}", &path[from.len()..]);
            }
        }
        path.to_owned()
    }
}

fn shared_ending(a: &str, b: &str) -> usize {
    let backwards = |path| Utf8Path::new(path).iter().rev();
    backwards(a).zip(backwards(b)).take_while(|(a, b)| a == b).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_version_of_a_package_goes_to_its_own_directory() {
        let named =
            |paths: &[&str]| paths.iter().map(|path| (path.to_string(), "a".into())).collect();
        let mut moves = Moves::of_packages(
            &named(&["/w/home/1/a", "/w/home/2/a", "/w/home/a-3"]),
            &named(&["/h/1/a", "/h/2/a", "/h/a-4"]),
        );
        moves.add("/w".into(), "/here".into());
        let old = ["/w/home/1/a/x.rs", "/w/home/2/a", "/w/home/a-3/x.rs", "/w/x.rs", "/wx/x.rs"];
        let new = ["/h/1/a/x.rs", "/h/2/a", "/here/home/a-3/x.rs", "/here/x.rs", "/wx/x.rs"];
        assert_eq!(old.map(|path| moves.apply(path)), new);
    }
}
