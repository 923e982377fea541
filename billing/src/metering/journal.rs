//! Usage on local disk, written before a request is answered.
//!
//! A file is named for its id, and holds a header and then records of one size, each with a
//! checksum. A record's stable id is its file's id and its position. A gateway never appends to a
//! file of an earlier run, so a record torn by a crash can only be the last.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use anser_base::{GatewayId, JournalId, KeyId, Money, SourceId, TenantId, secret};
use bytes::{Buf, BufMut};
use uuid::Uuid;

use super::UsageKey;
use crate::{Meter, Product, pricing::GpuType};

const HEADER: &[u8] = b"anser usage journal 1\n";
const EXTENSION: &str = "usage";
const RECORD_BYTES: usize = 122;
const GPU_TYPE_BYTES: usize = GpuType::new_const().capacity();

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Record {
    pub usage: UsageKey,
    pub steps: u64,
    /// What admission set aside for it, from the tenant's lease and perhaps the key's. It is not the price.
    pub held: Money,
    pub is_on_key: bool,
}

impl Record {
    fn encode(&self, out: &mut Vec<u8>) {
        let (start, usage) = (out.len(), &self.usage);
        [usage.tenant.0, usage.source.0, usage.key.0].iter().for_each(|id| out.put_u128(id.as_u128()));
        out.put_i64_le(usage.minute);
        out.put_i32_le(usage.term);
        out.put_u64_le(self.steps);
        out.put_i128_le(self.held.trillionths());
        out.put_slice(&[usage.product.meter as u8, self.is_on_key.into()]);
        out.put_slice(usage.product.gpu_type.as_bytes());
        out.put_bytes(0, GPU_TYPE_BYTES - usage.product.gpu_type.len());
        out.put_u32_le(crc32fast::hash(&out[start..]));
    }

    fn decode(bytes: &[u8; RECORD_BYTES]) -> Option<Self> {
        let (mut fields, checksum) = bytes.split_last_chunk()?;
        if crc32fast::hash(fields) != u32::from_le_bytes(*checksum) {
            return None;
        }
        let [tenant, source, key] = [(); 3].map(|()| Uuid::from_u128(fields.get_u128()));
        let (tenant, source, key) = (TenantId(tenant), SourceId(source), KeyId(key));
        let (minute, term, steps) = (fields.get_i64_le(), fields.get_i32_le(), fields.get_u64_le());
        let held = Money::from_trillionths(fields.get_i128_le());
        let (meter, is_on_key) = (Meter::from_repr(fields.get_u8())?, fields.get_u8() == 1);
        let gpu_type = GpuType::from(str::from_utf8(fields).ok()?.trim_end_matches('\0')).ok()?;
        // Preemptible time is a job's, which is billed without the journal.
        let product = Product { gpu_type, ..meter.into() };
        Some(Self { usage: UsageKey { tenant, minute, product, source, key, term }, steps, held, is_on_key })
    }
}

fn offset(position: u64) -> u64 {
    HEADER.len() as u64 + position * RECORD_BYTES as u64
}

pub struct Writer {
    pub id: JournalId,
    pub records: u64,
    pub folder: PathBuf,
    pub has_failed: bool,
    file: File,
    buffer: Vec<u8>,
}

impl Writer {
    /// One system call. The data then survives this process, though not yet a loss of power.
    pub fn append(&mut self, records: &[Record]) -> io::Result<()> {
        self.buffer.clear();
        records.iter().for_each(|record| record.encode(&mut self.buffer));
        let written = self.file.write_all_at(&self.buffer, offset(self.records));
        self.has_failed = written.is_err();
        if let Err(error) = written {
            // These requests will be refused, so a part that did reach the disk must not be billed.
            let _ = self.file.set_len(offset(self.records));
            return Err(error);
        }
        self.records += records.len() as u64;
        Ok(())
    }
}

pub struct Reader {
    pub id: JournalId,
    pub path: PathBuf,
    /// Whether this process wrote the file, and so holds the leases that its records were paid from.
    pub ours: bool,
    /// The first record that this process has not yet seen settled.
    pub position: u64,
    file: File,
}

impl Reader {
    pub fn whole_records(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len().saturating_sub(offset(0)) / RECORD_BYTES as u64)
    }

    /// The records from the position to `end`. A damaged one is `None`.
    pub fn read_to(&self, end: u64) -> io::Result<Vec<Option<Record>>> {
        let mut bytes = vec![0; (end - self.position) as usize * RECORD_BYTES];
        self.file.read_exact_at(&mut bytes, offset(self.position))?;
        Ok(bytes.as_chunks().0.iter().map(Record::decode).collect())
    }
}

pub fn gateway_id(folder: &Path) -> io::Result<GatewayId> {
    fs::create_dir_all(folder)?;
    let text = secret::read_or_create(&folder.join("gateway-id"), || GatewayId::generate().to_string().into())?;
    Uuid::try_parse_ascii(text.trim_ascii()).map(GatewayId).map_err(io::Error::other)
}

pub fn create(folder: &Path) -> io::Result<(Writer, Reader)> {
    let id = JournalId::generate();
    let path = folder.join(format!("{id}.{EXTENSION}"));
    secret::write_private(&path, HEADER)?;
    let file = File::options().read(true).write(true).open(&path)?;
    let reader = Reader { id, path, ours: true, position: 0, file: file.try_clone()? };
    Ok((Writer { id, records: 0, folder: folder.to_owned(), has_failed: false, file, buffer: Vec::new() }, reader))
}

pub fn journals_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let paths = fs::read_dir(folder)?.map(|entry| entry.map(|it| it.path()));
    paths.filter(|path| path.as_deref().map_or(true, |path| id_of(path).is_some())).collect()
}

fn id_of(path: &Path) -> Option<JournalId> {
    path.file_name()?.to_str()?.strip_suffix(EXTENSION)?.strip_suffix('.')?.parse().ok()
}

/// The files of earlier runs.
pub fn left_over(folder: &Path) -> io::Result<Vec<Reader>> {
    let mut readers = Vec::new();
    for (id, path) in journals_in(folder)?.into_iter().filter_map(|path| Some((id_of(&path)?, path))) {
        let (file, mut header) = (File::open(&path)?, [0; HEADER.len()]);
        if file.read_exact_at(&mut header, 0).is_err() || header != HEADER {
            return Err(io::Error::other(format!("{} is not a usage journal of a known version", path.display())));
        }
        readers.push(Reader { id, path, ours: false, position: 0, file });
    }
    Ok(readers)
}
