//! From a path to text: size limits, gzip, encodings and line ends.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Cursor, Read},
    path::{Path, PathBuf},
};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use indicatif::{ProgressBar, ProgressStyle};

use super::{FileError, parquet};

/// The encoding is judged by this much, since that is slow.
const SAMPLE_BYTES: usize = 256 << 10;
const GZIP: &[u8] = &[0x1f, 0x8b];
const OTHER_FORMATS: [(&[u8], &str); 3] = [
    (b"PK\x03\x04", "an Excel workbook or a zip archive"),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd"),
];

/// A file's bytes as they are read, unpacked if it is gzip, and as CSV if it is Parquet. It fails once there are more than the limit.
struct Content {
    path: PathBuf,
    bytes: io::Take<Box<dyn Read + Send>>,
    limit_mib: u64,
    is_packed: bool,
}

impl Content {
    fn open(path: &Path, limit_mib: u64, progress: &ProgressBar) -> Result<Self, FileError> {
        let unreadable = |error: io::Error| FileError::new(path, format!("cannot read it: {error}"));
        let file = File::open(path).map_err(unreadable)?;
        let length = file.metadata().map_err(unreadable)?.len();
        if length > limit_mib << 20 {
            return Err(too_large(path, limit_mib));
        }
        progress.set_length(length);
        let mut file = BufReader::with_capacity(SAMPLE_BYTES, progress.wrap_read(file));
        let start = file.fill_buf().map_err(unreadable)?;
        let (is_packed, is_parquet) = (start.starts_with(GZIP), start.starts_with(parquet::MAGIC));
        let bytes: Box<dyn Read + Send> = match (is_packed, is_parquet) {
            (true, _) => Box::new(MultiGzDecoder::new(file)),
            (_, true) => Box::new(parquet::AsCsv::open(path, progress.clone())?),
            _ => Box::new(file),
        };
        Ok(Self { path: path.to_owned(), bytes: bytes.take((limit_mib << 20) + 1), limit_mib, is_packed })
    }
}

impl Read for Content {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let what = if self.is_packed { "its gzip data is damaged or cut short" } else { "cannot read it" };
        let failed = |error: io::Error| io::Error::other(FileError::new(&self.path, format!("{what}: {error}")));
        let length = self.bytes.read(buffer).map_err(failed)?;
        if self.bytes.limit() > 0 { Ok(length) } else { Err(io::Error::other(too_large(&self.path, self.limit_mib))) }
    }
}

fn too_large(path: &Path, limit_mib: u64) -> FileError {
    FileError::new(path, format!("it holds more than the limit of {limit_mib} MiB"))
}

/// The error that a [`TextStream`] put into an I/O error.
pub(super) fn read_error(path: &Path, error: io::Error) -> FileError {
    error.downcast().unwrap_or_else(|error| FileError::new(path, format!("cannot read it: {error}")))
}

/// Unpacks a file and keeps none of it, so that a small one which holds far too much takes no memory. A pipe can be
/// read only once, and is left alone.
pub(super) fn check_size(path: &Path, limit_mib: u64) -> Result<(), FileError> {
    if path.is_file() {
        let mut content = Content::open(path, limit_mib, &ProgressBar::hidden())?;
        if content.is_packed {
            io::copy(&mut content, &mut io::sink()).map_err(|error| read_error(path, error))?;
        }
    }
    Ok(())
}

/// A file's content, unpacked if it is gzip. The limit holds both before and after unpacking.
pub fn read_bytes(path: &Path, limit_mib: u64) -> Result<Vec<u8>, FileError> {
    check_size(path, limit_mib)?;
    let mut bytes = Vec::new();
    let mut content = Content::open(path, limit_mib, &ProgressBar::hidden())?;
    content.read_to_end(&mut bytes).map_err(|error| read_error(path, error))?;
    Ok(bytes)
}

/// A file's text with `\n` line ends, whichever encoding a spreadsheet or PowerShell saved it in.
pub fn read_text(path: &Path, limit_mib: u64) -> Result<String, FileError> {
    let bytes = read_bytes(path, limit_mib)?;
    checked_text(path, &bytes)
}

/// A file's text as UTF-8, as it is read. A terminal shows how far that has come.
pub(super) struct TextStream {
    pub path: PathBuf,
    pub text: Box<dyn Read + Send>,
    /// The first lines, which `text` has too.
    pub start: String,
}

impl TextStream {
    pub fn open(path: &Path, limit_mib: u64) -> Result<Self, FileError> {
        let style = ProgressStyle::with_template("Reading {wide_bar} {bytes} of {total_bytes}, {eta} left");
        let progress = ProgressBar::new(0).with_style(style.expect("the template is valid"));
        let mut content = Content::open(path, limit_mib, &progress)?;
        let mut sample = Vec::new();
        (&mut content).take(SAMPLE_BYTES as u64).read_to_end(&mut sample).map_err(|error| read_error(path, error))?;
        let start = checked_text(path, &sample)?;
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(Some(encoding(&sample))).bom_override(true);
        Ok(Self { path: path.to_owned(), text: Box::new(decoder.build(Cursor::new(sample).chain(content))), start })
    }
}

pub(super) fn checked_text(path: &Path, bytes: &[u8]) -> Result<String, FileError> {
    if let Some((_, format)) = OTHER_FORMATS.iter().find(|(magic, _)| bytes.starts_with(magic)) {
        return Err(FileError::new(path, format!("it is {format}; save it as plain text, such as CSV")));
    }
    let text = decode(bytes);
    if text.contains('\0') {
        return Err(FileError::new(
            path,
            "it is not a text file, or is UTF-16 without a byte-order mark; save it as UTF-8",
        ));
    }
    if text.trim().is_empty() {
        return Err(FileError::new(path, "it is empty"));
    }
    Ok(with_plain_line_ends(text))
}

pub(super) fn with_plain_line_ends(text: String) -> String {
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text }
}

fn decode(bytes: &[u8]) -> String {
    encoding(bytes).decode(bytes).0.into_owned()
}

fn encoding(bytes: &[u8]) -> &'static Encoding {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&bytes[..bytes.len().min(SAMPLE_BYTES)], false);
    // The domain is a hint of the region. Without it, a few accents pass for another code page than the commonest.
    detector.guess(Some(b"fr"), Utf8Detection::Allow)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_spreadsheets_encodings_all_give_the_same_text() {
        let text = "heure;requêtes\n09:00;1\u{a0}234\n";
        let windows: Vec<u8> = text.chars().map(|letter| letter as u8).collect();
        let marked = format!("\u{feff}{text}");
        let utf16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [text.as_bytes(), marked.as_bytes(), &windows, &utf16] {
            assert_eq!(decode(bytes), text);
        }
    }

    #[test]
    fn the_limit_holds_for_what_gzip_unpacks_to() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut packer = flate2::write::GzEncoder::new(file.as_file(), flate2::Compression::fast());
        packer.write_all(&vec![b'0'; (1 << 20) + 1]).unwrap();
        packer.finish().unwrap();
        assert!(read_bytes(file.path(), 1).unwrap_err().problem.contains("limit of 1 MiB"));
        assert_eq!(read_bytes(file.path(), 2).unwrap().len(), (1 << 20) + 1);
    }
}
