//! Cassandra's segments, as it writes them with no compression and no encryption.
//!
//! After the header come entries, with a sync marker before each batch. Both carry a checksum, so they can be read from
//! any position that an earlier read has reached, also while Cassandra is still writing.

use std::{
    fs::File,
    io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write},
    path::Path,
};

const NO_PARAMETERS: &[u8] = b"{}";
const HEADER_BYTES: u64 = 20;
const MARKER_BYTES: u64 = 8;

fn checksum(parts: &[&[u8]]) -> [u8; 4] {
    let mut sum = crc32fast::Hasher::new();
    parts.iter().for_each(|part| sum.update(part));
    sum.finalize().to_be_bytes()
}

/// An ID goes into a checksum with its low half first.
fn summed(id: u64) -> [u8; 8] {
    id.rotate_left(32).to_be_bytes()
}

fn header(version: u32, id: u64) -> Vec<u8> {
    let (version, length) = (version.to_be_bytes(), NO_PARAMETERS.len() as u32);
    let sum = checksum(&[&version, &summed(id), &length.to_be_bytes(), NO_PARAMETERS]);
    [&version[..], &id.to_be_bytes(), &(length as u16).to_be_bytes(), NO_PARAMETERS, &sum].concat()
}

fn marker_sum(id: u64, offset: u64) -> [u8; 4] {
    checksum(&[&summed(id), &(offset as u32).to_be_bytes()])
}

pub(super) struct Reader {
    file: BufReader<File>,
    id: u64,
    length: u64,
    /// Zero until Cassandra has written the header.
    pub version: u32,
    /// Where the next read begins.
    pub offset: u64,
}

/// What is at a position.
pub(super) enum Next {
    Mutation(Vec<u8>),
    Nothing,
    /// An entry that is being written, or damage.
    Unreadable,
}

impl Reader {
    pub fn open(file: File, id: u64, offset: u64) -> io::Result<Self> {
        let length = file.metadata()?.len();
        let mut reader = Self {
            file: BufReader::with_capacity(256 << 10, file),
            id,
            length,
            version: 0,
            offset: offset.max(HEADER_BYTES),
        };
        let found = reader.bytes::<{ HEADER_BYTES as usize }>()?;
        reader.version = u32::from_be_bytes([found[0], found[1], found[2], found[3]]);
        if reader.version != 0 && found[..] != header(reader.version, id) {
            return Err(io::Error::other("it is compressed, encrypted or damaged, and cannot be shipped"));
        }
        reader.file.seek(SeekFrom::Start(reader.offset))?;
        Ok(reader)
    }

    /// What lies beyond the end reads as zeros, like what has yet to be written.
    fn bytes<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        match self.file.read_exact(&mut bytes) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok([0; N]),
            read => read.map(|()| bytes),
        }
    }

    fn head(&mut self) -> io::Result<[[u8; 4]; 2]> {
        Ok([self.bytes()?, self.bytes()?])
    }

    /// Whether a segment that was just opened at its start has a marker, and whether it has anything. Cassandra writes
    /// the first marker only once all earlier segments are complete.
    pub fn usage(mut self) -> io::Result<(bool, bool)> {
        let is_marked = self.head()?[1] == marker_sum(self.id, self.offset);
        Ok((is_marked, is_marked || self.head()? != [[0; 4]; 2]))
    }

    /// Once this has found no mutation, it is not to be asked again.
    pub fn next(&mut self) -> io::Result<Next> {
        let ([mut size, mut sum], mut start) = (self.head()?, self.offset);
        // The marker before the latest batch is still zeros. Its writes have been acknowledged all the same.
        if sum == marker_sum(self.id, start) || [size, sum] == [[0; 4]; 2] {
            ([size, sum], start) = (self.head()?, start + MARKER_BYTES);
        }
        let end = start + 12 + u64::from(u32::from_be_bytes(size));
        if sum != checksum(&[&size]) || end > self.length {
            return Ok(if [size, sum] == [[0; 4]; 2] { Next::Nothing } else { Next::Unreadable });
        }
        let mut body = vec![0; u32::from_be_bytes(size) as usize];
        self.file.read_exact(&mut body)?;
        if self.bytes()? != checksum(&[&size, &body]) {
            return Ok(Next::Unreadable);
        }
        self.offset = end;
        Ok(Next::Mutation(body))
    }
}

/// Writes a segment with one batch.
pub(super) struct Writer {
    file: BufWriter<File>,
    id: u64,
    pub length: u64,
}

impl Writer {
    pub fn create(path: &Path, version: u32, id: u64) -> io::Result<Self> {
        let mut file = BufWriter::new(File::create(path)?);
        file.write_all(&header(version, id)).and_then(|()| file.write_all(&[0; MARKER_BYTES as usize]))?;
        Ok(Self { file, id, length: HEADER_BYTES + MARKER_BYTES })
    }

    pub fn add(&mut self, mutation: &[u8]) -> io::Result<()> {
        let size = (mutation.len() as u32).to_be_bytes();
        self.length += 12 + mutation.len() as u64;
        [&size, &checksum(&[&size]), mutation, &checksum(&[&size, mutation])]
            .into_iter()
            .try_for_each(|part| self.file.write_all(part))
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.file.seek(SeekFrom::Start(HEADER_BYTES))?;
        self.file.write_all(&[(self.length as u32).to_be_bytes(), marker_sum(self.id, HEADER_BYTES)].concat())?;
        self.file.into_inner()?.sync_all()
    }
}
