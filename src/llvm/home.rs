//! Which item of the source a compiled function comes from, by its symbol.
//!
//! A demangled name leaves out the module of an `impl`, so this reads the mangled one:
//! <https://doc.rust-lang.org/rustc/symbol-mangling/v0.html#symbol-grammar-summary>.

use serde::{Deserialize, Serialize};

use crate::model::outline::{ItemPath, Word};

pub const STANDARD_CRATES: [&str; 3] = ["core", "alloc", "std"];

/// How deep a path or a type may nest. A damaged symbol can refer to itself.
const MAX_DEPTH: usize = 200;

/// Where in the source a compiled function is written.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Home {
    /// The function is this item, or is nested in it. The item is a function, a constant or a
    /// static.
    Item { library: Word, path: ItemPath },
    /// The function belongs to the standard library or to C code, or the compiler has generated it
    /// from a declaration.
    None,
    /// We cannot parse the symbol.
    Unknown,
}

pub fn of(symbol: &str) -> Home {
    let Some(text) = symbol.strip_prefix("_R") else { return Home::None };
    let mut reader = Reader { text, at: 0, depth: 0 };
    match reader.enclosing() {
        Ok(_) => Home::None,
        Err(home) => home,
    }
}

struct Reader<'a> {
    text: &'a str,
    at: usize,
    depth: usize,
}

/// The result of reading one part of a symbol. `Err` is no failure: it carries the answer, so that
/// `?` stops reading as soon as that is known.
type Step<T> = Result<T, Home>;

impl<'a> Reader<'a> {
    /// Reads a path, and returns its crate and its modules. The first function, constant or static
    /// in the path is the answer.
    fn enclosing(&mut self) -> Step<(Word, ItemPath)> {
        self.depth += 1;
        match self.tag()? {
            b'C' => match self.identifier()? {
                name if STANDARD_CRATES.contains(&name) => Err(Home::None),
                name => Ok((Word::new(name), ItemPath::of_crate(name))),
            },
            b'N' => {
                let namespace = self.tag()?;
                let (library, parent) = self.enclosing()?;
                match (namespace, self.identifier()?) {
                    (b't', name) => Ok((library, parent.join(name))),
                    // Derives put their items in a `const _`.
                    (b'v', "_") => Ok((library, parent)),
                    (b'v', name) => Err(Home::Item { library, path: parent.join(name) }),
                    _ => Err(Home::None),
                }
            }
            // An inherent `impl`, or the `impl` of a trait.
            tag @ (b'M' | b'X') => {
                self.skip_optional_number(b's')?;
                let module = self.enclosing()?;
                self.skip_type()?;
                if tag == b'X' {
                    self.skip_path()?;
                }
                Ok(module)
            }
            // A trait's provided method is written in the trait, whose path follows the type.
            b'Y' => {
                self.skip_type()?;
                self.enclosing()
            }
            b'I' => {
                let generic = self.enclosing()?;
                self.skip_arguments()?;
                Ok(generic)
            }
            // A back reference gives the position of an earlier path in the symbol.
            b'B' => {
                let mut earlier = Reader { at: self.number()?, ..*self };
                earlier.enclosing()
            }
            _ => Err(Home::Unknown),
        }
    }

    fn skip_path(&mut self) -> Step<()> {
        self.depth += 1;
        match self.tag()? {
            b'C' => drop(self.identifier()?),
            b'N' => {
                self.tag()?;
                self.skip_path()?;
                self.identifier()?;
            }
            tag @ (b'M' | b'X' | b'Y') => {
                if tag != b'Y' {
                    self.skip_optional_number(b's')?;
                    self.skip_path()?;
                }
                self.skip_type()?;
                if tag != b'M' {
                    self.skip_path()?;
                }
            }
            b'I' => {
                self.skip_path()?;
                self.skip_arguments()?;
            }
            b'B' => drop(self.number()?),
            _ => return Err(Home::Unknown),
        }
        self.depth -= 1;
        Ok(())
    }

    fn skip_arguments(&mut self) -> Step<()> {
        while !self.eat(b'E') {
            if self.eat(b'L') {
                self.number()?;
            } else {
                self.skip_type_or_constant()?;
            }
        }
        Ok(())
    }

    fn skip_type_or_constant(&mut self) -> Step<()> {
        if self.eat(b'K') { self.skip_constant() } else { self.skip_type() }
    }

    fn skip_type(&mut self) -> Step<()> {
        self.depth += 1;
        match self.tag()? {
            b'a'..=b'z' => {}
            b'A' => {
                self.skip_type()?;
                self.skip_constant()?;
            }
            b'S' | b'P' | b'O' => self.skip_type()?,
            b'R' | b'Q' => {
                self.skip_optional_number(b'L')?;
                self.skip_type()?;
            }
            b'T' => self.skip_arguments()?,
            b'F' => self.skip_signature()?,
            b'D' => self.skip_bounds()?,
            _ => {
                self.at -= 1;
                self.skip_path()?;
            }
        }
        self.depth -= 1;
        Ok(())
    }

    fn skip_signature(&mut self) -> Step<()> {
        self.skip_optional_number(b'G')?;
        self.eat(b'U');
        if self.eat(b'K') && !self.eat(b'C') {
            self.identifier()?;
        }
        self.skip_arguments()?;
        self.skip_type()
    }

    fn skip_bounds(&mut self) -> Step<()> {
        self.skip_optional_number(b'G')?;
        while !self.eat(b'E') {
            self.skip_path()?;
            while self.eat(b'p') {
                self.identifier()?;
                self.skip_type_or_constant()?;
            }
        }
        self.skip_optional_number(b'L')
    }

    /// On stable Rust, a constant in a type is a number, a `bool` or a `char`.
    fn skip_constant(&mut self) -> Step<()> {
        match self.tag()? {
            b'p' => Ok(()),
            b'a'..=b'z' | b'B' => self.digits().map(drop),
            _ => Err(Home::Unknown),
        }
    }

    /// Reads a name. One in Punycode is returned as an empty string, to match [`ItemPath::join`].
    fn identifier(&mut self) -> Step<&'a str> {
        self.skip_optional_number(b's')?;
        let is_punycode = self.eat(b'u');
        let rest = self.rest();
        // A length has no leading zeros, so any digit after a 0 belongs to what follows.
        let digits = if rest.starts_with('0') {
            1
        } else {
            rest.bytes().take_while(u8::is_ascii_digit).count()
        };
        let length: usize = rest[..digits].parse().map_err(|_| Home::Unknown)?;
        self.at += digits;
        self.eat(b'_');
        let name = self.rest().get(..length).ok_or(Home::Unknown)?;
        self.at += length;
        Ok(if is_punycode { "" } else { name })
    }

    fn skip_optional_number(&mut self, tag: u8) -> Step<()> {
        if self.eat(tag) { self.digits().map(drop) } else { Ok(()) }
    }

    /// Reads a number. No digits stand for 0, and any other value is written minus one, in base 62.
    fn number(&mut self) -> Step<usize> {
        const DIGITS: &str = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
        let digits = self.digits()?;
        if digits.is_empty() {
            return Ok(0);
        }
        let append = |value: usize, digit| value.checked_mul(62)?.checked_add(DIGITS.find(digit)?);
        let value = digits.chars().try_fold(0, append).ok_or(Home::Unknown)?;
        Ok(value.saturating_add(1))
    }

    fn digits(&mut self) -> Step<&'a str> {
        let (digits, _) = self.rest().split_once('_').ok_or(Home::Unknown)?;
        self.at += digits.len() + 1;
        Ok(digits)
    }

    fn tag(&mut self) -> Step<u8> {
        if self.depth > MAX_DEPTH {
            return Err(Home::Unknown);
        }
        let tag = self.rest().bytes().next();
        self.at = self.at.saturating_add(1);
        tag.ok_or(Home::Unknown)
    }

    /// Skips `tag` if it comes next, and returns whether it did.
    fn eat(&mut self, tag: u8) -> bool {
        let is_next = self.rest().as_bytes().first() == Some(&tag);
        if is_next {
            self.at += 1;
        }
        is_next
    }

    fn rest(&self) -> &'a str {
        self.text.get(self.at..).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn item(path: &str) -> Home {
        let (library, rest) = path.split_once("::").unwrap();
        let path = rest.split("::").fold(ItemPath::of_crate(library), ItemPath::join);
        Home::Item { library: Word::new(library), path }
    }

    #[test]
    fn a_symbol_leads_to_the_item_that_it_is_written_in() {
        for (symbol, home) in [
            ("_RNvNtCs1_3app4till3sum", item("app::till::sum")),
            ("_RNCINvNtCs1_3app4till3sumhE0B4_", item("app::till::sum")),
            ("_RINvMNtCs1_3app4tillNtB5_4Shop5__openhEB5_", item("app::till::_open")),
            ("_RNvXs0_NvCs1_3app1__AhKj4_NtNtCs2_4core3fmt5Debug3fmt", Home::Unknown),
            ("_RNvXs0_NvCs1_3app1__Ahj4_NtNtCs2_4core3fmt5Debug3fmt", item("app::fmt")),
            ("_RNvYNtCs1_3app4ItemNtB4_5Price5price", item("app::Price::price")),
            ("_RNvYRDNtCs2_4core3Anyp1ThEL_NtCs1_3app5Price5price", item("app::Price::price")),
            ("_RINvNtCs2_4core3ptr13drop_in_placeNtCs1_3app4ShopE", Home::None),
            ("_RNvB_3sum", Home::Unknown),
            ("memcpy", Home::None),
        ] {
            assert_eq!(of(symbol), home, "{symbol}");
        }
    }
}
