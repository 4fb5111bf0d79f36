pub(crate) use crate::wire::{Id, Message, Provenance as State};
