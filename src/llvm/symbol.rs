//! Function paths as a person writes them, from mangled symbols.

/// The path of a function without its generic arguments, so that all instances share it:
/// `a::f`, `a::Type::method`, `<a::Type as b::Trait>::method`, `a::f::{closure#0}`.
pub fn path(symbol: &str) -> String {
    let demangled = format!("{:#}", rustc_demangle::demangle(symbol));
    let mut path = String::new();
    // How deep we are inside generic arguments that are being dropped.
    let mut depth = 0;
    let mut previous = ' ';
    for c in demangled.chars() {
        let follows_name = previous.is_alphanumeric() || matches!(previous, '_' | ':');
        match c {
            '<' if depth > 0 || follows_name => {
                path.truncate(path.trim_end_matches(':').len());
                depth += 1;
            }
            '>' if depth > 0 && previous != '-' => depth -= 1,
            _ if depth == 0 => path.push(c),
            _ => {}
        }
        previous = c;
    }
    // An inherent method is demangled as `<a::Type>::method`, where a person omits the brackets.
    match path.strip_prefix('<').and_then(|rest| rest.split_once(">::")) {
        Some((owner, item)) if !owner.contains([' ', '<']) => format!("{owner}::{item}"),
        _ => path,
    }
}

/// Whether a function with a v0 symbol is written in the crate `name`, whatever its generic
/// arguments. The tags are those of
/// <https://doc.rust-lang.org/rustc/symbol-mangling/v0.html#symbol-grammar-summary>.
pub fn is_defined_in(symbol: &str, name: &str) -> bool {
    /// Skips the optional number that tells items of the same name apart.
    fn skip_disambiguator(text: &str) -> &str {
        let number_and_rest = text.strip_prefix('s').and_then(|tail| tail.split_once('_'));
        number_and_rest.map_or(text, |(_, rest)| rest)
    }
    // The first path in a symbol is that of the item or of its `impl`. The exception is a trait's
    // provided method, whose symbol starts with the implementing type.
    let mut rest = symbol.trim_start_matches('_').get(1..).unwrap_or_default();
    loop {
        rest = match rest.split_at_checked(1) {
            Some(("I" | "M" | "X", rest)) => skip_disambiguator(rest),
            Some(("N", rest)) => rest.get(1..).unwrap_or_default(),
            Some(("C", rest)) => {
                return skip_disambiguator(rest).starts_with(&format!("{}{name}", name.len()));
            }
            _ => return path(symbol).contains(&format!(" as {name}::")),
        };
    }
}

/// Whether `path` ends with the segments in `wanted`. A trait method can also be named through its
/// type or its trait, as in `Version::from_str` and `FromStr::from_str`.
pub fn is_named(path: &str, wanted: &str) -> bool {
    spellings(path).iter().any(|spelling| {
        spelling.strip_suffix(wanted).is_some_and(|rest| rest.is_empty() || rest.ends_with("::"))
    })
}

/// The ways to write a function's path.
pub fn spellings(path: &str) -> Vec<String> {
    let mut spellings = vec![path.to_owned()];
    if let Some((qualified, item)) = path.strip_prefix('<').and_then(|rest| rest.rsplit_once(">::"))
        && let Some((owner, implemented)) = qualified.rsplit_once(" as ")
    {
        let owner = owner.trim_start_matches('&').trim_start_matches("mut ");
        spellings.extend([format!("{owner}::{item}"), format!("{implemented}::{item}")]);
    }
    spellings
}

pub fn last_segment(path: &str) -> &str {
    path.rsplit("::").next().unwrap_or(path)
}

/// The path of the named function that holds a closure, or `path` itself if it is no closure.
pub fn outside_closures(mut path: &str) -> &str {
    while let Some((parent, name)) = path.rsplit_once("::")
        && name.starts_with('{')
    {
        path = parent;
    }
    path
}

/// The names of the type and the trait, if `path` is a method of an implementation.
pub fn implementation(path: &str) -> Option<(&str, &str)> {
    let (qualified, item) = path.strip_prefix('<')?.rsplit_once(">::")?;
    let (owner, implemented) = qualified.rsplit_once(" as ")?;
    (!item.contains("::")).then(|| (last_segment(owner), last_segment(implemented)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn generic_arguments_are_dropped() {
        assert_eq!(path("_RINvCs1234_5crate3maxlEB2_"), "crate::max");
        assert_eq!(path("a::f::<fn(u8) -> b::C<u8>>::{closure#0}"), "a::f::{closure#0}");
        assert_eq!(path("<a::Stack<u8>>::push"), "a::Stack::push");
        assert_eq!(path("<a::B<_> as c::From<&str>>::from"), "<a::B as c::From>::from");
    }

    #[test]
    fn a_trait_method_has_three_spellings() {
        let path = "<a::Version as core::FromStr>::from_str";
        for wanted in [path, "from_str", "Version::from_str", "core::FromStr::from_str"] {
            assert!(is_named(path, wanted), "{wanted}");
        }
        assert!(!is_named(path, "str"));
    }
}
