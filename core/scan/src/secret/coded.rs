//! The rules that are parsers instead of patterns.

use super::hits::Rank;
use crate::Kind;

/// In the order of [`CODED`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Coded {
    PrivateKey,
    Bearer,
    AuthHeader,
    UrlPassword,
    CommandPassword,
    Cookie,
    SeedPhrase,
    PasswordHash,
    Generic,
    Card,
    Email,
    Iban,
    Ssn,
    Ipv6,
    Ipv4,
    Phone,
}

pub(super) struct CodedRule {
    pub name: &'static str,
    pub description: &'static str,
    pub rank: Rank,
    pub opt_in: bool,
}

impl CodedRule {
    const fn new(name: &'static str, description: &'static str, rank: Rank) -> Self {
        Self { name, description, rank, opt_in: false }
    }

    const fn opt_in(name: &'static str, description: &'static str) -> Self {
        Self { name, description, rank: Rank::Personal, opt_in: true }
    }

    pub fn kind(&self) -> Kind {
        if self.rank == Rank::Personal { Kind::Pii } else { Kind::Secret }
    }
}

pub(super) static CODED: [CodedRule; 16] = [
    CodedRule::new("private-key-block", "Private key", Rank::PrivateKey),
    CodedRule::new("bearer-header", "Bearer token", Rank::Syntax),
    CodedRule::new("authorization-header", "Credentials in an Authorization header", Rank::Syntax),
    CodedRule::new("basic-auth-url", "Password in a URL", Rank::Syntax),
    CodedRule::new("command-line-password", "Password on a command line", Rank::Syntax),
    CodedRule::new("session-cookie", "Session cookie", Rank::Syntax),
    CodedRule::new("seed-phrase", "Wallet recovery phrase", Rank::Syntax),
    CodedRule::new("password-hash", "Password hash", Rank::Syntax),
    CodedRule::new("generic-credential", "Value of a name that means a credential", Rank::Name),
    CodedRule::new("credit-card", "Payment card number", Rank::Personal),
    CodedRule::opt_in("email", "Email address"),
    CodedRule::opt_in("iban", "International bank account number"),
    CodedRule::opt_in("us-ssn", "US Social Security number"),
    CodedRule::opt_in("ipv6", "IPv6 address"),
    CodedRule::opt_in("ipv4", "IPv4 address"),
    CodedRule::opt_in("phone", "Telephone number"),
];
