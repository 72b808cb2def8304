//! `EventChannelFactory`, with TAO's additions.

use tracing::warn;

use super::dispatch::{Caller, Outcome};
use super::faults::{no_such_operation, omg};
use super::marshal::write_ids;
use crate::access::{Right, Scope};
use crate::broker::{Error, NewChannel};
use crate::orb::{Call, ExceptionKind, Fault};

impl Caller<'_> {
    pub async fn factory(&self, call: &mut Call<'_>) -> Outcome {
        let broker = &self.corba.broker;
        match call.operation {
            "create_channel" | "create_typed_channel" | "create_named_channel" => {
                let settings = [self.settings(&mut call.args)?, self.settings(&mut call.args)?];
                let name =
                    (call.operation == "create_named_channel").then(|| call.args.string()).transpose()?;
                self.admit_channel(call.key, name.as_deref())?;
                let create = |[qos, admin_properties]: [_; 2]| {
                    let name = name.as_deref().map(String::from);
                    broker.create_channel(NewChannel { name, owner: self.owner(), qos, admin_properties })
                };
                let channel = self.leniently(settings, create).await?;
                self.reply_with_channel(call, &channel);
                call.out.u32(channel.id());
            }
            "get_all_channels" | "get_all_typed_channels" => {
                let seen = |&id: &u32| {
                    self.principal.is_unrestricted() || self.principal.sees(&self.corba.label_of(id))
                };
                write_ids(&mut call.out, broker.channel_ids().into_iter().filter(seen));
            }
            "get_event_channel" | "get_typed_event_channel" => {
                let channel = broker.locate(call.args.u32()?).await.map_err(|error| match error {
                    Error::NoSuchChannel(_) => Fault::user(omg!("CosNotifyChannelAdmin/ChannelNotFound")),
                    other => self.corba.redirect(call.key, other),
                })?;
                self.require_sight(&channel)?;
                self.reply_with_channel(call, &channel);
            }
            // Whatever is persistent was stored before its own operation returned.
            "save_topology" => {}
            "destroy" => self.stop_service()?,
            "is_alive" => call.out.bool(true),
            "register_callback" => self.register_callback(call).await?,
            "unregister_callback" => self.unregister_callback(call).await?,
            "supports" | "_supports" | "create_object" => self.generic_factory(call).await?,
            _ => return Err(no_such_operation()),
        }
        Ok(())
    }

    pub fn stop_service(&self) -> Outcome {
        self.principal.check(Right::Administer, Scope::SERVICE)?;
        if !self.corba.settings.allow_shutdown {
            warn!(peer = %self.peer, "a client may not stop the service, as corba.allow_shutdown is off");
            return Err(ExceptionKind::NoPermission.because("corba.allow_shutdown is off").into());
        }
        warn!(peer = %self.peer, user = self.principal.user(), "a client is stopping the service");
        self.corba.stop.cancel();
        Ok(())
    }
}
