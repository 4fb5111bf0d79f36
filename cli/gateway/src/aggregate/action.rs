//! What the gateway tells its host to do.

use callward::config::Server;
use callward::{Ask, Body, Event, Ticket};

use super::connection_id::ConnectionId;
use super::session_queue::Job;

/// Something that the host has to do, in the order given.
pub enum Action {
    /// [`Body::Original`] is the line that [`server_sent`](super::Gateway::server_sent) was just
    /// given.
    ToClient(Body),
    ToServer {
        connection: ConnectionId,
        text: String,
        /// About how much of what was sent, this included, the server may not have read yet.
        unread_bytes: usize,
    },
    /// Call [`session_for`](super::Gateway::session_for), start the server, and then call
    /// [`started`](super::Gateway::started) or [`ended`](super::Gateway::ended).
    Start {
        connection: ConnectionId,
        name: String,
        server: Box<Server>,
    },
    /// End the server. Nothing more that it sends is wanted.
    Stop(ConnectionId),
    /// Run it without holding up the gateway, and then call [`finish`](super::Gateway::finish).
    Run(Job),
    /// To be answered with [`resume`](super::Gateway::resume).
    Ask(Ask),
    /// The answer to an earlier ask is no longer wanted.
    Withdraw(Ticket),
    Log(Event),
}
