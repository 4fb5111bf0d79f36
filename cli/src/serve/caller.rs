//! Whom a request is from, and how they proved it.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};

use super::jwt::Issuer;

/// Absent where nobody has to prove it.
pub type Principal = Option<Arc<str>>;

pub struct Caller {
    pub principal: Principal,
    pub claims: Arc<Map<String, Value>>,
    pub proof: Proof,
    /// Tells apart two people who have had the same name; see `Access::identity_of`.
    pub identity: Arc<str>,
}

pub enum Proof {
    None,
    /// The hash of an API key.
    Key([u8; 32]),
    Token(Token),
}

/// A client's own token. It goes back to its issuer to be exchanged, and nowhere else.
#[derive(Clone)]
pub struct Token {
    pub text: Arc<str>,
    pub issuer: Arc<Issuer>,
    /// How long it was still good for when its request arrived.
    pub time_left: Duration,
}

impl Caller {
    pub fn name(&self) -> &str {
        self.principal.as_deref().unwrap_or(callward::LOCAL)
    }

    pub fn token(&self) -> Option<&Token> {
        match &self.proof {
            Proof::Token(token) => Some(token),
            Proof::None | Proof::Key(_) => None,
        }
    }
}
