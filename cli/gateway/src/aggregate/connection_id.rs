//! Names one run of one server, and the tickets of its session.

use callward::Ticket;

/// A ticket of the gateway holds a connection above this many bits of its session's ticket.
const TICKET_BITS: u32 = 40;

/// Names one run of one server. A restart gets a new one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct ConnectionId(u64);

impl ConnectionId {
    pub(super) fn next(self) -> Self {
        Self(self.0 + 1)
    }

    /// The gateway's ticket for one of this connection's session.
    pub(super) fn join(self, ticket: Ticket) -> Ticket {
        self.0 << TICKET_BITS | ticket
    }

    /// The reverse of [`ConnectionId::join`].
    pub(super) fn split(ticket: Ticket) -> (Self, Ticket) {
        (Self(ticket >> TICKET_BITS), ticket & ((1 << TICKET_BITS) - 1))
    }
}
