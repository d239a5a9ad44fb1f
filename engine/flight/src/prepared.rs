//! Prepared statements, by handle. A handle is random, so only its owner can bind or close it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use datafusion::arrow::array::RecordBatch;
use parking_lot::Mutex;
use prost::Message;
use prost::bytes::Bytes;
use tonic::Status;

use super::parameters::BoundRow;
use super::queries::{Peer, random_id};
use super::statement::BoundStatement;

/// For the text and parameters of all clients together.
const MAX_BYTES: usize = 256 << 20;

/// A floor on what a statement is charged, so that short ones are bounded in number too.
const LEAST_BYTES_EACH: usize = 4 << 10;

/// Clients vanish without closing. When room runs out, statements unused for this long make way.
const ABANDONED_AFTER: Duration = Duration::from_secs(300);

pub(super) struct PreparedStatements {
    max_per_connection: usize,
    open: Mutex<Open>,
}

#[derive(Default)]
struct Open {
    statements: HashMap<Bytes, Prepared>,
    counts: HashMap<Peer, usize>,
    bytes: usize,
}

struct Prepared {
    statement: BoundStatement,
    owner: Peer,
    last_used: Instant,
}

fn size(statement: &BoundStatement) -> usize {
    statement.encoded_len().max(LEAST_BYTES_EACH)
}

fn no_room() -> Status {
    let message = format!("prepared statements fill the server's {} MiB for them; close some", MAX_BYTES >> 20);
    Status::resource_exhausted(message)
}

impl Open {
    fn remove(&mut self, handle: &Bytes) {
        let Some(Prepared { statement, owner, .. }) = self.statements.remove(handle) else { return };
        self.bytes -= size(&statement);
        if let Some(count @ 2..) = self.counts.remove(&owner) {
            self.counts.insert(owner, count - 1);
        }
    }

    fn remove_abandoned(&mut self, is_eligible: impl Fn(&Peer) -> bool) {
        let is_abandoned = |it: &Prepared| is_eligible(&it.owner) && it.last_used.elapsed() > ABANDONED_AFTER;
        let abandoned = self.statements.iter().filter(|(_, prepared)| is_abandoned(prepared));
        abandoned.map(|(handle, _)| handle.clone()).collect::<Vec<_>>().iter().for_each(|handle| self.remove(handle));
    }

    fn get(&mut self, handle: &Bytes) -> Result<&mut BoundStatement, Status> {
        let prepared = self.statements.get_mut(handle);
        let prepared =
            prepared.ok_or_else(|| Status::not_found("the prepared statement is closed; prepare it again"))?;
        prepared.last_used = Instant::now();
        Ok(&mut prepared.statement)
    }
}

impl PreparedStatements {
    pub fn new(max_per_connection: usize) -> Self {
        Self { max_per_connection, open: Mutex::default() }
    }

    pub fn insert(&self, owner: Peer, statement: BoundStatement) -> Result<Bytes, Status> {
        let (mut open, limit) = (self.open.lock(), self.max_per_connection);
        let is_at_limit = |open: &Open| open.counts.get(&owner).is_some_and(|count| *count >= limit);
        let is_full = |open: &Open| open.bytes + size(&statement) > MAX_BYTES;
        if is_full(&open) {
            open.remove_abandoned(|_| true);
        } else if is_at_limit(&open) {
            open.remove_abandoned(|peer| *peer == owner);
        }
        if is_at_limit(&open) {
            return Err(Status::resource_exhausted(format!(
                "this connection has {limit} prepared statements open; close some, or raise the server's --max-prepared"
            )));
        } else if is_full(&open) {
            return Err(no_room());
        }
        let handle = random_id();
        open.bytes += size(&statement);
        *open.counts.entry(owner).or_default() += 1;
        open.statements.insert(handle.clone(), Prepared { statement, owner, last_used: Instant::now() });
        Ok(handle)
    }

    pub fn get(&self, handle: &Bytes) -> Result<BoundStatement, Status> {
        self.open.lock().get(handle).cloned()
    }

    pub fn bind(&self, handle: &Bytes, row: &RecordBatch) -> Result<(), Status> {
        let bound = BoundStatement { parameters: Some(Box::new(BoundRow::new(row)?)), ..self.get(handle)? };
        let mut open = self.open.lock();
        let bytes = open.bytes + size(&bound) - size(open.get(handle)?);
        if bytes > MAX_BYTES {
            return Err(no_room());
        }
        *open.get(handle)? = bound;
        open.bytes = bytes;
        Ok(())
    }

    pub fn close(&self, handle: &Bytes) {
        self.open.lock().remove(handle);
    }
}
