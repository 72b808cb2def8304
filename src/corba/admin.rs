//! `ConsumerAdmin` and `SupplierAdmin`, with TAO's ways of obtaining a proxy.

use super::channel::OPERATORS;
use super::dispatch::{Caller, Outcome, Target};
use super::faults::{omg, system_exception};
use super::interface::{Axes, Interface};
use super::marshal::{read_enum, write_ids};
use super::qos::only_reads;
use crate::access::Right;
use crate::broker::{Error, NewProxy};
use crate::model::{Flow, ProxyRecord, Side, Style};
use crate::orb::{Call, Fault};

const CLIENT_TYPES: [Style; 3] = [Style::Any, Style::Structured, Style::Sequence];

/// What the operations that make a proxy take beyond a client type.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Obtain {
    /// CosEvent's, which take nothing at all.
    Plain,
    Standard,
    Named,
    WithQos,
    /// These two take an interface in place of a client type.
    PlainTyped,
    Typed,
}

impl Caller<'_> {
    pub async fn admin(&self, target: &Target, side: Side, call: &mut Call<'_>) -> Outcome {
        let Target { channel, uid } = target;
        // The two interfaces differ in one word, which `*` stands for here.
        let operation = call.operation.replacen(side.opposite().name(), "*", 1);
        let flow = if operation.contains("pull") { Flow::Pull } else { Flow::Push };
        let obtain = match operation.as_str() {
            "obtain_push_*" | "obtain_pull_*" => Some(Obtain::Plain),
            "obtain_notification_push_*" | "obtain_notification_pull_*" => Some(Obtain::Standard),
            "obtain_named_notification_push_*" => Some(Obtain::Named),
            "obtain_notification_push_*_with_qos" => Some(Obtain::WithQos),
            "obtain_typed_push_*" | "obtain_typed_pull_*" => Some(Obtain::PlainTyped),
            "obtain_typed_notification_push_*" | "obtain_typed_notification_pull_*" => Some(Obtain::Typed),
            _ => None,
        };
        if let Some(obtain) = obtain {
            return self.obtain(target, side, flow, obtain, call).await;
        }
        match call.operation {
            operation if only_reads(operation) => self.require_sight(channel)?,
            // Offers restrict nobody, so any supplier may announce them on a shared admin.
            "offer_change" => self.require(Right::to_be(side), channel)?,
            _ => self.require_control(target, side)?,
        }
        match operation.as_str() {
            "_get_MyID" => call.out.u32(channel.inspect(|view| view.admin(*uid).map(|admin| admin.id))?),
            "_get_MyChannel" => self.reply_with_channel(call, channel),
            "_get_MyOperator" => {
                let operator = channel.inspect(|view| view.admin(*uid).map(|admin| admin.operator))?;
                call.out.u32(u32::from(operator == OPERATORS[1]));
            }
            "_get_push_*s" | "_get_pull_*s" => channel.inspect(|view| {
                let listed = view
                    .proxies_of(*uid)?
                    .filter(|proxy| listed_as(proxy).is_some_and(|axes| axes.flow == flow));
                write_ids(&mut call.out, listed.map(|proxy| proxy.id));
                Ok::<_, Error>(())
            })?,
            "get_proxy_*" => {
                let id = call.args.u32()?;
                let describe = |proxy: &ProxyRecord| {
                    Some((interface_of(listed_as(proxy)?, proxy.interface.is_some()), proxy.uid))
                };
                let found = channel
                    .inspect(|view| view.find_proxy(*uid, id).map(|proxy| proxy.and_then(describe)))?;
                let (interface, proxy) =
                    found.ok_or_else(|| Fault::user(omg!("CosNotifyChannelAdmin/ProxyNotFound")))?;
                self.reply_with(call, interface, channel, proxy);
            }
            "destroy" => channel.administer().destroy_admin(*uid).await?,
            "set_qos" => self.set_qos(target, call).await?,
            "subscription_change" if self.ignores_subscriptions(side) => {}
            _ => self.holder(target, side, call).await?,
        }
        Ok(())
    }

    pub fn ignores_subscriptions(&self, side: Side) -> bool {
        side == Side::Consumer && self.corba.settings.compatibility.ignore_subscriptions
    }

    async fn obtain(
        &self,
        admin: &Target,
        side: Side,
        flow: Flow,
        how: Obtain,
        call: &mut Call<'_>,
    ) -> Outcome {
        let style = match how {
            Obtain::Plain | Obtain::PlainTyped => Style::Plain,
            Obtain::Typed => Style::Any,
            _ => read_enum(&mut call.args, &CLIENT_TYPES)?,
        };
        self.admit_client(&admin.channel, side)?;
        let axes = Axes { side, flow, style };
        let mut request =
            NewProxy { owner: self.owner(), login: Some(self.login.clone()), ..NewProxy::of(axes.kind()) };
        match how {
            Obtain::Named => request.name = Some(call.args.string()?.into()),
            Obtain::WithQos => request.qos = self.settings(&mut call.args)?,
            Obtain::PlainTyped | Obtain::Typed => request.interface = Some(self.typed_key(axes, call)?),
            Obtain::Plain | Obtain::Standard => {}
        }
        let create = |[qos]: [_; 1]| {
            admin.channel.administer().create_proxy(admin.uid, NewProxy { qos, ..request.clone() })
        };
        let created = self.leniently([request.qos.clone()], create);
        let (uid, id) = created.await.map_err(|error| {
            if style == Style::Plain { system_exception(&error).into() } else { Fault::from(error) }
        })?;
        self.reply_with(call, interface_of(axes, request.interface.is_some()), &admin.channel, uid);
        if style != Style::Plain {
            call.out.u32(id);
        }
        Ok(())
    }
}

fn interface_of(axes: Axes, is_typed: bool) -> Interface {
    if is_typed { Interface::TypedProxy(axes) } else { Interface::Proxy(axes) }
}

/// Admins do not list CosEvent's proxies, nor native clients.
fn listed_as(proxy: &ProxyRecord) -> Option<Axes> {
    Axes::of(proxy.kind).filter(|_| proxy.kind.is_notify())
}
