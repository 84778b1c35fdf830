//! As much of a mutation as can be read without knowing the types of its columns.

/// Cassandra writes timestamps as microseconds since this, which is in 2015.
const EPOCH: i64 = 1_442_880_000_000_000;
const IS_EMPTY: u8 = 0x01;
const HAS_STATIC_ROW: u8 = 0x08;

/// What a mutation does to one table.
pub(super) struct Update<'a> {
    pub table: u128,
    pub key: &'a [u8],
    /// Its lowest write timestamp, in microseconds.
    pub timestamp: i64,
    pub columns: Vec<&'a [u8]>,
    /// All that follows the table's ID.
    pub rest: &'a [u8],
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
        let mut update = Self { table: u128::from_be_bytes(*table), key, timestamp: EPOCH, columns: Vec::new(), rest };
        if flags & IS_EMPTY == 0 {
            update.timestamp = EPOCH.wrapping_add_unsigned(number(bytes)?);
            // The lowest time of deletion, and the lowest TTL.
            number(bytes).and(number(bytes))?;
            for _ in 0..1 + u8::from(flags & HAS_STATIC_ROW != 0) {
                for _ in 0..number(bytes)? {
                    update.columns.push(text(bytes)?);
                }
            }
        }
        Some(update)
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

    pub fn sets(&self, column: &str) -> bool {
        self.columns.contains(&column.as_bytes())
    }
}
