//! Faults that the simulation must catch. Each is planted on the wire, so that to the clients the service
//! behaves as if it had the fault.

use super::judge::Violation;
use super::network::Tamper;
use super::plan::{Client, Fault, Plan};

#[derive(Clone, Copy, Debug)]
pub(super) enum Planted {
    BridgeMistakesOneEventForAnother,
    FilterVerdictBecomesNoMatch,
    HttpDropsTheBody,
    UnmarkedEventIsVolatile,
    StreamReportsNoGap,
    RepeatsAreNotMarked,
    HistoryIsSkipped,
    HistoryIsGivenForState,
}

impl Planted {
    pub const ALL: [Self; 8] = [
        Self::BridgeMistakesOneEventForAnother,
        Self::FilterVerdictBecomesNoMatch,
        Self::HttpDropsTheBody,
        Self::UnmarkedEventIsVolatile,
        Self::StreamReportsNoGap,
        Self::RepeatsAreNotMarked,
        Self::HistoryIsSkipped,
        Self::HistoryIsGivenForState,
    ];

    /// Spares the histories that lack the clients or the faults for it.
    pub fn may_show_in(self, plan: &Plan) -> bool {
        let has = |role: &str, is_durable| {
            plan.clients.iter().any(|client| client.role.name == role && client.is_durable == is_durable)
        };
        let has_filter = |client: &Client| client.filter_host.is_some() && client.unwanted.is_some();
        let starts_from = |from| {
            plan.clients.iter().any(|client| client.role.name == "http-puller" && client.from == Some(from))
        };
        let stops = plan.has_fault(|fault| matches!(fault, Fault::Stop { .. }));
        match self {
            Self::BridgeMistakesOneEventForAnother => plan.sites.len() == 2,
            Self::FilterVerdictBecomesNoMatch => plan.clients.iter().any(has_filter),
            Self::HttpDropsTheBody => has("corba-supplier", true) && has("http-puller", true),
            Self::UnmarkedEventIsVolatile => has("http-publisher", true) && has("http-puller", true) && stops,
            Self::StreamReportsNoGap => has("event-source", false) && stops,
            Self::RepeatsAreNotMarked => has("http-puller", true) && stops,
            Self::HistoryIsSkipped => starts_from("oldest"),
            Self::HistoryIsGivenForState => starts_from("state"),
        }
    }

    pub fn explains(self, violation: &Violation) -> bool {
        match self {
            Self::BridgeMistakesOneEventForAnother | Self::HttpDropsTheBody => {
                matches!(violation, Violation::Changed(..))
            }
            Self::FilterVerdictBecomesNoMatch | Self::UnmarkedEventIsVolatile | Self::HistoryIsSkipped => {
                matches!(violation, Violation::Lost(..))
            }
            Self::StreamReportsNoGap => matches!(violation, Violation::LostInSilence(..)),
            Self::RepeatsAreNotMarked => matches!(violation, Violation::Repeated(..)),
            Self::HistoryIsGivenForState => matches!(violation, Violation::Stale(..)),
        }
    }

    pub fn tamper(self) -> Tamper {
        Box::new(move |from, to, bytes| match self {
            Self::BridgeMistakesOneEventForAnother
                if [from, to].iter().all(|host| ["near", "far"].contains(host)) =>
            {
                replace(bytes, "shut", "open");
            }
            // The last byte of the reply is the filter's verdict.
            Self::FilterVerdictBecomesNoMatch if from.starts_with("filter") && bytes.len() == 25 => {
                bytes[24] = 0
            }
            Self::HttpDropsTheBody => replace(bytes, "\"body\":", "\"none\":"),
            Self::UnmarkedEventIsVolatile => {
                replace(bytes, " HTTP/1.1\r\nuser-agent: publisher", "&guaranteed=false HTTP/1.1\r\nx: y")
            }
            Self::StreamReportsNoGap => replace(bytes, "event: loss", "event: none"),
            Self::RepeatsAreNotMarked => replace(bytes, "\"redelivered\"", "\"unmentioned\""),
            Self::HistoryIsSkipped => replace(bytes, "\"oldest\"", "\"now\"   "),
            Self::HistoryIsGivenForState => replace(bytes, "\"state\"", "\"1day\" "),
            _ => {}
        })
    }
}

fn replace(bytes: &mut [u8], old: &str, new: &str) {
    while let Some(at) = bytes.windows(old.len()).position(|window| window == old.as_bytes()) {
        bytes[at..at + old.len()].copy_from_slice(new.as_bytes());
    }
}
