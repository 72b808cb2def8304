//! TAO's service configuration, `svc.conf`: its two syntaxes, and the services that matter here.

mod syntax;

pub(super) use self::syntax::{Directive, parse};
use super::translation::{NO_COUNTERPART, NO_THREADS, Refusal, Translation, is_among, number, value_of};

const NOTIFY_SERVICES: &str =
    "TAO_CosNotify_Service TAO_Notify_Service TAO_MC_Notify_Service TAO_RT_Notify_Service
    Notify_Default_Event_Manager_Objects_Factory";
const THREAD_OPTIONS: &str =
    "-DispatchingThreads -SourceThreads -LookupThreads -ListenerThreads -MTDispatching
    -MTSourceEval -MTLookup -MTListenerEval -AllocateTaskperProxy -UseSeparateDispatchingORB -AsynchUpdates";
const DEFAULT_TOPOLOGY_PATH: &str = "Notification_Service_Topology";

/// What the directives mean for the rest of the start line.
#[derive(Default)]
pub(super) struct Services {
    pub registers_monitor: bool,
    pub is_persistent: bool,
    pub uses_tls: bool,
    validates_clients: bool,
    /// In seconds, with the option that gave it.
    validation_interval: Option<(String, u64)>,
}

type Words = std::iter::Peekable<std::vec::IntoIter<String>>;

impl Services {
    pub fn apply(directives: Vec<Directive>, into: &mut Translation) -> Result<Self, Refusal> {
        let mut services = Self::default();
        for Directive { origin, service, arguments } in directives {
            let read = match service.as_str() {
                name if is_among(NOTIFY_SERVICES, name) => Self::notify_option,
                "TAO_MonitorAndControl" => {
                    services.registers_monitor = true;
                    Self::monitor_option
                }
                "Topology_Factory" => {
                    services.is_persistent = true;
                    into.sources.set_default("default_qos.ConnectionReliability", "Persistent");
                    Self::topology_option
                }
                "SSLIOP_Factory" => {
                    services.uses_tls = true;
                    into.sources.set(&origin, "services.iiop.enabled", "false");
                    Self::tls_option
                }
                "Event_Persistence" => {
                    into.ignore(
                        format!("{origin}: {service}"),
                        "persistent events are kept in the data directory",
                    );
                    continue;
                }
                _ => {
                    into.ignore(format!("{origin}: {service}"), NO_COUNTERPART);
                    continue;
                }
            };
            let mut words = arguments.into_iter().peekable();
            while let Some(option) = words.next() {
                let named = format!("{origin}: {option}");
                if !read(&mut services, &named, &option.to_ascii_lowercase(), &mut words, into)? {
                    // As in TAO, an option that is not known does not stop the service.
                    let value = words.next_if(|word| !word.starts_with('-')).map(|word| format!(" {word}"));
                    let why = if is_among(THREAD_OPTIONS, &option) { NO_THREADS } else { NO_COUNTERPART };
                    into.ignore(named + &value.unwrap_or_default(), why);
                }
            }
        }
        services.settle(into);
        Ok(services)
    }

    fn settle(&mut self, into: &mut Translation) {
        if self.is_persistent {
            into.sources.set_default("data_dir", &data_dir(DEFAULT_TOPOLOGY_PATH));
        }
        match self.validation_interval.take().filter(|(_, seconds)| *seconds > 0) {
            Some((option, seconds)) if self.validates_clients => {
                into.sources.set_text(&option, "default_qos.PingInterval", format!("{seconds}s"));
            }
            Some((option, _)) => into.ignore(option, "-ValidateClient is not given"),
            None if self.validates_clients => {
                into.ignore("-ValidateClient", "no -ValidateClientInterval is given")
            }
            None => {}
        }
    }

    /// Like the three below, it tells whether the option has an effect. `named` is the option for messages.
    fn notify_option(
        &mut self,
        named: &str,
        option: &str,
        words: &mut Words,
        into: &mut Translation,
    ) -> Result<bool, Refusal> {
        match option {
            "-allowreconnect" => into.sources.set(named, "compatibility.allow_reconnect", "true"),
            "-noupdates" => into.sources.set(named, "compatibility.updates", "false"),
            "-validateclient" => self.validates_clients = true,
            "-validateclientinterval" => {
                self.validation_interval = Some((named.to_owned(), number(named, &value_of(named, words)?)?));
            }
            "-defaultconsumeradminfilterop" | "-defaultsupplieradminfilterop" => {
                let side = if option.contains("consumer") { "consumer" } else { "supplier" };
                let key = format!("compatibility.default_{side}_admin_operator");
                into.sources.set_text(named, &key, value_of(named, words)?.to_ascii_lowercase());
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn monitor_option(
        &mut self,
        named: &str,
        option: &str,
        words: &mut Words,
        into: &mut Translation,
    ) -> Result<bool, Refusal> {
        match option {
            "-o" => into.sources.set_text(named, "corba.monitor_ior_file", value_of(named, words)?),
            "-nonamesvc" => self.registers_monitor = false,
            "-orbarg" => into
                .ignore(format!("{named} {}", value_of(named, words)?), "the monitor has no ORB of its own"),
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn topology_option(
        &mut self,
        named: &str,
        option: &str,
        words: &mut Words,
        into: &mut Translation,
    ) -> Result<bool, Refusal> {
        let names_path = matches!(option, "-base_path" | "-save_base_path");
        if names_path {
            into.sources.set_default("data_dir", &data_dir(&value_of(named, words)?));
        }
        Ok(names_path)
    }

    fn tls_option(
        &mut self,
        named: &str,
        option: &str,
        words: &mut Words,
        into: &mut Translation,
    ) -> Result<bool, Refusal> {
        let key = match option {
            "-sslcertificate" => "tls.certificate",
            "-sslprivatekey" => "tls.key",
            "-sslcafile" => "tls.ca",
            "-sslnoprotection" => {
                into.sources.set(named, "services.iiop.enabled", "true");
                return Ok(true);
            }
            "-sslauthenticate" => {
                let checks = !value_of(named, words)?.eq_ignore_ascii_case("NONE");
                let mode = if checks { "required" } else { "off" };
                into.sources.set_text(named, "services.ssliop.client_certificates", mode);
                return Ok(true);
            }
            _ => return Ok(false),
        };
        match value_of(named, words)?.split_once(':') {
            Some((format, file)) if format.eq_ignore_ascii_case("PEM") => {
                into.sources.set_text(named, key, file)
            }
            _ => return Err(format!("{named} takes PEM:FILE")),
        }
        Ok(true)
    }
}

/// Beside TAO's own files, which are neither read nor changed.
fn data_dir(base_path: &str) -> String {
    super::translation::quoted(&format!("{base_path}.cosnotify"))
}
