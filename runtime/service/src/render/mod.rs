//! Reports as JSON, as JUnit XML and as a page. `docs/reports.md` describes them.
//!
//! All markup comes from `maud`, which escapes whatever is put into it.

mod json;
mod junit;
mod page;

use std::path::Path;

use maud::Markup;

use crate::Report;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Json,
    Junit,
    Html,
}

impl Format {
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "json" => Some(Self::Json),
            "xml" => Some(Self::Junit),
            "html" | "htm" => Some(Self::Html),
            _ => None,
        }
    }
}

/// All that one report tells of.
pub struct Dossier<'a> {
    pub title: &'a str,
    pub runs: &'a [Report],
    /// Whether the runs are a service's cameras, rather than methods on the same frames.
    pub are_cameras: bool,
}

impl Dossier<'_> {
    pub fn render(&self, format: Format) -> String {
        let text = match format {
            Format::Json => json::render(self),
            Format::Junit => printable(junit::render(self), |space| format!("&#{};", u32::from(space))),
            Format::Html => printable(page::render(self), String::from),
        };
        text + "\n"
    }
}

/// XML has no way to spell a control character, and HTML hides it, so each becomes its picture. `space` spells tabs
/// and line ends.
fn printable(markup: Markup, space: fn(char) -> String) -> String {
    let mut text = String::with_capacity(markup.0.len());
    for character in markup.0.chars() {
        match character {
            '\t' | '\n' => text += &space(character),
            '\0'..='\x1f' => text.extend(char::from_u32(0x2400 + u32::from(character))),
            '\x7f'..='\u{9f}' | '\u{fffe}' | '\u{ffff}' => text.push(char::REPLACEMENT_CHARACTER),
            _ => text.push(character),
        }
    }
    text
}
