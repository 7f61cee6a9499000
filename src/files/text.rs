//! From a path to text: size limits, gzip, encodings and line ends.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use flate2::bufread::MultiGzDecoder;

use super::FileError;

/// The encoding is judged by this much, since that is slow.
const SAMPLE_BYTES: usize = 256 << 10;
const GZIP: &[u8] = &[0x1f, 0x8b];
const OTHER_FORMATS: [(&[u8], &str); 4] = [
    (b"PK\x03\x04", "an Excel workbook or a zip archive"),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook"),
    (b"PAR1", "a Parquet file"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd"),
];

/// A file's content, unpacked if it is gzip. The limit holds both before and after unpacking.
pub fn read_bytes(path: &Path, limit_mib: u64) -> Result<Vec<u8>, FileError> {
    let limit = limit_mib << 20;
    let unreadable = |error: io::Error| FileError::new(path, format!("cannot read it: {error}"));
    let too_large = || FileError::new(path, format!("it holds more than the limit of {limit_mib} MiB"));
    let file = File::open(path).map_err(unreadable)?;
    if file.metadata().map_err(unreadable)?.len() > limit {
        return Err(too_large());
    }
    let mut file = BufReader::new(file);
    let mut bytes = Vec::new();
    if file.fill_buf().map_err(unreadable)?.starts_with(GZIP) {
        let mut packed = Vec::new();
        file.take(limit).read_to_end(&mut packed).map_err(unreadable)?;
        let damaged = |error| FileError::new(path, format!("its gzip data is damaged or cut short: {error}"));
        let unpacked = || MultiGzDecoder::new(&packed[..]).take(limit + 1);
        // Measured first, so that a small file which unpacks to far too much takes no memory.
        let length = io::copy(&mut unpacked(), &mut io::sink()).map_err(damaged)?;
        if length > limit {
            return Err(too_large());
        }
        bytes.try_reserve_exact(length as usize).map_err(|error| unreadable(error.into()))?;
        unpacked().read_to_end(&mut bytes).map_err(damaged)?;
    } else {
        file.take(limit + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    }
    if bytes.len() as u64 > limit { Err(too_large()) } else { Ok(bytes) }
}

/// A file's text with `\n` line ends, whichever encoding a spreadsheet or PowerShell saved it in.
pub fn read_text(path: &Path, limit_mib: u64) -> Result<String, FileError> {
    let bytes = read_bytes(path, limit_mib)?;
    if let Some((_, format)) = OTHER_FORMATS.iter().find(|(magic, _)| bytes.starts_with(magic)) {
        return Err(FileError::new(path, format!("it is {format}; save it as plain text, such as CSV")));
    }
    let text = decode(&bytes);
    if text.contains('\0') {
        return Err(FileError::new(
            path,
            "it is not a text file, or is UTF-16 without a byte-order mark; save it as UTF-8",
        ));
    }
    if text.trim().is_empty() {
        return Err(FileError::new(path, "it is empty"));
    }
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text })
}

fn decode(bytes: &[u8]) -> String {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&bytes[..bytes.len().min(SAMPLE_BYTES)], false);
    // The domain is a hint of the region. Without it, a few accents pass for another code page than the commonest.
    detector.guess(Some(b"fr"), Utf8Detection::Allow).decode(bytes).0.into_owned()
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
