//! Parquet. It is read as the CSV that holds the same table, so that every reader takes it.

use std::{
    fs::File,
    io::{self, Cursor, Read},
    path::Path,
    sync::Arc,
};

use indicatif::ProgressBar;
use jiff::{SignedDuration, Timestamp, tz::Offset};
use parquet::{
    basic::{Compression, LogicalType, TimeUnit},
    data_type::{ByteArray, ByteArrayType, DataType, FloatType, Int64Type},
    errors::ParquetError,
    file::{
        properties::WriterProperties,
        reader::{FileReader, SerializedFileReader},
        writer::{SerializedFileWriter, SerializedRowGroupWriter},
    },
    record::{Field, reader::RowIter},
    schema::{parser::parse_message_type, types::Type},
};

use super::{FileError, forecasts::Row};

pub(super) const MAGIC: &[u8] = b"PAR1";
const ROWS_AT_ONCE: usize = 4096;

/// How a column of times counts them.
#[derive(Clone, Copy)]
struct Clock {
    nanoseconds_each: i128,
    /// Otherwise its times have no zone, and `--time-zone` applies.
    is_utc: bool,
}

impl Clock {
    fn of(column: &Type) -> Option<Self> {
        let Some(LogicalType::Timestamp(kind)) = column.get_basic_info().logical_type_ref() else { return None };
        let nanoseconds_each = match kind.unit {
            TimeUnit::MILLIS => 1_000_000,
            TimeUnit::MICROS => 1000,
            TimeUnit::NANOS => 1,
        };
        Some(Self { nanoseconds_each, is_utc: kind.is_adjusted_to_u_t_c })
    }

    fn show(self, count: i64) -> String {
        match Timestamp::from_nanosecond(i128::from(count) * self.nanoseconds_each) {
            Ok(time) if self.is_utc => time.to_string(),
            Ok(time) => Offset::UTC.to_datetime(time).to_string(),
            Err(_) => count.to_string(),
        }
    }
}

pub(super) struct AsCsv {
    rows: RowIter<'static>,
    clocks: Vec<Option<Clock>>,
    text: Cursor<Vec<u8>>,
    progress: ProgressBar,
    bytes_a_row: f64,
    rows_read: usize,
}

impl AsCsv {
    pub fn open(path: &Path, progress: ProgressBar) -> Result<Self, FileError> {
        let open = || -> Result<Self, ParquetError> {
            let file = SerializedFileReader::new(File::open(path)?)?;
            let about = file.metadata().file_metadata();
            let columns = about.schema().get_fields();
            // pandas writes its row numbers under this name.
            let names = columns.iter().map(|it| if it.name().starts_with("__index_level") { "" } else { it.name() });
            let mut header = csv::Writer::from_writer(Vec::new());
            header.write_record(names).map_err(io::Error::other)?;
            Ok(Self {
                clocks: columns.iter().map(|column| Clock::of(column)).collect(),
                text: Cursor::new(header.into_inner().map_err(csv::IntoInnerError::into_error)?),
                bytes_a_row: progress.length().unwrap_or(0) as f64 / about.num_rows().max(1) as f64,
                progress,
                rows_read: 0,
                rows: RowIter::from_file_into(Box::new(file)),
            })
        };
        open().map_err(|error| FileError::new(path, format!("it is a Parquet file that cannot be read: {error}")))
    }

    fn refill(&mut self) -> io::Result<()> {
        let mut text = csv::Writer::from_writer(Vec::new());
        for row in self.rows.by_ref().take(ROWS_AT_ONCE) {
            let row = row.map_err(io::Error::other)?;
            text.write_record(row.get_column_iter().zip(&self.clocks).map(|((_, field), clock)| cell(field, *clock)))?;
        }
        self.rows_read += ROWS_AT_ONCE;
        self.progress.set_position((self.rows_read as f64 * self.bytes_a_row) as u64);
        self.text = Cursor::new(text.into_inner().map_err(csv::IntoInnerError::into_error)?);
        Ok(())
    }
}

impl Read for AsCsv {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.text.position() == self.text.get_ref().len() as u64 {
            self.refill()?;
        }
        self.text.read(buffer)
    }
}

fn cell(field: &Field, clock: Option<Clock>) -> String {
    let in_utc = |nanoseconds_each| clock.unwrap_or(Clock { nanoseconds_each, is_utc: true });
    match field {
        Field::Null => String::new(),
        Field::Str(text) => text.clone(),
        Field::Float(number) => number.to_string(),
        Field::Double(number) => number.to_string(),
        Field::Long(count) => clock.map_or_else(|| count.to_string(), |clock| clock.show(*count)),
        Field::TimestampMillis(count) => in_utc(1_000_000).show(*count),
        Field::TimestampMicros(count) => in_utc(1000).show(*count),
        Field::Date(days) => {
            let time = Timestamp::UNIX_EPOCH.checked_add(SignedDuration::from_hours(24 * i64::from(*days)));
            time.map_or_else(|_| days.to_string(), |time| Offset::UTC.to_datetime(time).date().to_string())
        }
        // A bill's tags.
        Field::MapInternal(map) => {
            let entries = map.entries().iter().map(|(key, value)| (cell(key, None), cell(value, None)));
            entries.collect::<serde_json::Value>().to_string()
        }
        other => other.to_string(),
    }
}

pub(super) fn write_forecasts<'a>(
    mut rows: impl Iterator<Item = Row<'a>>,
    has_series: bool,
) -> Result<Vec<u8>, ParquetError> {
    let schema = format!(
        "message forecasts {{ required int64 origin (TIMESTAMP(MILLIS,true)); required int64 timestamp (TIMESTAMP(MILLIS,true));
         required float p50; required float p90; required float p95; {} }}",
        if has_series { "required binary series (STRING);" } else { "" }
    );
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut file = SerializedFileWriter::new(Vec::new(), Arc::new(parse_message_type(&schema)?), Arc::new(properties))?;
    loop {
        let rows: Vec<Row> = rows.by_ref().take(64 * ROWS_AT_ONCE).collect();
        if rows.is_empty() {
            return file.into_inner();
        }
        let mut group = file.next_row_group()?;
        write_column::<Int64Type>(&mut group, rows.iter().map(|row| row.origin.as_millisecond()))?;
        write_column::<Int64Type>(&mut group, rows.iter().map(|row| row.time.as_millisecond()))?;
        for index in 0..3 {
            write_column::<FloatType>(&mut group, rows.iter().map(|row| row.values[index]))?;
        }
        if has_series {
            write_column::<ByteArrayType>(
                &mut group,
                rows.iter().map(|row| ByteArray::from(row.series.unwrap_or_default())),
            )?;
        }
        group.close()?;
    }
}

fn write_column<T: DataType>(
    group: &mut SerializedRowGroupWriter<Vec<u8>>,
    values: impl Iterator<Item = T::T>,
) -> Result<(), ParquetError> {
    let mut column = group.next_column()?.expect("the schema has the column");
    column.typed::<T>().write_batch(&values.collect::<Vec<_>>(), None, None)?;
    column.close()
}
