//! A crate's modules and the paths that each names. It reads tokens and not syntax, so that a path
//! inside a macro counts like any other. Modules under `#[cfg(test)]` are left out.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use proc_macro2::{Delimiter, Ident, Spacing, TokenStream, TokenTree};

/// The names in a path. A module's leave out `crate`, so the root has none.
pub type Segments = Vec<String>;

/// Returns the text of a file below `src/`, if there is one.
pub type Files<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Default)]
pub struct Tree {
    pub modules: BTreeMap<Segments, Module>,
}

#[derive(Default)]
pub struct Module {
    pub mentions: Vec<Mention>,
    /// Each word in a `cfg`, a `cfg!` or a `cfg_attr`.
    pub conditions: Vec<(String, Site)>,
    /// What each `use` calls a path. One inside a function counts for the whole module.
    bindings: Vec<(String, Segments)>,
}

pub struct Mention {
    /// As written. A glob ends in `*`.
    pub path: Segments,
    pub role: Role,
    pub site: Site,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Use,
    Derive,
    Macro,
    Other,
}

#[derive(Clone)]
pub struct Site {
    file: String,
    line: usize,
}

impl Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "src/{}:{}", self.file, self.line)
    }
}

/// Where a path leads.
pub enum Target {
    /// A module, and the rest of the path inside it.
    Ours(Segments, Segments),
    /// The whole path, from the name of the crate on.
    Foreign(Segments),
}

/// Where some tokens are.
struct Context<'a> {
    files: Files<'a>,
    module: Segments,
    file: &'a str,
    /// Holds the files of the module's children. Empty, or ends in a slash.
    folder: String,
}

impl Context<'_> {
    fn site(&self, token: &TokenTree) -> Site {
        Site { file: self.file.to_owned(), line: token.span().start().line }
    }
}

impl Tree {
    pub fn read(files: Files<'_>) -> Self {
        let mut tree = Self::default();
        tree.file(files, Vec::new(), "main.rs", String::new());
        tree
    }

    /// Each module that re-exports what `path` names in `module`, and then its home.
    pub fn resolve(&self, module: &[String], path: &[String]) -> Vec<Target> {
        self.follow(module, path, &[])
    }

    /// `followed` holds the bindings on the way here, since `use a::a` would lead to itself.
    fn follow(&self, module: &[String], path: &[String], followed: &[&Segments]) -> Vec<Target> {
        let mut here = module.to_vec();
        for (at, name) in path.iter().enumerate() {
            let child = [&here[..], std::slice::from_ref(name)].concat();
            match name.as_str() {
                "crate" => here.clear(),
                "self" => {}
                "super" => drop(here.pop()),
                _ if self.modules.contains_key(&child) => here = child,
                _ => {
                    let bound = self.modules[&here].bindings.iter().filter(|(bound, to)| {
                        bound == name && !followed.iter().any(|&seen| std::ptr::eq(seen, to))
                    });
                    let onward = bound.flat_map(|(_, to)| {
                        let whole = [to, &path[at + 1..]].concat();
                        self.follow(&here, &whole, &[followed, &[to]].concat())
                    });
                    let mut targets: Vec<_> = onward.collect();
                    if at > 0 {
                        targets.insert(0, Target::Ours(here, path[at..].to_vec()));
                    } else if targets.is_empty() {
                        targets.push(Target::Foreign(path.to_vec()));
                    }
                    return targets;
                }
            }
        }
        vec![Target::Ours(here, Vec::new())]
    }

    fn module(&mut self, context: &Context<'_>) -> &mut Module {
        self.modules.entry(context.module.clone()).or_default()
    }

    fn file(&mut self, files: Files<'_>, module: Segments, file: &str, folder: String) {
        let text = files(file).unwrap_or_else(|| panic!("src/{file} is missing"));
        let tokens = text.parse().unwrap_or_else(|error| panic!("src/{file}: {error}"));
        self.scan(&Context { files, module, file, folder }, tokens, Role::Other);
    }

    fn scan(&mut self, context: &Context<'_>, tokens: TokenStream, role: Role) {
        self.module(context);
        let tokens = Vec::from_iter(tokens);
        let (mut rest, mut attributes) = (&tokens[..], Vec::new());
        loop {
            rest = match rest {
                [] => return,
                [hash, TokenTree::Group(attribute), rest @ ..] if is_punct(hash, '#') => {
                    attributes.push(attribute.stream());
                    self.quoted_paths(context, attribute.stream());
                    self.scan(context, attribute.stream(), Role::Other);
                    rest
                }
                // A visibility keeps the attributes for the item that follows.
                [word, TokenTree::Group(group), rest @ ..] if is_word(word, "pub") => {
                    // In a tuple struct, the group is a field's type.
                    self.scan(context, group.stream(), role);
                    rest
                }
                [word, rest @ ..] if is_word(word, "pub") => rest,
                [word, TokenTree::Ident(name), body, rest @ ..] if is_word(word, "mod") => {
                    self.child(context, name, body, &std::mem::take(&mut attributes));
                    rest
                }
                _ => {
                    attributes.clear();
                    self.step(context, rest, role)
                }
            };
        }
    }

    /// Reads at least one token, and returns those that are left.
    fn step<'t>(
        &mut self,
        context: &Context<'_>,
        tokens: &'t [TokenTree],
        role: Role,
    ) -> &'t [TokenTree] {
        if let [word, TokenTree::Group(group), ..] | [word, _, TokenTree::Group(group), ..] = tokens
            && (is_word(word, "cfg") || is_word(word, "cfg_attr"))
            && (is_punct(&tokens[1], '!') || matches!(tokens[1], TokenTree::Group(_)))
        {
            let words = leaves(group.stream()).into_iter();
            let words = words.map(|word| (word.to_string(), context.site(&word)));
            self.module(context).conditions.extend(words);
        }
        match tokens {
            [word, TokenTree::Group(traits), rest @ ..] if is_word(word, "derive") => {
                self.scan(context, traits.stream(), Role::Derive);
                rest
            }
            [word, rest @ ..] if is_word(word, "use") => {
                let start = rest.iter().take_while(|t| is_punct(t, ':') || is_punct(t, '$'));
                self.path(context, Vec::new(), &rest[start.count()..], Role::Use)
            }
            [TokenTree::Ident(_), ..] => self.path(context, Vec::new(), tokens, role),
            [TokenTree::Group(group), rest @ ..] => {
                self.scan(context, group.stream(), role);
                rest
            }
            _ => &tokens[1..],
        }
    }

    /// Reads a path, or a tree of them, that goes on from `path`. Returns the tokens after it.
    fn path<'t>(
        &mut self,
        context: &Context<'_>,
        mut path: Segments,
        tokens: &'t [TokenTree],
        role: Role,
    ) -> &'t [TokenTree] {
        let [first, rest @ ..] = tokens else { return tokens };
        match first {
            TokenTree::Group(list) if role == Role::Use => {
                for branch in Vec::from_iter(list.stream()).split(|token| is_punct(token, ',')) {
                    self.path(context, path.clone(), branch, role);
                }
                return rest;
            }
            TokenTree::Ident(name) if name == "self" && !path.is_empty() => {}
            TokenTree::Ident(name) => path.push(unraw(name)),
            _ if is_punct(first, '*') => path.push("*".to_owned()),
            // Generic arguments, or a macro's variable.
            _ => {
                let mention = Mention { path, role, site: context.site(first) };
                self.module(context).mentions.extend(Some(mention).filter(|m| m.path.len() > 1));
                return tokens;
            }
        }
        let role = match rest {
            [TokenTree::Punct(one), two, rest @ ..]
                if one.as_char() == ':'
                    && one.spacing() == Spacing::Joint
                    && is_punct(two, ':') =>
            {
                return self.path(context, path, rest, role);
            }
            [bang, TokenTree::Group(_), ..] if is_punct(bang, '!') => Role::Macro,
            _ => role,
        };
        if role == Role::Use {
            let name = match rest {
                [word, TokenTree::Ident(alias), ..] if is_word(word, "as") => unraw(alias),
                _ => path[path.len() - 1].clone(),
            };
            self.module(context).bindings.push((name, path.clone()));
        }
        // A lone word in code is a variable, or has come in by a `use` that counts already.
        if path.len() > 1 || role != Role::Other {
            self.module(context).mentions.push(Mention { path, role, site: context.site(first) });
        }
        rest
    }

    /// As in `#[serde(with = "crate::a")]`.
    fn quoted_paths(&mut self, context: &Context<'_>, attribute: TokenStream) {
        for token in leaves(attribute) {
            let text = token.to_string();
            if text.starts_with("\"crate::") || text.starts_with("\"super::") {
                let path = text.trim_matches('"').split("::").map(str::to_owned).collect();
                let mention = Mention { path, role: Role::Other, site: context.site(&token) };
                self.module(context).mentions.push(mention);
            }
        }
    }

    fn child(
        &mut self,
        context: &Context<'_>,
        name: &Ident,
        body: &TokenTree,
        attributes: &[TokenStream],
    ) {
        if attributes.iter().any(|text| text.to_string().replace(' ', "") == "cfg(test)") {
            return;
        }
        let (files, name) = (context.files, unraw(name));
        let folder = format!("{}{name}/", context.folder);
        let module = [&context.module[..], std::slice::from_ref(&name)].concat();
        if let TokenTree::Group(body) = body
            && body.delimiter() == Delimiter::Brace
        {
            return self.scan(&Context { module, folder, ..*context }, body.stream(), Role::Other);
        }
        // With `cfg_attr`, a module can have a file for each platform.
        let words = Vec::from_iter(attributes.iter().cloned().flat_map(leaves));
        let given = words.windows(3).filter(|w| is_word(&w[0], "path") && is_punct(&w[1], '='));
        let given = Vec::from_iter(given.map(|w| w[2].to_string().replace('"', "")));
        for path in &given {
            let file = format!("{}{path}", folder_of(context.file));
            self.file(files, module.clone(), &file, folder_of(&file).to_owned());
        }
        if given.is_empty() {
            let flat = format!("{}{name}.rs", context.folder);
            let file = if files(&flat).is_some() { flat } else { format!("{folder}mod.rs") };
            self.file(files, module, &file, folder);
        }
    }
}

fn folder_of(file: &str) -> &str {
    &file[..file.rfind('/').map_or(0, |slash| slash + 1)]
}

fn unraw(name: &Ident) -> String {
    name.to_string().trim_start_matches("r#").to_owned()
}

fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(name) if name == word)
}

fn is_punct(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == mark)
}

/// The tokens without their brackets.
fn leaves(tokens: TokenStream) -> Vec<TokenTree> {
    let opened = tokens.into_iter().flat_map(|token| match token {
        TokenTree::Group(group) => leaves(group.stream()),
        token => vec![token],
    });
    opened.collect()
}
