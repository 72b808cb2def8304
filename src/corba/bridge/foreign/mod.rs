//! A bridge to a service that has only the standard interfaces. Over there it is a push supplier and a push
//! consumer, which every service supports.

mod echoes;
mod inbound;
mod mark;
mod outbound;
mod proxies;
mod role;
mod state;

pub(in crate::corba) use self::state::Foreign;
