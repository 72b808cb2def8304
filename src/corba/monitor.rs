//! TAO's `NotificationServiceMonitorControl`.

use tokio::task::coop::consume_budget;
use tokio::task::yield_now;
use tracing::info;

use super::dispatch::{Caller, Outcome};
use super::faults::no_such_operation;
use super::marshal::{check_room, write_sequence};
use super::statistics::{Reading, Statistic};
use crate::access::{Right, Scope};
use crate::broker::Named;
use crate::cdr::{self, Writer};
use crate::model::{Reason, Side, Utc};
use crate::orb::{Call, Fault};

const INVALID_NAME: &str = "IDL:sandia.gov/CosNotification/NotificationServiceMonitorControl/InvalidName:1.0";

impl Caller<'_> {
    pub async fn monitor(&self, call: &mut Call<'_>) -> Outcome {
        let corba = self.corba;
        let reads = matches!(call.operation, "get_statistic_names" | "get_statistic" | "get_statistics");
        self.principal.check(if reads { Right::Observe } else { Right::Administer }, Scope::SERVICE)?;
        match call.operation {
            "get_statistic_names" => write_names(&mut call.out, &corba.statistic_names())?,
            "get_statistic" => {
                let name = call.args.string()?;
                let statistic = corba.statistic(&name).ok_or_else(|| invalid([&name]))?;
                self.write_statistic(&mut call.out, &name, &statistic)?;
            }
            "get_statistics" | "get_and_clear_statistics" | "clear_statistics" => {
                let names = call.args.sequence(4, cdr::Reader::string)?;
                // One statistic may cost a pass over every channel, and a request can name millions.
                let (mut statistics, mut unknown) = (Vec::new(), Vec::new());
                for name in &names {
                    match corba.statistic(name) {
                        Some(statistic) => statistics.push(statistic),
                        None => unknown.push(name),
                    }
                    consume_budget().await;
                }
                if !unknown.is_empty() {
                    return Err(invalid(unknown));
                }
                if call.operation != "clear_statistics" {
                    call.out.count(names.len());
                    for (name, statistic) in names.iter().zip(&statistics) {
                        check_room(&call.out)?;
                        self.write_statistic(&mut call.out, name, statistic)?;
                        yield_now().await;
                    }
                }
                for statistic in statistics.iter().filter(|_| !reads) {
                    corba.clear_statistic(statistic);
                    yield_now().await;
                }
            }
            "shutdown_event_channel"
            | "remove_consumer"
            | "remove_supplier"
            | "remove_consumeradmin"
            | "remove_supplieradmin" => self.remove(call.operation, &call.args.string()?).await?,
            "shutdown" => self.stop_service()?,
            _ => return Err(no_such_operation()),
        }
        Ok(())
    }

    async fn remove(&self, operation: &str, name: &str) -> Outcome {
        let side = if operation.contains("consumer") { Side::Consumer } else { Side::Supplier };
        let member = |kind| self.corba.member_at(name, kind, side).ok_or_else(|| invalid([name]));
        if operation == "shutdown_event_channel" {
            let channel = self.corba.channel_at(name).ok_or_else(|| invalid([name]))?;
            channel.destroy().await?;
        } else if operation.ends_with("admin") {
            let (channel, admin) = member(Named::Admin)?;
            channel.administer().destroy_admin(admin).await?;
        } else {
            let (channel, proxy) = member(Named::Proxy)?;
            channel.administer().destroy_proxy(proxy, Reason::Operator).await?;
        }
        info!(operation, name, peer = %self.peer, user = self.principal.user(), "changed through the monitor");
        Ok(())
    }

    fn write_statistic(&self, out: &mut Writer, name: &str, statistic: &Statistic<'_>) -> cdr::Result<()> {
        out.string(name)?;
        match self.corba.read_statistic(statistic) {
            Reading::Number(value) => write_sample(out, self.corba.broker.now().utc, value),
            Reading::Names(names) => {
                out.u32(1);
                write_names(out, &names)?;
            }
        }
        Ok(())
    }
}

/// The numeric arm of the union, for a series of one sample.
fn write_sample(out: &mut Writer, at: Utc, value: f64) {
    out.u32(0);
    out.count(1);
    out.u64(at.0);
    out.f64(value);
    out.u32(1);
    let (average, sum_of_squares, minimum, maximum, last) = (value, value * value, value, value, value);
    [average, sum_of_squares, minimum, maximum, last].into_iter().for_each(|figure| out.f64(figure));
}

fn write_names(out: &mut Writer, names: &[String]) -> cdr::Result<()> {
    write_sequence(out, names, |out, name| out.string(name))
}

fn invalid(names: impl IntoIterator<Item = impl ToString>) -> Fault {
    let names: Vec<String> = names.into_iter().map(|name| name.to_string()).collect();
    Fault::user_with(INVALID_NAME, move |out| write_names(out, &names))
}
