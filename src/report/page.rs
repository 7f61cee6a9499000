//! The shell that every page shares.

use base64::{Engine, prelude::BASE64_STANDARD};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest, Sha256};

use super::{Chart, Colour, figure::figure};

const STYLE: &str = include_str!("style.css");
const SCRIPT: &str = include_str!("page.js");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Good,
    Warning,
    Bad,
}

impl Tone {
    fn class(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Good => "good",
            Self::Warning => "warning",
            Self::Bad => "bad",
        }
    }
}

/// One headline figure.
#[derive(Clone, Debug)]
pub struct Tile(Markup);

impl Tile {
    pub fn new(label: &str, value: &str, detail: &str) -> Self {
        Self(html! { div.tile { span { (label) } b { (value) } span { (detail) } } })
    }
}

#[derive(Clone, Debug)]
pub struct Link(Markup);

impl Link {
    pub fn new(text: &str, address: &str) -> Self {
        Self(html! { a href=(address) { (text) } })
    }
}

/// The first column is text, and the others are aligned as numbers.
#[derive(Clone, Debug)]
pub struct Table {
    header: Vec<String>,
    rows: Vec<Markup>,
}

impl Table {
    pub fn new(header: &[impl AsRef<str>]) -> Self {
        Self { header: header.iter().map(|name| name.as_ref().to_owned()).collect(), rows: Vec::new() }
    }

    pub fn row(&mut self, cells: &[impl AsRef<str>]) -> &mut Self {
        self.rows.push(html! { tr { (self.cells(0, cells)) } });
        self
    }

    /// A row that starts with a link and ends with a coloured state.
    pub fn linked_row(&mut self, link: &Link, cells: &[impl AsRef<str>], state: &str, colour: Colour) -> &mut Self {
        self.rows.push(html! { tr { td { (link.0) } (self.cells(1, cells)) td.state.(colour.class()) { (state) } } });
        self
    }

    pub fn highlighted_row(&mut self, cells: &[impl AsRef<str>]) -> &mut Self {
        self.rows.push(html! { tr.highlight { (self.cells(0, cells)) } });
        self
    }

    /// Each carries its column's name, since a narrow screen has no room for columns.
    fn cells(&self, first_column: usize, cells: &[impl AsRef<str>]) -> Markup {
        html! {
            @for (column, cell) in (first_column..).zip(cells) {
                td data-column=[self.header.get(column)] { (cell.as_ref()) }
            }
        }
    }
}

/// Blocks appear in the order in which they are added.
#[derive(Clone, Debug)]
pub struct Page {
    title: String,
    blocks: Vec<Markup>,
    refresh_seconds: Option<u32>,
}

impl Page {
    pub fn new(title: &str, subtitle: &str) -> Self {
        let header = html! { header { h1 { (title) } p { (subtitle) } } };
        Self { title: title.to_owned(), blocks: vec![header], refresh_seconds: None }
    }

    /// What a server lets a page do: run its own script, and fetch itself again.
    pub fn content_security_policy() -> String {
        let script = BASE64_STANDARD.encode(Sha256::digest(SCRIPT));
        format!("default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{script}'; connect-src 'self'")
    }

    pub fn refresh_every(&mut self, seconds: u32) -> &mut Self {
        self.refresh_seconds = Some(seconds);
        self
    }

    pub fn heading(&mut self, text: &str) -> &mut Self {
        self.add(html! { h2 { (text) } })
    }

    pub fn paragraph(&mut self, text: &str) -> &mut Self {
        self.add(html! { p { (text) } })
    }

    pub fn link(&mut self, link: &Link) -> &mut Self {
        self.add(html! { p { (link.0) } })
    }

    /// Small print.
    pub fn note(&mut self, text: &str) -> &mut Self {
        self.add(html! { p.note { (text) } })
    }

    /// A verdict or a warning.
    pub fn banner(&mut self, tone: Tone, title: &str, lines: &[impl AsRef<str>]) -> &mut Self {
        self.add(
            html! { div.banner.(tone.class()) { b { (title) } div { @for line in lines { p { (line.as_ref()) } } } } },
        )
    }

    /// A verdict, with named facts under it.
    pub fn decision(&mut self, tone: Tone, title: &str, facts: &[(&str, String)]) -> &mut Self {
        self.add(html! {
            div.banner.(tone.class()) { b { (title) } dl { @for (name, value) in facts { dt { (name) } dd { (value) } } } }
        })
    }

    pub fn tiles(&mut self, tiles: impl IntoIterator<Item = Tile>) -> &mut Self {
        self.add(html! { div.tiles { @for tile in tiles { (tile.0) } } })
    }

    pub fn table(&mut self, table: &Table) -> &mut Self {
        self.add(html! {
            div.card {
                table {
                    thead { tr { @for name in &table.header { th { (name) } } } }
                    tbody { @for row in &table.rows { (row) "\n" } }
                }
            }
        })
    }

    /// Names and their values.
    pub fn facts(&mut self, facts: &[(impl AsRef<str>, impl AsRef<str>)]) -> &mut Self {
        self.add(html! { dl.card { @for (name, value) in facts { dt { (name.as_ref()) } dd { (value.as_ref()) } } } })
    }

    pub fn chart(&mut self, chart: &Chart) -> &mut Self {
        self.charts([chart])
    }

    /// Stacked in one card, with their x axes lined up.
    pub fn charts<'a>(&mut self, charts: impl IntoIterator<Item = &'a Chart>) -> &mut Self {
        self.add(html! { div.card { @for chart in charts { (figure(chart)) } } })
    }

    pub fn finish(&self) -> String {
        let document = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    @if let Some(seconds) = self.refresh_seconds {
                        noscript { meta http-equiv="refresh" content=(seconds); }
                    }
                    title { (self.title) }
                    style { (PreEscaped(STYLE)) }
                }
                body data-refresh-seconds=[self.refresh_seconds] {
                    main {
                        @for block in &self.blocks { (block) "\n" }
                        footer { "Foresail " (env!("CARGO_PKG_VERSION")) }
                    }
                    script { (PreEscaped(SCRIPT)) }
                }
            }
        };
        document.into_string() + "\n"
    }

    fn add(&mut self, block: Markup) -> &mut Self {
        self.blocks.push(block);
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_from_a_users_file_cannot_become_markup() {
        let name = "<script>\"";
        let chart = Chart::xy(name, name).unit(name).line(name, Colour::Blue, [(0.0, 1.0)]).level(1.0, name);
        let mut page = Page::new(name, name);
        page.banner(Tone::Bad, name, &[name]).facts(&[(name, name)]).tiles([Tile::new(name, name, name)]);
        page.table(Table::new(&[name]).row(&[name])).chart(&chart.marker(0.0, name).label(0.0, 1.0, name));
        page.table(Table::new(&[name]).linked_row(&Link::new(name, name), &[name], name, Colour::Blue));
        assert_eq!(page.finish().matches("<script").count(), 1, "only the page's own");
    }
}
