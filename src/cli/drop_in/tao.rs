//! The flags of TAO's `tao_cosnotification`, which older releases call `Notify_Service`.

use super::svc_conf::Services;
use super::tao_orb::Orb;
use super::translation::{
    NO_COUNTERPART, NO_THREADS, NOT_KNOWN, Refusal, Translation, is_among, listed, quoted, value_of,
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
/// The service's own flags that take a value.
const WITH_VALUE: &str = "-Factory -IORoutput -ChannelName -RunThreads -Notify_TPReactor -Timeout
    -UseSeparateDispatchingORB -LoggingInterval -ShutdownORB -ShutdownDispatchingORB";
const JOINABLE_ORB_FLAGS: [&str; 6] = [
    "-ORBEndpoint",
    "-ORBListenEndpoints",
    "-ORBInitRef",
    "-ORBDebugLevel",
    "-ORBDottedDecimalAddresses",
    "-ORBLogFile",
];
const COMPATIBILITY: [(&str, &str); 14] = [
    ("compatibility.keep_unknown_qos", "true"),
    ("compatibility.eager_batches", "true"),
    ("compatibility.timeout_expires", "false"),
    ("compatibility.disconnect_callbacks", "false"),
    ("compatibility.lenient_qos", "true"),
    ("compatibility.limits_at_connect", "true"),
    ("compatibility.retries", "persistent_events"),
    ("compatibility.wrapping", "nested"),
    ("compatibility.admin_qos_for_proxies", "queue"),
    ("compatibility.list_unused_default_admins", "false"),
    ("compatibility.default_consumer_admin_operator", "or"),
    ("compatibility.default_supplier_admin_operator", "or"),
    ("default_qos.OrderPolicy", "Fifo"),
    ("default_qos.DeliveryTimeout", "0"),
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
    COMPATIBILITY.iter().for_each(|(key, value)| into.sources.set_default(key, value));
    let (mut flags, mut words) = (Flags::default(), words.into_iter().flat_map(split_flag).peekable());
    while let Some(flag) = words.next() {
        if takes_value(&flag) && words.peek().is_none_or(|next| next.starts_with('-')) {
            into.ignore(flag, "it has no value");
        } else {
            flags.read(&flag, &mut words, into)?;
        }
    }
    let services = Services::apply(flags.orb.directives()?, into)?;
    flags.orb.secure(&services, into);

    let factory = flags.factory.unwrap_or_else(|| Settings::default().factory_name);
    into.sources.set_default("naming.factory", &listed([factory.clone()]));
    let monitor = services.registers_monitor.then(|| "TAO_MonitorAndControl".to_owned());
    into.sources.set_default("naming.monitor", &listed([format!("MC_{factory}")].into_iter().chain(monitor)));
    flags.orb.register(flags.skips_naming.then_some("-NoNameSvc is given"), into);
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
                let threads = into.leading_number(flag, &value()?).max(1);
                into.sources.set(flag, "services.iiop.threads.max", threads.to_string());
            }
            "-timeout" => {
                let timeout = into.leading_number(flag, &value()?);
                into.sources.set_text(flag, "default_qos.DeliveryTimeout", format!("{timeout}ms"));
            }
            "-useseparatedispatchingorb" => into.ignore(format!("{flag} {}", value()?), NO_THREADS),
            "-logginginterval" | "-shutdownorb" | "-shutdowndispatchingorb" => {
                into.ignore(format!("{flag} {}", value()?), NO_COUNTERPART);
            }
            "-d" => into.sources.set_text(flag, "log_level", "debug"),
            name if name.starts_with("-orb") => self.orb.read(flag, words, into)?,
            _ => into.ignore(flag, NOT_KNOWN),
        }
        Ok(())
    }
}

fn takes_value(flag: &str) -> bool {
    is_among(WITH_VALUE, flag)
}

/// TAO also takes a flag and its value as one word, with or without a space between them.
pub(super) fn split_flag(word: String) -> Vec<String> {
    let starts = |flag: &&str| {
        word.len() > flag.len()
            && word.get(..flag.len()).is_some_and(|start| start.eq_ignore_ascii_case(flag))
    };
    let joined = || WITH_VALUE.split_whitespace().chain(JOINABLE_ORB_FLAGS).find(starts).map(str::len);
    match word.find(' ').filter(|_| word.starts_with('-')).or_else(joined) {
        Some(end) => vec![word[..end].to_owned(), word[end..].trim().to_owned()],
        None => vec![word],
    }
}
