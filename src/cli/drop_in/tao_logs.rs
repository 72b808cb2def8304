//! The flags of TAO's `tao_tls_basic`, `tao_tls_event` and `tao_tls_notify`.

use super::svc_conf::Services;
use super::tao::split_flag;
use super::tao_orb::Orb;
use super::translation::{Refusal, Translation, listed, quoted, value_of};
use crate::corba::{LogFamily, Name};

pub(super) const USAGE: &str = "\
cosnotify, in place of one of TAO's logging services.

  -n NAME   the factory's name in the Naming Service
  -x        do not register in the Naming Service
  -o FILE   write the factory's reference there
  -p FILE   write the process id there
  -t N      the most threads that serve IIOP
  -ORBEndpoint iiop://HOST:PORT
  -ORBInitRef NameService=URL

Other options of TAO's ORB are accepted, and logged if they have no effect.
COSNOTIFY_CONFIG names a configuration file for all that they cannot say.";

pub(super) fn translate(
    family: LogFamily,
    words: Vec<String>,
    into: &mut Translation,
) -> Result<(), Refusal> {
    let (mut orb, mut name, mut skips_naming) = (Orb::default(), family.factory_name().to_owned(), false);
    let (key, mut words) =
        (format!("corba.log_factories.{}", family.word()), words.into_iter().flat_map(split_orb_flag));
    while let Some(word) = words.next() {
        if is_orb_flag(&word) {
            orb.read(&word, &mut words, into)?;
            continue;
        }
        let (flag, joined) = word.split_at_checked(2).unwrap_or((&word, ""));
        let mut value =
            || if joined.is_empty() { value_of(flag, &mut words) } else { Ok(joined.trim().to_owned()) };
        match flag {
            "-n" => name = value()?,
            "-x" if joined.is_empty() => skips_naming = true,
            "-o" => into.sources.set_text(flag, &format!("{key}.ior_file"), value()?),
            "-p" => into.pid_file = Some(value()?.into()),
            "-t" => {
                let threads = into.leading_number(flag, &value()?).max(1);
                into.sources.set(flag, "services.iiop.threads.max", threads.to_string());
            }
            _ => return Err(format!("unknown flag {word}; -? lists the flags")),
        }
    }
    let services = Services::apply(orb.directives()?, into)?;
    orb.secure(&services, into);
    // This name is part of the data directory's, so that each program finds its own logs again.
    into.sources.set_default("corba.factory_name", &quoted(&format!("{name}Channels")));
    into.sources.set_default("naming.factory", "[]");
    into.sources.set_default("naming.monitor", "[]");
    into.sources.set_default(&format!("{key}.naming"), &listed([Name::simple(&name, "").to_string()]));
    orb.register(skips_naming.then_some("-x is given"), into);
    Ok(())
}

fn is_orb_flag(word: &str) -> bool {
    word.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("-orb"))
}

fn split_orb_flag(word: String) -> Vec<String> {
    if is_orb_flag(&word) { split_flag(word) } else { vec![word] }
}
