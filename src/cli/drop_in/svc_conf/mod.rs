//! TAO's service configuration, `svc.conf`: its two syntaxes, and the services that matter here.

mod syntax;

pub(super) use self::syntax::{Directive, parse};
use super::translation::{NO_COUNTERPART, NO_THREADS, Refusal, Translation, is_among, value_of};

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

/// One option of a directive, with the words after it.
struct Given<'a> {
    /// The file, the line and the option as it is written.
    origin: &'a str,
    /// In lower case.
    name: &'a str,
    words: &'a mut std::iter::Peekable<std::vec::IntoIter<String>>,
    into: &'a mut Translation,
}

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
                let (named, name) = (format!("{origin}: {option}"), option.to_ascii_lowercase());
                if !read(&mut services, &mut Given { origin: &named, name: &name, words: &mut words, into })?
                {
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

    /// Like the three below, it tells whether the option has an effect.
    fn notify_option(&mut self, option: &mut Given<'_>) -> Result<bool, Refusal> {
        match option.name {
            "-allowreconnect" => option.switch("compatibility.allow_reconnect", true),
            "-noupdates" => option.switch("compatibility.updates", false),
            "-validateclient" => self.validates_clients = true,
            "-validateclientinterval" => {
                let seconds = option.value()?;
                self.validation_interval =
                    Some((option.origin.to_owned(), option.into.leading_number(option.origin, &seconds)));
            }
            "-defaultconsumeradminfilterop" => {
                option.pass_operator_to("compatibility.default_consumer_admin_operator")?
            }
            "-defaultsupplieradminfilterop" => {
                option.pass_operator_to("compatibility.default_supplier_admin_operator")?
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn monitor_option(&mut self, option: &mut Given<'_>) -> Result<bool, Refusal> {
        match option.name {
            "-o" => option.pass_to("corba.monitor_ior_file")?,
            "-nonamesvc" => self.registers_monitor = false,
            "-orbarg" => {
                let (origin, value) = (option.origin, option.value()?);
                option.into.ignore(format!("{origin} {value}"), "the monitor has no ORB of its own");
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn topology_option(&mut self, option: &mut Given<'_>) -> Result<bool, Refusal> {
        let names_path = matches!(option.name, "-base_path" | "-save_base_path");
        if names_path {
            let folder = data_dir(&option.value()?);
            option.into.sources.set_default("data_dir", &folder);
        }
        Ok(names_path)
    }

    fn tls_option(&mut self, option: &mut Given<'_>) -> Result<bool, Refusal> {
        match option.name {
            "-sslcertificate" => option.pass_pem_to("tls.certificate_file")?,
            "-sslprivatekey" => option.pass_pem_to("tls.key_file")?,
            "-sslcafile" => option.pass_pem_to("tls.ca_file")?,
            "-sslnoprotection" => option.switch("services.iiop.enabled", true),
            "-sslauthenticate" => {
                let mode = if option.value()?.eq_ignore_ascii_case("NONE") { "off" } else { "required" };
                option.set("services.ssliop.client_certificates", mode);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

impl Given<'_> {
    fn value(&mut self) -> Result<String, Refusal> {
        value_of(self.origin, self.words)
    }

    fn set(&mut self, key: &str, text: &str) {
        self.into.sources.set_text(self.origin, key, text);
    }

    fn switch(&mut self, key: &str, is_on: bool) {
        self.into.sources.set(self.origin, key, is_on.to_string());
    }

    fn pass_to(&mut self, key: &str) -> Result<(), Refusal> {
        self.value().map(|value| self.set(key, &value))
    }

    fn pass_operator_to(&mut self, key: &str) -> Result<(), Refusal> {
        match self.value()? {
            operator if is_among("AND OR", &operator) => self.set(key, &operator),
            other => self.into.ignore(format!("{} {other}", self.origin), "it takes AND or OR"),
        }
        Ok(())
    }

    fn pass_pem_to(&mut self, key: &str) -> Result<(), Refusal> {
        match self.value()?.split_once(':') {
            Some((format, file)) if format.eq_ignore_ascii_case("PEM") => self.set(key, file),
            _ => return Err(format!("{} takes PEM:FILE", self.origin)),
        }
        Ok(())
    }
}

/// Beside TAO's own files, which are neither read nor changed.
fn data_dir(base_path: &str) -> String {
    super::translation::quoted(&format!("{base_path}.cosnotify"))
}
