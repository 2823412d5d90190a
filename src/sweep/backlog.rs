//! The candidates of one pass, oldest first. They are found by one query, so that the time is
//! linear even without an index, and spill to a file, so that memory is not.

use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};

use tempfile::SpooledTempFile;

use crate::store::shop::Moment;
use crate::store::{Connection, Error, ErrorKind, Order, Result, Shop};

const MOST_IN_MEMORY: usize = 2 << 20;

pub(super) struct Backlog {
    lines: BufReader<SpooledTempFile>,
    total: u64,
    left: u64,
}

impl Backlog {
    pub async fn find(
        connection: &mut Connection,
        shop: &Shop,
        moment: &Moment,
        only: Option<&[Order]>,
    ) -> Result<Self> {
        let mut file = BufWriter::new(SpooledTempFile::new(MOST_IN_MEMORY));
        let mut total = 0;
        let mut add = |Order { key, number }| {
            total += 1;
            serde_json::to_writer(&mut file, &(key, number))
                .map_err(|error| unwritable(error.into()))?;
            file.write_all(b"\n").map_err(unwritable)
        };
        match only {
            Some(orders) => orders.iter().cloned().try_for_each(add)?,
            None => shop.orders.scan(connection, moment, &mut add).await?,
        }
        let mut file = file.into_inner().map_err(|error| unwritable(error.into_error()))?;
        file.rewind().map_err(unwritable)?;
        Ok(Self { lines: BufReader::new(file), total, left: total })
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    pub fn is_empty(&self) -> bool {
        self.left == 0
    }

    pub fn take(&mut self, most: usize) -> Result<Vec<Order>> {
        let (mut orders, mut line) = (Vec::new(), String::new());
        while orders.len() < most && self.left > 0 {
            line.clear();
            self.lines.read_line(&mut line).map_err(unwritable)?;
            let (key, number) =
                serde_json::from_str(&line).map_err(|error| unwritable(error.into()))?;
            orders.push(Order { key, number });
            self.left -= 1;
        }
        Ok(orders)
    }
}

fn unwritable(error: io::Error) -> Error {
    let problem =
        format!("cannot keep the list of due orders in a temporary file: {error}; set TMPDIR");
    Error::new(ErrorKind::Unavailable, problem)
}
