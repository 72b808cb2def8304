//! The flags of TAO's `tao_cosnotification`, which older releases call `Notify_Service`.

use super::svc_conf::Services;
use super::tao_orb::Orb;
use super::translation::{
    NO_COUNTERPART, NO_THREADS, Refusal, Translation, listed, number, quoted, value_of,
};
use crate::corba::Settings;

pub(super) const USAGE: &str = "\
cosnotify, in place of TAO's Notification Service. Flags may be in any letter case.

  -Factory NAME                the factory's corbaloc key and its name in the Naming Service
  -NameSvc, -NoNameSvc         whether to register in the Naming Service (default: yes)
  -IORoutput FILE              write the factory's reference there
  -Channel, -ChannelName NAME  start with a channel, by default NotifyEventChannel
  -RunThreads N                the most threads that serve IIOP
  -Timeout MS                  the deadline of a call to a client
  -ORBEndpoint iiop://HOST:PORT
  -ORBInitRef NameService=URL
  -ORBSvcConf FILE             (default: svc.conf, if there is one)

Other options of TAO are accepted, and logged if they have no effect.
COSNOTIFY_CONFIG names a configuration file for all that they cannot say.";

const DEFAULT_CHANNEL: &str = "NotifyEventChannel";
const HABITS: [(&str, &str); 5] = [
    ("compatibility.keep_unknown_qos", "true"),
    ("compatibility.eager_batches", "true"),
    ("compatibility.timeout_expires", "false"),
    ("compatibility.disconnect_callbacks", "false"),
    ("default_qos.OrderPolicy", "Fifo"),
];

#[derive(Default)]
struct Flags {
    factory: Option<String>,
    skips_naming: bool,
    wants_channel: bool,
    channels: Vec<String>,
    orb: Orb,
}

pub(super) fn translate(words: Vec<String>, into: &mut Translation) -> Result<(), Refusal> {
    HABITS.iter().for_each(|(key, value)| into.sources.set_default(key, value));
    let (mut flags, mut words) = (Flags::default(), words.into_iter().flat_map(split_flag));
    while let Some(flag) = words.next() {
        flags.read(&flag, &mut words, into)?;
    }
    let services = Services::apply(flags.orb.directives()?, into)?;
    flags.orb.secure(&services, into);

    let factory = flags.factory.unwrap_or_else(|| Settings::default().factory_name);
    into.sources.set_default("naming.factory", &listed([factory.clone()]));
    let monitor = services.registers_monitor.then(|| "TAO_MonitorAndControl".to_owned());
    into.sources.set_default("naming.monitor", &listed([format!("MC_{factory}")].into_iter().chain(monitor)));
    match flags.orb.naming_url() {
        Some((origin, _)) if flags.skips_naming => into.ignore(origin, "-NoNameSvc is given"),
        Some((origin, url)) => into.sources.set_text(&origin, "naming.url", url),
        None if flags.skips_naming || into.sources.has("naming.url") => {}
        None => into.ignore("-NameSvc", "none is named, and multicast is not tried; the built-in one serves"),
    }
    if flags.wants_channel && flags.channels.is_empty() {
        flags.channels.push(DEFAULT_CHANNEL.to_owned());
    }
    for name in flags.channels {
        let key =
            into.channel("-ChannelName", &name, [if services.is_persistent { "1" } else { "0" }, "0"])?;
        into.sources.set_default(&format!("{key}.naming"), &format!("[{}]", quoted(&name)));
    }
    Ok(())
}

impl Flags {
    fn read(
        &mut self,
        flag: &str,
        words: &mut impl Iterator<Item = String>,
        into: &mut Translation,
    ) -> Result<(), Refusal> {
        let mut value = || value_of(flag, words);
        match flag.to_ascii_lowercase().as_str() {
            "-factory" => into.sources.set_text(flag, "corba.factory_name", &*self.factory.insert(value()?)),
            // The factory's name is always a corbaloc key.
            "-boot" => {}
            "-namesvc" => self.skips_naming = false,
            "-nonamesvc" => self.skips_naming = true,
            "-ioroutput" => into.sources.set_text(flag, "ior_file", value()?),
            "-channel" => self.wants_channel = true,
            "-channelname" => self.channels.push(value()?),
            "-runthreads" | "-orbrunthreads" | "-notify_tpreactor" => {
                into.sources.set(
                    flag,
                    "services.iiop.threads.max",
                    number(flag, &value()?)?.max(1).to_string(),
                );
            }
            "-timeout" => {
                into.sources.set_text(
                    flag,
                    "default_qos.DeliveryTimeout",
                    format!("{}ms", number(flag, &value()?)?),
                );
            }
            "-useseparatedispatchingorb" => into.ignore(format!("{flag} {}", value()?), NO_THREADS),
            "-logginginterval" | "-shutdownorb" | "-shutdowndispatchingorb" => {
                into.ignore(format!("{flag} {}", value()?), NO_COUNTERPART);
            }
            "-d" => into.sources.set_text(flag, "log_level", "debug"),
            _ => self.orb.read(flag, words, into)?,
        }
        Ok(())
    }
}

/// TAO also takes a flag and its value as one word, which is what a quoted shell variable gives.
fn split_flag(word: String) -> Vec<String> {
    match word.split_once(' ').filter(|_| word.starts_with('-')) {
        Some((flag, value)) => vec![flag.to_owned(), value.trim().to_owned()],
        None => vec![word],
    }
}
