//! The frame of every HTML page: one file that works offline, in light and dark.

use maud::{DOCTYPE, Markup, PreEscaped, html};

/// Nothing may load from elsewhere, whatever a user's text manages to contain.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

/// `style` is our own CSS for this page, in addition to the shared sheet.
pub fn page(title: &str, style: &'static str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { (title) }
                style { (PreEscaped(include_str!("page.css"))) (PreEscaped(style)) }
            }
            body {
                main { h1 { (title) } (body) }
                script type="module" { (PreEscaped(include_str!("page.js"))) }
            }
        }
    };
    page.into_string() + "\n"
}

/// One of our messages, in which what stands between backticks becomes code.
pub fn with_code(message: &str) -> Markup {
    // A user's name or path has brought a backtick of its own, so the pairs cannot be told.
    if message.matches('`').count() % 2 == 1 {
        return html! { (message) };
    }
    html! {
        @for (position, piece) in message.split('`').enumerate() {
            @if position % 2 == 1 { code { (piece) } } @else { (piece) }
        }
    }
}

/// The glossary at the end of a page: each term with its meaning.
pub fn terms(terms: &[(&str, &str)]) -> Markup {
    html! {
        h2 { "Terms" }
        dl.terms { @for (term, meaning) in terms { dt { (term) } dd { (meaning) } } }
    }
}

/// Percent-encodes a path for a URL. Its slashes stay as they are.
pub fn for_address(path: &str) -> String {
    let encode = |byte: u8| {
        if byte.is_ascii_alphanumeric() || b"/._-".contains(&byte) {
            char::from(byte).to_string()
        } else {
            format!("%{byte:02X}")
        }
    };
    path.bytes().map(encode).collect()
}
