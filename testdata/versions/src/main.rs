//! A program that uses semver only to parse versions.

fn major(text: &str) -> Result<u64, String> {
    semver::Version::parse(text).map(|version| version.major).map_err(|error| error.to_string())
}

fn main() {
    for text in std::env::args().skip(1) {
        println!("{:?}", major(&text));
    }
}

#[test]
fn plain() {
    assert_eq!(major("1.2.3"), Ok(1));
}

#[test]
fn with_suffixes() {
    assert_eq!(major("2.0.0-release.candidate.1+build5"), Ok(2));
}

#[test]
fn mistakes() {
    for text in ["", "1.x", "01.2.3", "1.2.3-"] {
        assert!(major(text).is_err());
    }
}
