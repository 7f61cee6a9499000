//! Text inside HTML and SVG.

/// Safe in element content and in quoted attributes.
pub fn escape(text: &str) -> String {
    let pairs = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&#39;")];
    pairs.into_iter().fold(text.to_owned(), |text, (plain, entity)| text.replace(plain, entity))
}
