//! The shell that every page shares. All text is escaped here.

use super::{Chart, Colour, escape};

/// For a page that builds its own document.
pub const STYLE: &str = include_str!("style.css");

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
pub struct Tile(String);

impl Tile {
    pub fn new(label: &str, value: &str, detail: &str) -> Self {
        let [label, value, detail] = [label, value, detail].map(escape);
        Self(format!("<div class=\"tile\"><span>{label}</span><b>{value}</b><span>{detail}</span></div>"))
    }
}

#[derive(Clone, Debug)]
pub struct Link(String);

impl Link {
    pub fn new(text: &str, address: &str) -> Self {
        Self(format!("<a href=\"{}\">{}</a>", escape(address), escape(text)))
    }
}

/// The first column is text, and the others are aligned as numbers.
#[derive(Clone, Debug)]
pub struct Table {
    header: String,
    rows: Vec<String>,
}

impl Table {
    pub fn new(header: &[impl AsRef<str>]) -> Self {
        Self { header: elements("th", header), rows: Vec::new() }
    }

    pub fn row(&mut self, cells: &[impl AsRef<str>]) -> &mut Self {
        self.rows.push(format!("<tr>{}</tr>", elements("td", cells)));
        self
    }

    /// A row that starts with a link and ends with a coloured state.
    pub fn linked_row(&mut self, link: &Link, cells: &[impl AsRef<str>], state: &str, colour: Colour) -> &mut Self {
        let (link, cells, state, colour) = (&link.0, elements("td", cells), escape(state), colour.class());
        self.rows.push(format!("<tr><td>{link}</td>{cells}<td class=\"{colour}\">{state}</td></tr>"));
        self
    }

    pub fn highlighted_row(&mut self, cells: &[impl AsRef<str>]) -> &mut Self {
        self.rows.push(format!("<tr class=\"highlight\">{}</tr>", elements("td", cells)));
        self
    }
}

/// Blocks appear in the order in which they are added.
#[derive(Clone, Debug)]
pub struct Page {
    title: String,
    blocks: Vec<String>,
}

impl Page {
    pub fn new(title: &str, subtitle: &str) -> Self {
        let header = format!("<header>{}{}</header>", element("h1", title), element("p", subtitle));
        Self { title: escape(title), blocks: vec![header] }
    }

    pub fn heading(&mut self, text: &str) -> &mut Self {
        self.html(element("h2", text))
    }

    pub fn paragraph(&mut self, text: &str) -> &mut Self {
        self.html(element("p", text))
    }

    pub fn link(&mut self, link: &Link) -> &mut Self {
        self.html(format!("<p>{}</p>", link.0))
    }

    /// Small print.
    pub fn note(&mut self, text: &str) -> &mut Self {
        self.html(format!("<p class=\"note\">{}</p>", escape(text)))
    }

    /// A verdict or a warning.
    pub fn banner(&mut self, tone: Tone, title: &str, lines: &[impl AsRef<str>]) -> &mut Self {
        let (title, lines) = (element("b", title), elements("p", lines));
        self.html(format!("<div class=\"banner {}\">{title}<div>{lines}</div></div>", tone.class()))
    }

    pub fn tiles(&mut self, tiles: impl IntoIterator<Item = Tile>) -> &mut Self {
        let tiles: String = tiles.into_iter().map(|tile| tile.0).collect();
        self.html(format!("<div class=\"tiles\">{tiles}</div>"))
    }

    pub fn table(&mut self, table: &Table) -> &mut Self {
        let (header, rows) = (&table.header, table.rows.join("\n"));
        self.html(format!(
            "<div class=\"card\"><table><thead><tr>{header}</tr></thead><tbody>{rows}</tbody></table></div>"
        ))
    }

    /// Names and their values.
    pub fn facts(&mut self, facts: &[(impl AsRef<str>, impl AsRef<str>)]) -> &mut Self {
        let pairs = facts.iter().map(|(name, value)| element("dt", name.as_ref()) + &element("dd", value.as_ref()));
        self.html(format!("<dl class=\"card\">{}</dl>", pairs.collect::<String>()))
    }

    pub fn chart(&mut self, chart: &Chart) -> &mut Self {
        self.charts([chart])
    }

    /// Stacked in one card, with their x axes lined up.
    pub fn charts<'a>(&mut self, charts: impl IntoIterator<Item = &'a Chart>) -> &mut Self {
        let figures: String = charts.into_iter().map(Chart::to_html).collect();
        self.html(format!("<div class=\"card\">{figures}</div>"))
    }

    /// Markup, taken as it is: the caller escapes what it inserts.
    pub fn html(&mut self, markup: String) -> &mut Self {
        self.blocks.push(markup);
        self
    }

    pub fn finish(&self) -> String {
        let (title, body, version) = (&self.title, self.blocks.join("\n"), env!("CARGO_PKG_VERSION"));
        format!(
            "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <title>{title}</title>\n<style>\n{STYLE}</style>\n</head>\n\
             <body>\n<main>\n{body}\n<footer>Foresail {version}</footer>\n</main>\n</body>\n</html>\n"
        )
    }
}

fn element(tag: &str, text: &str) -> String {
    format!("<{tag}>{}</{tag}>", escape(text))
}

fn elements(tag: &str, texts: &[impl AsRef<str>]) -> String {
    texts.iter().map(|text| element(tag, text.as_ref())).collect()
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
        assert!(!page.finish().contains("<script"));
    }
}
