//! The `-ORB…` flags of TAO.

use std::path::{Path, PathBuf};

use super::svc_conf::{self, Directive, Services};
use super::translation::{
    NO_COUNTERPART, ONE_ENDPOINT, Refusal, Translation, endpoint, is_among, read, value_of,
};

/// They take a value, and tune TAO's ORB.
const WITHOUT_EFFECT: &str = "AcceptErrorDelay AllowZIOPNoServerPolicies EnforcePreferredInterface FTSendFullGroupTC
    PreferredInterface Resources AMICollocation CDRTradeoff Collocation CollocationStrategy
    ConnectIPV6Only DisableRTCollocation DontRoute DynamicThreadPoolName EnforcePreferredInterfaces ForwardDelay
    ForwardInvocationOnObjectNotExist ForwardOnceOnCommFailure ForwardOnceOnInvObjref ForwardOnceOnObjectNotExist
    ForwardOnceOnTransient ForwardOnCommFailureLimit ForwardOnInvObjrefLimit ForwardOnObjectNotExistLimit
    ForwardOnReplyClosedLimit ForwardOnTransientLimit Gestalt HandleLoggingStrategyEvents Id IIOPClientPortBase
    IIOPClientPortSpan ImplRepoServicePort IMREndpointsInIOR IPHopLimit IPMulticastLoop Keepalive LingerTimeout
    MaxMessageSize MulticastDiscoveryEndpoint NameServicePort NegotiateCodesets NoDelay NoProprietaryActivation
    NoServerSideNameLookups ObjRefStyle ParallelConnectDelay PreferIPV6Interfaces PreferredInterfaces RcvSock
    ServerId ServiceConfigLoggerKey SingleReadOptimization SndSock StdProfileComponents TradingServicePort UseIMR
    UseIPV6LinkLocal UseLocalMemoryPool UseParallelConnects UseSharedProfile VerboseLogging";
const DEFAULT_FILE: &str = "svc.conf";
const URL_VARIABLE: &str = "NameServiceIOR";

#[derive(Default)]
pub(super) struct Orb {
    /// Each with the flag that gave it.
    naming_url: Option<(String, String)>,
    default_url: Option<(String, String)>,
    files: Vec<PathBuf>,
    skips_default_file: bool,
    inline_directives: Vec<Directive>,
    tls_port: Option<u16>,
}

impl Orb {
    pub fn read(
        &mut self,
        flag: &str,
        words: &mut impl Iterator<Item = String>,
        into: &mut Translation,
    ) -> Result<(), Refusal> {
        let (folded, mut value) = (flag.to_ascii_lowercase(), || value_of(flag, words));
        match folded.strip_prefix("-orb").unwrap_or_default() {
            "endpoint" | "listenendpoints" => {
                value()?.split(';').try_for_each(|one| self.read_endpoint(flag, one, into))?;
            }
            "initref" => match value()?.split_once('=') {
                Some(("NameService", url)) => self.naming_url = Some((flag.to_owned(), url.to_owned())),
                Some((name, _)) => into.ignore(format!("{flag} {name}"), "only NameService is used"),
                None => return Err(format!("{flag} takes NAME=URL")),
            },
            "defaultinitref" => {
                let url = format!("{}/NameService", value()?.trim_end_matches('/'));
                self.default_url = Some((flag.to_owned(), url));
            }
            "svcconf" => self.files.push(value()?.into()),
            "svcconfdirective" => self.inline_directives.extend(svc_conf::parse(flag, &value()?)?),
            "skipserviceconfigopen" | "ignoredefaultsvcconffile" => self.skips_default_file = true,
            "dotteddecimaladdresses" => into.numeric_host = into.leading_number(flag, &value()?) != 0,
            "debuglevel" if into.leading_number(flag, &value()?) == 0 => {}
            "debuglevel" | "debug" => into.sources.set_text(flag, "log_level", "debug"),
            "logfile" => into.log_file = Some(value()?.into()),
            "daemon" => into.daemon = true,
            "laneendpoint" | "lanelistenendpoints" => {
                into.ignore(format!("{flag} {} {}", value()?, value()?), ONE_ENDPOINT);
            }
            name if is_among(WITHOUT_EFFECT, name) => {
                into.ignore(format!("{flag} {}", value()?), NO_COUNTERPART)
            }
            // TAO's ORB refuses these too.
            _ => return Err(format!("unknown flag {flag}; -? lists the flags")),
        }
        Ok(())
    }

    /// `iiop://[1.2@]HOST:PORT[,…][/hostname_in_ior=HOST&ssl_port=PORT]`
    fn read_endpoint(&mut self, flag: &str, text: &str, into: &mut Translation) -> Result<(), Refusal> {
        let origin = format!("{flag} {text}");
        let (protocol, rest) =
            text.split_once("://").ok_or_else(|| format!("{origin}: expected iiop://HOST:PORT"))?;
        if is_among("uiop shmiop diop sciop miop htiop", protocol) {
            into.ignore(origin, "only IIOP is served");
            return Ok(());
        } else if !protocol.is_empty() && !is_among("iiop ssliop", protocol) {
            return Err(format!("{origin}: unknown protocol {protocol:?}"));
        }
        let is_first = into.endpoint.is_none();
        let (addresses, options) = rest.split_once('/').unwrap_or((rest, ""));
        for address in addresses.split(',') {
            into.listen(endpoint(&origin, address.rsplit('@').next().unwrap_or(address))?);
        }
        for option in options.split('&').filter(|option| is_first && !option.is_empty()) {
            match option.split_once('=') {
                Some(("hostname_in_ior", host)) => into.sources.set_text(&origin, "advertise", host),
                Some(("ssl_port", port)) => self.tls_port = endpoint(&origin, &format!(":{port}"))?.port,
                Some(("portspan" | "reuse_addr", _)) => into.ignore(option, ONE_ENDPOINT),
                _ => return Err(format!("{origin}: unknown option {option:?}")),
            }
        }
        Ok(())
    }

    /// Of all the service configuration, in TAO's order.
    pub fn directives(&mut self) -> Result<Vec<Directive>, Refusal> {
        if self.files.is_empty() && !self.skips_default_file && Path::new(DEFAULT_FILE).exists() {
            self.files.push(DEFAULT_FILE.into());
        }
        let mut directives = Vec::new();
        for file in &self.files {
            directives.extend(svc_conf::parse(&file.display().to_string(), &read(file)?)?);
        }
        directives.append(&mut self.inline_directives);
        Ok(directives)
    }

    pub fn secure(&self, services: &Services, into: &mut Translation) {
        match self.tls_port {
            port if services.uses_tls => into.tls_port = port.or(Some(0)),
            Some(port) => into.ignore(format!("ssl_port={port}"), "no SSLIOP_Factory is loaded"),
            None => {}
        }
    }

    /// Names the Naming Service, unless there is a reason to do `without`.
    pub fn register(&self, without: Option<&'static str>, into: &mut Translation) {
        match (self.naming_url(), without) {
            (Some((origin, _)), Some(why)) => into.ignore(origin, why),
            (Some((origin, url)), None) => into.sources.set_text(&origin, "naming.url", url),
            (None, _) if without.is_some() || into.sources.has("naming.url") => {}
            _ => {
                into.ignore("-NameSvc", "none is named, and multicast is not tried; the built-in one serves")
            }
        }
    }

    /// With where it comes from.
    fn naming_url(&self) -> Option<(String, String)> {
        let from_environment = || Some((URL_VARIABLE.to_owned(), std::env::var(URL_VARIABLE).ok()?));
        self.naming_url.clone().or_else(from_environment).or_else(|| self.default_url.clone())
    }
}
