//! Files, as numbered parts. A batch's file has a part for each request, so that any can be read by itself.

use std::{ops::Range, time::Duration};

use redis::AsyncCommands;

use super::{Owner, Store, StoreError, within_limits};

/// One write holds Redis up for about a millisecond.
const BYTES_A_WRITE: usize = 512 << 10;
const PARTS_A_WRITE: usize = 1000;

pub struct StoredFile {
    pub record: Vec<u8>,
    pub expires: i64,
}

/// A file that is being uploaded. Nobody can see it until it is finished.
pub struct FileWriter<'a> {
    store: &'a Store,
    owner: &'a Owner,
    most_bytes: usize,
    id: &'a str,
    pub created: i64,
    pub expires: i64,
    written: usize,
    pending: Vec<Vec<u8>>,
    pending_bytes: usize,
}

impl FileWriter<'_> {
    pub async fn add(&mut self, part: &[u8]) -> Result<(), StoreError> {
        self.pending.push(self.store.seal(self.owner, self.id, self.parts(), part)?);
        self.pending_bytes += part.len();
        if self.pending_bytes >= BYTES_A_WRITE || self.pending.len() >= PARTS_A_WRITE {
            self.flush().await
        } else {
            Ok(())
        }
    }

    pub fn parts(&self) -> usize {
        self.written + self.pending.len()
    }

    /// It returns once the whole file is on disk.
    pub async fn finish(&mut self, record: &[u8], custom_ids: &[u8]) -> Result<(), StoreError> {
        self.flush().await?;
        let Self { store, owner, id, .. } = *self;
        let (record, custom_ids) =
            (store.seal(owner, id, "record", record)?, store.seal(owner, id, "ids", custom_ids)?);
        within_limits(
            store.call("finish_file", (id, &owner.0, self.expires, record, custom_ids)).await?,
            self.most_bytes,
        )?;
        store.sync().await?;
        let parts: usize = store.connection.clone().hlen(store.key(&["file", id, "parts"])).await?;
        if parts == self.written && store.file(owner, id).await?.is_some() {
            Ok(())
        } else {
            Err(StoreError::NotOnDisk)
        }
    }

    async fn flush(&mut self) -> Result<(), StoreError> {
        let arguments = (self.id, &self.owner.0, self.most_bytes, self.expires, self.written, &self.pending);
        within_limits(self.store.call("add_parts", arguments).await?, self.most_bytes)?;
        (self.written, self.pending_bytes) = (self.parts(), 0);
        self.pending.clear();
        Ok(())
    }
}

impl Store {
    pub async fn write_file<'a>(
        &'a self,
        owner: &'a Owner,
        most_bytes: usize,
        id: &'a str,
        retention: Duration,
    ) -> Result<FileWriter<'a>, StoreError> {
        self.check_writable()?;
        let created: i64 = self.call("now", None::<u8>).await?;
        let expires = created + retention.as_secs() as i64;
        Ok(FileWriter {
            store: self,
            owner,
            most_bytes,
            id,
            created,
            expires,
            written: 0,
            pending: Vec::new(),
            pending_bytes: 0,
        })
    }

    /// `None` for another's too.
    pub async fn file(&self, owner: &Owner, id: &str) -> Result<Option<StoredFile>, StoreError> {
        let fields: (Option<String>, Option<Vec<u8>>, Option<i64>) =
            self.connection.clone().hmget(self.key(&["file", id]), &["owner", "record", "expires"]).await?;
        match fields {
            (Some(found), Some(sealed), Some(expires)) if found == owner.0 => {
                Ok(Some(StoredFile { record: self.open_sealed(owner, id, "record", &sealed)?, expires }))
            }
            _ => Ok(None),
        }
    }

    /// `None` for each that is not there.
    pub async fn parts(
        &self,
        owner: &Owner,
        id: &str,
        range: Range<usize>,
    ) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        self.numbered(owner, &self.key(&["file", id, "parts"]), id, "", range).await
    }

    /// False if a batch still reads it.
    pub async fn delete_file(&self, owner: &Owner, id: &str) -> Result<bool, StoreError> {
        Ok(self.call::<String>("delete_file", (id, &owner.0)).await? != "in use")
    }

    /// Each is sealed for the field `label` followed by its number.
    pub(super) async fn numbered(
        &self,
        owner: &Owner,
        key: &str,
        id: &str,
        label: &str,
        range: Range<usize>,
    ) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        let sealed: Vec<Option<Vec<u8>>> =
            self.connection.clone().hmget(key, range.clone().collect::<Vec<_>>()).await?;
        let open = |(index, sealed): (usize, Option<Vec<u8>>)| {
            sealed.map(|sealed| self.open_sealed(owner, id, format_args!("{label}{index}"), &sealed)).transpose()
        };
        range.zip(sealed).map(open).collect()
    }
}
