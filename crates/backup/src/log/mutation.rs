//! As much of a mutation as can be read without knowing the types of its columns.

/// Cassandra writes timestamps as microseconds since this, which is in 2015.
const EPOCH: i64 = 1_442_880_000_000_000;
const IS_EMPTY: u8 = 0x01;
const HAS_PARTITION_DELETION: u8 = 0x04;
const HAS_STATIC_ROW: u8 = 0x08;
const HAS_ROW_ESTIMATE: u8 = 0x10;
/// These are the flags of a row.
const END_OF_PARTITION: u8 = 0x01;
const HAS_TIMESTAMP: u8 = 0x04;
const HAS_MORE_FLAGS: u8 = 0x80;

/// What a mutation does to one table.
pub(super) struct Update<'a> {
    pub table: u128,
    pub key: &'a [u8],
    /// Its lowest write timestamp, in microseconds.
    pub timestamp: i64,
    pub columns: Vec<&'a [u8]>,
    /// All that follows the table's ID.
    pub rest: &'a [u8],
    flags: u8,
    /// What follows the names of the columns.
    body: &'a [u8],
}

/// What an update leaves of a partition that has at most one row, with the write timestamp.
pub(super) enum OnlyRow {
    Deleted(i64),
    Inserted(i64),
}

fn number(bytes: &mut &[u8]) -> Option<u64> {
    let first = *bytes.split_off_first()?;
    let more = first.leading_ones();
    let high = u64::from(first) & (0xff >> more);
    Some(bytes.split_off(..more as usize)?.iter().fold(high, |sum, byte| (sum << 8) | u64::from(*byte)))
}

fn text<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::try_from(number(bytes)?).ok()?;
    bytes.split_off(..length)
}

pub(super) fn contains(bytes: &[u8], id: u128) -> bool {
    bytes.windows(16).any(|window| window == id.to_be_bytes())
}

impl<'a> Update<'a> {
    /// The first of a mutation, with the others in its `rest`.
    pub fn first(mut mutation: &'a [u8]) -> Option<Self> {
        number(&mut mutation).and_then(|_| Self::read(mutation))
    }

    fn read(bytes: &'a [u8]) -> Option<Self> {
        let (table, rest) = bytes.split_first_chunk()?;
        let bytes = &mut &*rest;
        let (key, flags) = (text(bytes)?, *bytes.split_off_first()?);
        let (mut timestamp, mut columns) = (EPOCH, Vec::new());
        if flags & IS_EMPTY == 0 {
            timestamp = EPOCH.wrapping_add_unsigned(number(bytes)?);
            // The lowest time of deletion, and the lowest TTL.
            number(bytes).and(number(bytes))?;
            for _ in 0..1 + u8::from(flags & HAS_STATIC_ROW != 0) {
                for _ in 0..number(bytes)? {
                    columns.push(text(bytes)?);
                }
            }
        }
        Some(Self { table: u128::from_be_bytes(*table), key, timestamp, columns, rest, flags, body: bytes })
    }

    /// Each of a mutation, unless they cannot be told apart. They have no lengths, but all have the same key, so each
    /// begins where the ID of a table is followed by that.
    pub fn all(mut mutation: &'a [u8], is_table: impl Fn(u128) -> bool) -> Option<Vec<Self>> {
        let (count, first) = (number(&mut mutation)?, Self::read(mutation)?);
        if count == 1 {
            return Some(vec![first]);
        }
        let is_start = |at: &usize| {
            let parts = mutation[*at..].split_first_chunk();
            parts.is_some_and(|(id, mut rest)| is_table(u128::from_be_bytes(*id)) && text(&mut rest) == Some(first.key))
        };
        let bounds: Vec<_> =
            [0].into_iter().chain((1..mutation.len()).filter(is_start)).chain([mutation.len()]).collect();
        let each = bounds.windows(2).map(|pair| Self::read(&mutation[pair[0]..pair[1]]));
        each.collect::<Option<Vec<_>>>().filter(|all| all.len() as u64 == count)
    }

    /// A mutation that does the same to another table.
    pub fn onto(&self, table: u128) -> Vec<u8> {
        [&[1], &table.to_be_bytes()[..], self.rest].concat()
    }

    /// For a table with no clustering columns. There is nothing if the update neither deletes nor inserts.
    pub fn only_row(&self) -> Option<OnlyRow> {
        let (bytes, has) = (&mut &*self.body, |flag| self.flags & flag != 0);
        if has(IS_EMPTY) {
            return None;
        }
        let timestamp = |bytes: &mut &[u8]| Some(self.timestamp.wrapping_add_unsigned(number(bytes)?));
        let mut deleted = None;
        if has(HAS_PARTITION_DELETION) {
            deleted = Some(OnlyRow::Deleted(timestamp(bytes)?));
            // Its local time.
            number(bytes)?;
        }
        if has(HAS_ROW_ESTIMATE) {
            number(bytes)?;
        }
        match *bytes.split_off_first()? {
            END_OF_PARTITION => deleted,
            row if row & (HAS_TIMESTAMP | HAS_MORE_FLAGS) == HAS_TIMESTAMP => timestamp(bytes).map(OnlyRow::Inserted),
            _ => None,
        }
    }

    pub fn sets(&self, column: &str) -> bool {
        self.columns.contains(&column.as_bytes())
    }
}
