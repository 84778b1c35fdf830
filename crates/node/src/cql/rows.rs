//! Gathers the pages of a `SELECT JSON`.

use std::net::IpAddr;

use serde::de::DeserializeOwned;

use super::wire::Page;
use crate::NodeError;

const MAX_RESULT_BYTES: usize = 16 << 20;
/// Empty pages count too, so that they cannot go on for ever.
const LEAST_PAGE_BYTES: usize = 1 << 16;

pub(super) struct Rows<'a, T> {
    node: IpAddr,
    statement: &'a str,
    bytes: usize,
    pub all: Vec<T>,
}

impl<'a, T: DeserializeOwned> Rows<'a, T> {
    pub fn new(node: IpAddr, statement: &'a str) -> Self {
        Self { node, statement, bytes: 0, all: Vec::new() }
    }

    /// Returns where the next page starts, if there is one.
    pub fn add(&mut self, page: Page) -> Result<Option<Vec<u8>>, NodeError> {
        let (node, statement) = (self.node, self.statement);
        self.bytes += page.rows.iter().map(Vec::len).sum::<usize>().max(LEAST_PAGE_BYTES);
        if self.bytes > MAX_RESULT_BYTES {
            return Err(NodeError::unknown(node, format!("it has too many rows for {statement}")));
        }
        for row in &page.rows {
            let unreadable = |_| NodeError::unknown(node, format!("a row of {statement} cannot be read"));
            self.all.push(serde_json::from_slice(row).map_err(unreadable)?);
        }
        Ok(page.next)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_add_up_but_cannot_go_on_for_ever() {
        let mut rows = Rows::<u8>::new([127, 0, 0, 1].into(), "SELECT");
        let page = |rows: &[&str]| Page {
            rows: rows.iter().map(|row| row.as_bytes().to_vec()).collect(),
            next: Some(vec![7]),
        };
        assert_eq!([rows.add(page(&["1", "2"])), rows.add(page(&["3"]))], [Ok(Some(vec![7])), Ok(Some(vec![7]))]);
        assert_eq!(rows.all, [1, 2, 3]);
        assert!((0..1000).any(|_| rows.add(page(&[])).is_err()));
    }
}
