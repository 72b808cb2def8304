//! The side of the service that is called: it keeps the clients of other services' bridges.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::receiver::Receiver;
use super::sender::Sender;
use super::wire::{Batch, Identity, Receipt};
use crate::access::Right;
use crate::broker::{Channel, Error, Session};
use crate::corba::bridge::client::Client;
use crate::corba::dispatch::{Caller, Outcome, Target};
use crate::corba::faults::no_such_operation;
use crate::model::{ChannelId, ObjectRef, Reason, Side, Uid};
use crate::orb::{Call, ExceptionKind, read_object};

/// A bridge's sessions end when it has not called for between one and two of these.
const IDLE_INTERVAL: Duration = Duration::from_secs(30);
/// How long one call waits for a bridge's old proxy to empty, and how often it looks.
const HANDOVER_WAIT: Duration = Duration::from_secs(5);
const HANDOVER_CHECK: Duration = Duration::from_millis(10);

/// The bridges that have called lately, by channel and client id.
#[derive(Clone, Default)]
pub(in crate::corba::bridge) struct Guests(Arc<Mutex<HashMap<GuestId, Arc<Guest>>>>);

type GuestId = (ChannelId, String);

struct Guest {
    sender: tokio::sync::Mutex<Option<Sender>>,
    receiver: tokio::sync::Mutex<Option<Receiver>>,
    last_call: Mutex<Instant>,
}

impl Guests {
    fn get(&self, client: &Client) -> Arc<Guest> {
        let (key, mut guests) = ((client.channel.id(), client.id.clone()), self.0.lock());
        let guest = guests.entry(key.clone()).or_insert_with(|| {
            client.channel.broker().spawn(self.clone().forget_when_idle(key));
            Arc::new(Guest { sender: None.into(), receiver: None.into(), last_call: Instant::now().into() })
        });
        *guest.last_call.lock() = Instant::now();
        guest.clone()
    }

    async fn forget_when_idle(self, key: (ChannelId, String)) {
        let is_idle = |guest: &Arc<Guest>| {
            Arc::strong_count(guest) == 1 && guest.last_call.lock().elapsed() >= IDLE_INTERVAL
        };
        loop {
            sleep(IDLE_INTERVAL).await;
            let mut guests = self.0.lock();
            if guests.get(&key).is_none_or(is_idle) {
                guests.remove(&key);
                return;
            }
        }
    }
}

impl Caller<'_> {
    /// The operations of `Cosnotify::BridgeHost`.
    pub async fn bridge_host(&self, channel: &Channel, call: &mut Call<'_>) -> Outcome {
        self.require_sight(channel)?;
        let identity = Identity::read(&mut call.args)?;
        let client = Client {
            channel: channel.clone(),
            id: format!("bridge:{}@{:016x}", identity.name, identity.service),
            application: format!("bridge of {} from {}", identity.address, self.peer.ip()),
            address: self.peer.to_string().into(),
            owner: self.owner(),
        };
        Error::check_name(Some(&client.id)).and(Error::check_name(Some(&client.application)))?;
        match call.operation {
            "bridge_open" => {
                let (sends, receives) = (call.args.bool()?, call.args.bool()?);
                let old_proxy = self.old_proxy(channel, &read_object(&mut call.args)?)?;
                let has_lost = self.open_guest(&client, sends, receives, old_proxy).await?;
                call.out.u64(self.corba.bridges.max_message_bytes as u64);
                call.out.bool(has_lost);
            }
            "bridge_send" => {
                let batch = Batch::read(&mut call.args)?;
                let guest = self.admit_guest(&client, Side::Supplier)?;
                let mut slot = call.wait(guest.receiver.lock()).await?;
                let receiver = receiver_in(&mut slot, &client).await?;
                receiver.receive(&batch, identity.is_reconnection).await?.write(&mut call.out)?;
            }
            "bridge_receive" => {
                let receipt = Receipt::read(&mut call.args)?;
                let guest = self.admit_guest(&client, Side::Consumer)?;
                let mut slot = call.wait(guest.sender.lock()).await?;
                let sender = sender_in(&mut slot, &client).await?;
                sender.settle(&receipt).await?;
                let batch = call.wait(sender.next_batch(identity.max_message_bytes as usize)).await??;
                // The right may have been taken away during the wait.
                self.require(Right::Subscribe, channel)?;
                batch.write(&mut call.out);
            }
            _ => return Err(no_such_operation()),
        }
        Ok(())
    }

    /// Checks the rights that any client on that side needs.
    fn admit_guest(&self, client: &Client, side: Side) -> Outcome<Arc<Guest>> {
        match find(client, side) {
            Some(uid) => self.require_control(&Target { channel: client.channel.clone(), uid }, side)?,
            None => self.admit_client(&client.channel, side)?,
        }
        Ok(self.corba.bridges.guests.get(client))
    }

    /// The standard proxy that the bridge had here before both services knew this interface.
    fn old_proxy(&self, channel: &Channel, reference: &ObjectRef) -> Outcome<Option<Uid>> {
        let object = self.corba.references.recognise(reference).filter(|one| one.channel == channel.id());
        let uid = object.map(|one| one.uid).filter(|&uid| channel.inspect(|view| view.proxy(uid).is_ok()));
        if let Some(uid) = uid {
            self.require_control(&Target { channel: channel.clone(), uid }, Side::Consumer)?;
        }
        Ok(uid)
    }

    /// Tells whether events were lost with the old proxy.
    async fn open_guest(
        &self,
        client: &Client,
        sends: bool,
        receives: bool,
        old: Option<Uid>,
    ) -> Outcome<bool> {
        let channel = &client.channel;
        let is_new = find(client, Side::Consumer).or(find(client, Side::Supplier)).is_none();
        // Until the new queue exists and the old one is gone, events go into both, and so cross twice.
        if let Some(old) = old.filter(|_| receives) {
            await_handover(channel, old).await?;
        }
        for (side, is_wanted) in [(Side::Consumer, receives), (Side::Supplier, sends)] {
            match find(client, side) {
                Some(uid) if !is_wanted => {
                    self.admit_guest(client, side)?;
                    destroy(channel, uid).await?;
                }
                None if !is_wanted => {}
                _ => {
                    let guest = self.admit_guest(client, side)?;
                    if side == Side::Consumer {
                        sender_in(&mut *guest.sender.lock().await, client).await?;
                    } else {
                        receiver_in(&mut *guest.receiver.lock().await, client).await?;
                    }
                }
            }
        }
        if is_new && (sends || receives) {
            retire_predecessors(client).await;
        }
        let Some(old) = old else { return Ok(false) };
        let has_lost = receives && !await_handover(channel, old).await?;
        destroy(channel, old).await?;
        Ok(has_lost)
    }
}

fn find(client: &Client, side: Side) -> Option<Uid> {
    client.channel.find_client(side, &client.id)
}

fn is_open(session: &Session) -> bool {
    session.ended().now_or_never().is_none()
}

async fn sender_in<'a>(slot: &'a mut Option<Sender>, client: &Client) -> Result<&'a mut Sender, Error> {
    let sender = match slot.take().filter(|sender| is_open(sender.session())) {
        Some(sender) => sender,
        None => Sender::open(client).await?,
    };
    Ok(slot.insert(sender))
}

async fn receiver_in<'a>(slot: &'a mut Option<Receiver>, client: &Client) -> Result<&'a mut Receiver, Error> {
    let receiver = match slot.take().filter(|receiver| is_open(receiver.session())) {
        Some(receiver) => receiver,
        None => Receiver::open(client).await?,
    };
    Ok(slot.insert(receiver))
}

async fn destroy(channel: &Channel, proxy: Uid) -> Result<(), Error> {
    channel.administer().destroy_proxy(proxy, Reason::ClientRequest).await
}

/// Waits until a proxy has delivered all that it had, or else has long failed to. Tells whether it is empty.
async fn await_handover(channel: &Channel, proxy: Uid) -> Outcome<bool> {
    let began = Instant::now();
    loop {
        let status = channel.proxy_status(proxy)?;
        if status.queued + status.in_flight == 0 {
            return Ok(true);
        } else if began.elapsed() < HANDOVER_WAIT {
            sleep(HANDOVER_CHECK).await;
        } else if status.outage.is_some_and(|outage| Duration::from(outage.lasted) > IDLE_INTERVAL) {
            return Ok(false);
        } else {
            return Err(ExceptionKind::Transient.because("the bridge's old proxy still has events").into());
        }
    }
}

/// A service that has lost its data comes back under a new id. Its old clients are those of the same bridge,
/// user and addresses, and they are destroyed unless they call again.
async fn retire_predecessors(client: &Client) {
    let stem = |id: &str| id.rsplit_once('@').map(|(stem, _)| stem.to_owned());
    let old: Vec<Uid> = client.channel.inspect(|view| {
        let records = view.all_proxies().into_iter().filter_map(|uid| view.proxy(uid).ok());
        let predecessors = records.filter(|record| {
            let application = record.client.as_ref().and_then(|one| one.application.as_deref());
            record.name.as_deref().is_some_and(|id| id != client.id && stem(id) == stem(&client.id))
                && record.owner == client.owner
                && application.and_then(|text| text.split("; ").next()) == Some(&client.application)
        });
        predecessors.map(|record| record.uid).collect()
    });
    if old.is_empty() {
        return;
    }
    if let Some(publisher) = find(client, Side::Supplier) {
        client.report_gap(publisher, None, "the other service has lost its data").await.ok();
    }
    let channel = client.channel.clone();
    client.channel.broker().spawn(async move {
        sleep(3 * IDLE_INTERVAL).await;
        for uid in old {
            if channel.proxy_status(uid).is_ok_and(|one| one.sessions.is_empty()) {
                destroy(&channel, uid).await.ok();
            }
        }
    });
}
