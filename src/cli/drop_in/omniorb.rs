//! omniORB's options, which `notifd` takes from its flags, its environment and omniORB's own file.

use std::path::Path;

use super::translation::{
    NO_COUNTERPART, Refusal, Translation, Variables, endpoint, is_among, number, read, switch, value_of,
};
use crate::net::HostPort;

const USED: &str =
    "endPoint endPointNoPublish endPointPublish endPointNoListen InitRef DefaultInitRef giopMaxMsgSize
    acceptBiDirectionalGIOP traceLevel traceFile configFile";
const WITHOUT_EFFECT: &str = "abortOnInternalError abortOnNativeException acceptMisalignedTcIndirections
    bootstrapAgentHostname bootstrapAgentPort clientCallTimeOutPeriod clientConnectTimeOutPeriod clientTransportRule
    connectionWatchImmediate connectionWatchPeriod copyValuesInLocalCalls defaultCharCodeSet defaultWCharCodeSet
    diiThrowsSysExceptions dumpConfiguration endPointPublishAllIFs giopTargetAddressMode id idleThreadTimeout
    immediateAddressSwitch inConScanPeriod lcdMode listenBacklog maxClientThreadPoolSize maxGIOPConnectionPerServer
    maxGIOPVersion maxInterleavedCallsPerConnection maxServerThreadPerConnection maxServerThreadPoolSize
    maxSocketRecv maxSocketSend nativeCharCodeSet nativeWCharCodeSet objectTableSize offerBiDirectionalGIOP
    oneCallPerConnection outConScanPeriod poaHoldRequestTimeout poaUniquePersistentSystemIds principal
    resetTimeOutOnRetries resolveNamesForTransportRules retainAddressOrder scanGranularity serverCallTimeOutPeriod
    serverTransportRule socketSendBuffer strictIIOP supportBootstrapAgent supportCurrent supportPerThreadTimeOut
    tcAliasExpand threadPerConnectionLowerLimit threadPerConnectionPolicy threadPerConnectionUpperLimit
    threadPoolWatchConnection throwTransientOnTimeOut traceExceptions traceInvocationReturns traceInvocations
    traceLocking traceThreadId traceTime unixTransportDirectory unixTransportPermission useTypeCodeIndirections
    validateUTF8 verifyObjectExistsAndType";
const DEFAULT_FILE: &str = "/etc/omniORB.cfg";
/// From this level omniORB logs more than its errors.
const VERBOSE_TRACE_LEVEL: u64 = 10;

struct Parameter {
    origin: String,
    /// In lower case.
    name: String,
    value: String,
}

/// The entries that take precedence come first.
#[derive(Default)]
pub(super) struct Orb(Vec<Parameter>);

impl Orb {
    pub fn read(&mut self, flag: &str, words: &mut impl Iterator<Item = String>) -> Result<(), Refusal> {
        let name =
            flag.strip_prefix("-ORB").filter(|name| is_among(USED, name) || is_among(WITHOUT_EFFECT, name));
        let name = name.ok_or_else(|| format!("unknown flag {flag}; -h lists the flags"))?;
        self.add(flag.to_owned(), name, &value_of(flag, words)?);
        Ok(())
    }

    pub fn apply(
        mut self,
        variables: Variables<'_>,
        registers: bool,
        into: &mut Translation,
    ) -> Result<(), Refusal> {
        for name in USED.split_whitespace() {
            variables(&format!("ORB{name}"))
                .inspect(|value| self.add(format!("the variable ORB{name}"), name, value));
        }
        let named = self.0.iter().find(|entry| entry.name == "configfile").map(|entry| entry.value.clone());
        let file = named.or_else(|| variables("OMNIORB_CONFIG")).unwrap_or_else(|| DEFAULT_FILE.into());
        // omniORB runs without its file, too.
        if Path::new(&file).exists() {
            self.read_file(&file)?;
        }
        into.numeric_host = true;
        if let Some(host) = variables("OMNIORB_USEHOSTNAME") {
            into.sources.set_text("the variable OMNIORB_USEHOSTNAME", "advertise", host);
        }
        self.0.iter().filter(|entry| entry.is_endpoint()).try_for_each(|entry| entry.listen(into))?;
        // Of two settings of a key, the later one counts.
        self.0.iter().rev().filter(|entry| !entry.is_endpoint()).try_for_each(|entry| entry.apply(into))?;
        match self.naming_url() {
            Some((origin, url)) if registers => into.sources.set_text(origin, "naming.url", url),
            None if registers && !into.sources.has("naming.url") => {
                into.ignore("registering", "no Naming Service is named; the built-in one serves");
            }
            _ => {}
        }
        Ok(())
    }

    fn add(&mut self, origin: String, name: &str, value: &str) {
        self.0.push(Parameter { origin, name: name.to_ascii_lowercase(), value: value.trim().to_owned() });
    }

    /// Its lines are `NAME = VALUE`, or `= VALUE` for one more of the last name.
    fn read_file(&mut self, file: &str) -> Result<(), Refusal> {
        let (text, mut name) = (read(Path::new(file))?, "");
        for (line, number) in text.lines().zip(1..) {
            // A # also separates a corbaname URL from its name.
            let line = line.split(" #").next().unwrap_or(line).split("\t#").next().unwrap_or(line).trim();
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            // omniORB 3 has a space where its successors have `=`.
            let (given, value) = line.split_at(line.find(['=', ' ', '\t']).unwrap_or(line.len()));
            name = if given.is_empty() { name } else { given.strip_prefix("ORB").unwrap_or(given) };
            self.add(
                format!("{file}, line {number}: {name}"),
                name,
                value.trim_start().trim_start_matches('='),
            );
        }
        Ok(())
    }

    fn naming_url(&self) -> Option<(&str, String)> {
        let values = |name| self.0.iter().filter(move |entry| entry.name == name);
        let named = values("initref").find_map(|entry| Some((entry, entry.naming_url()?.to_owned())));
        let default =
            || values("defaultinitref").next().map(|entry| (entry, format!("{}/NameService", entry.value)));
        named.or_else(default).map(|(entry, url)| (entry.origin.as_str(), url))
    }
}

impl Parameter {
    fn is_endpoint(&self) -> bool {
        matches!(self.name.as_str(), "endpoint" | "endpointnopublish")
    }

    fn naming_url(&self) -> Option<&str> {
        self.value.split_once('=').filter(|(name, _)| name.trim() == "NameService").map(|(_, url)| url.trim())
    }

    fn listen(&self, into: &mut Translation) -> Result<(), Refusal> {
        let origin = format!("{} {}", self.origin, self.value);
        match self.value.strip_prefix("giop:").and_then(|rest| rest.split_once(':')) {
            Some(("tcp", address)) => into.listen(endpoint(&origin, address)?),
            Some(("ssl", address)) => into.tls_port = endpoint(&origin, address)?.port.or(Some(0)),
            Some(_) => into.ignore(origin, "only IIOP is served"),
            None => return Err(format!("{origin}: expected giop:tcp:HOST:PORT")),
        }
        Ok(())
    }

    fn apply(&self, into: &mut Translation) -> Result<(), Refusal> {
        let Self { origin, name, value } = self;
        match name.as_str() {
            "endpointpublish" | "endpointnolisten" => self.publish(into)?,
            "giopmaxmsgsize" => {
                into.sources.set(origin, "max_message_size", number(origin, value)?.to_string())
            }
            "acceptbidirectionalgiop" => {
                into.sources.set(origin, "corba.bidirectional", switch(origin, value)?.to_string())
            }
            "tracelevel" if number(origin, value)? < VERBOSE_TRACE_LEVEL => {}
            "tracelevel" => into.sources.set_text(origin, "log_level", "debug"),
            "tracefile" => into.log_file = Some(value.into()),
            "initref" if self.naming_url().is_none() => into.ignore(origin, "only NameService is used"),
            "initref" | "defaultinitref" | "configfile" => {}
            _ => into.ignore(origin, NO_COUNTERPART),
        }
        Ok(())
    }

    fn publish(&self, into: &mut Translation) -> Result<(), Refusal> {
        let mut rules = self.value.split([',', '|']).map(str::trim);
        let Some(address) = rules.clone().find_map(|rule| rule.strip_prefix("giop:tcp:")) else {
            into.numeric_host = !rules.next().is_some_and(|rule| is_among("name hostname fqdn", rule));
            return Ok(());
        };
        let published = endpoint(&self.origin, address)?;
        let address = HostPort { host: published.host.unwrap_or_default(), port: published.port };
        into.sources.set_text(&self.origin, "advertise", address.to_string());
        Ok(())
    }
}
