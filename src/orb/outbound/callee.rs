//! A reference, decoded into the routes by which it can be called.

use std::sync::Arc;
use std::sync::atomic::{AtomicI16, AtomicUsize, Ordering::Relaxed};

use super::pool::{Endpoint, Lease, Pool};
use super::{Address, CallError, Client, Lost, reply};
use crate::cdr::{self, Dialect, Reader, Writer};
use crate::model::{CharSet, Encoding, ObjectRef, WideText};
use crate::orb::code_sets::{CodeSetOffer, CodeSets};
use crate::orb::ior::{read_object, write_object};
use crate::orb::message::{self, Kind, NEWEST_MINOR_VERSION, addressing};
use crate::orb::profile::{Component, IiopProfile};

/// How many of a reference's addresses are tried.
const MAX_ROUTES: usize = 16;
/// How often one call is sent again because the peer had closed the connection.
const MAX_RESENDS: usize = 3;
const REPLY_EXPECTED: u8 = 3;
const JACORB: u32 = 0x4a41_4300;

pub(super) type Arguments<'a> = dyn FnMut(&mut Writer) -> cdr::Result<()> + Send + 'a;

pub(super) struct Callee {
    pub reference: ObjectRef,
    routes: Vec<Route>,
    /// Whether the reference offers two code sets that we have.
    pub has_second_code_set: bool,
    /// The route to try first.
    preferred: AtomicUsize,
    pub addressing: AtomicI16,
    /// The size of the latest request, which the next is likely to need.
    request_bytes: AtomicUsize,
}

struct Route {
    pool: Arc<Pool>,
    /// Where a bidirectional connection for this address would be.
    callbacks: Option<Arc<Pool>>,
    profile: usize,
    key: Vec<u8>,
    dialect: Dialect,
}

impl Callee {
    pub fn new(client: &Client, reference: ObjectRef, use_second_code_set: bool) -> Self {
        let profiles: Vec<_> = profiles(&reference).collect();
        // Whoever could make a TLS call fail would otherwise get it repeated in the clear.
        let tls_only = client.shared.dialer.has_tls()
            && profiles.iter().any(|(_, profile)| addresses(profile).any(|address| address.tls));
        let (mut routes, mut has_second_code_set) = (Vec::new(), false);
        for (index, profile) in profiles {
            let minor_version = profile.minor_version.min(NEWEST_MINOR_VERSION);
            let dialect = dialect(&profile.components, &reference.profiles[index].1);
            let offer = offer(&profile);
            let second = offer.and_then(CodeSetOffer::second_choice);
            has_second_code_set |= second.is_some();
            let code_sets = second.filter(|_| use_second_code_set).or(offer.map(CodeSetOffer::choose));
            let usable = addresses(&profile).filter(|address| address.tls || !tls_only);
            for address in usable.take(MAX_ROUTES - routes.len()) {
                let callbacks =
                    (minor_version >= 2).then(|| client.pool(Endpoint::callbacks(address.clone())));
                let pool = client.pool(Endpoint { address, minor_version, code_sets });
                routes.push(Route { pool, callbacks, profile: index, key: profile.key.clone(), dialect });
            }
        }
        Self {
            reference,
            routes,
            has_second_code_set,
            preferred: 0.into(),
            addressing: addressing::KEY.into(),
            request_bytes: 0.into(),
        }
    }

    pub fn address(&self) -> Option<&Address> {
        Some(&self.routes.get(self.preferred.load(Relaxed))?.pool.endpoint.address)
    }

    /// Sends one request by the first route that connects.
    pub async fn send(
        &self,
        operation: &str,
        arguments: &mut Arguments<'_>,
    ) -> Result<reply::Outcome, CallError> {
        let mut may_reuse = true;
        for _ in 0..=MAX_RESENDS {
            let (route, mut lease, reused) = match self.reuse().filter(|_| may_reuse) {
                Some((route, lease)) => (route, lease, true),
                None => Box::pin(self.connect(may_reuse)).await?,
            };
            let (id, encoding) = (lease.next_id(), route.encoding(&lease));
            let request =
                self.request(route, id, encoding, operation, arguments).map_err(CallError::Unencodable)?;
            match lease.exchange(id, request).await {
                Ok(reply) => return reply::interpret(reply, encoding.chars),
                Err(Lost::Closed) => {}
                // A peer may drop a connection without a word just as we take it up again.
                Err(Lost::Broken) if reused => {}
                Err(lost) => return Err(lost.into()),
            }
            may_reuse = false;
        }
        Err(Lost::Closed.into())
    }

    fn offered(&self) -> Option<(&Route, Lease<'_>)> {
        self.routes.iter().find_map(|route| Some((route, route.callbacks.as_ref()?.offered()?)))
    }

    fn reuse(&self) -> Option<(&Route, Lease<'_>)> {
        let route = self.routes.get(self.preferred.load(Relaxed))?;
        self.offered().or_else(|| Some((route, route.pool.reuse()?)))
    }

    async fn connect(&self, may_reuse: bool) -> Result<(&Route, Lease<'_>, bool), CallError> {
        if let Some((route, lease)) = self.offered() {
            return Ok((route, lease, false));
        }
        let (first, count) = (self.preferred.load(Relaxed), self.routes.len());
        let mut failure = CallError::NoAddress;
        for index in (first..count).chain(0..first) {
            let route = &self.routes[index];
            // If the caller's deadline ends this attempt, its next call starts with another address.
            self.preferred.store((index + 1) % count, Relaxed);
            match route.pool.open(may_reuse).await {
                Ok((lease, reused)) => {
                    self.preferred.store(index, Relaxed);
                    return Ok((route, lease, reused));
                }
                Err(source) => {
                    failure =
                        CallError::Unreachable { address: route.pool.endpoint.address.to_string(), source };
                }
            }
        }
        Err(failure)
    }

    fn request(
        &self,
        route: &Route,
        id: u32,
        encoding: Encoding,
        operation: &str,
        arguments: &mut Arguments<'_>,
    ) -> cdr::Result<Vec<u8>> {
        let Endpoint { minor_version, code_sets, .. } = route.pool.endpoint;
        // The peer chose the code sets of a connection that it opened, and they stay.
        let announced = code_sets.filter(|_| id.is_multiple_of(2));
        let write_contexts = |out: &mut Writer| {
            out.count(announced.iter().count());
            announced.inspect(|code_sets| code_sets.write_context(out));
        };
        let capacity = self.request_bytes.load(Relaxed).clamp(256, 1 << 20) + 64;
        let mut out = message::begin(Kind::Request, minor_version, encoding, capacity);
        out.dialect = route.dialect;
        if minor_version < 2 {
            write_contexts(&mut out);
            out.u32(id);
            out.bool(true);
            out.octets(&route.key);
            out.string_bytes(operation.as_bytes());
            out.octets(&[]);
            arguments(&mut out)?;
        } else {
            out.u32(id);
            out.raw(&[REPLY_EXPECTED, 0, 0, 0]);
            self.write_address(&mut out, route);
            out.string_bytes(operation.as_bytes());
            write_contexts(&mut out);
            let unpadded = out.position();
            out.align(8);
            let body = out.position();
            arguments(&mut out)?;
            if out.position() == body {
                out.truncate(unpadded);
            }
        }
        self.request_bytes.store(out.position(), Relaxed);
        Ok(message::finish(out))
    }

    fn write_address(&self, out: &mut Writer, route: &Route) {
        match self.addressing.load(Relaxed) {
            addressing::PROFILE => {
                out.i16(addressing::PROFILE);
                out.u32(IiopProfile::TAG);
                out.octets(&self.reference.profiles[route.profile].1);
            }
            addressing::REFERENCE => {
                out.i16(addressing::REFERENCE);
                out.count(route.profile);
                write_object(out, &self.reference);
            }
            _ => {
                out.i16(addressing::KEY);
                out.octets(&route.key);
            }
        }
    }
}

impl Route {
    fn encoding(&self, lease: &Lease<'_>) -> Encoding {
        let Endpoint { minor_version, code_sets, .. } = self.pool.endpoint;
        let own = encoding(minor_version, code_sets);
        if let Lease::Offered(link) = lease { Encoding { chars: link.chars, ..own } } else { own }
    }
}

fn encoding(minor_version: u8, code_sets: Option<CodeSets>) -> Encoding {
    let chars = code_sets.and_then(CodeSets::chars).unwrap_or(CharSet::Latin1);
    let has_wide_text = code_sets.is_some_and(CodeSets::has_wide_text);
    let wide = if has_wide_text { WideText::of_giop(minor_version) } else { WideText::Illegal };
    Encoding { chars, wide, ..Encoding::NATIVE }
}

/// The encoding in which an object is called at first. `packed` is the encapsulation of its reference.
pub(crate) fn encoding_for(packed: &[u8]) -> Option<Encoding> {
    let reference = read_object(&mut Reader::encapsulated(packed, Encoding::NATIVE).ok()?).ok()?;
    let (_, profile) = profiles(&reference).next()?;
    let minor_version = profile.minor_version.min(NEWEST_MINOR_VERSION);
    Some(encoding(minor_version, offer(&profile).map(CodeSetOffer::choose)))
}

/// The IIOP profiles, each with its index, and with the components that all of them share.
fn profiles(reference: &ObjectRef) -> impl Iterator<Item = (usize, IiopProfile)> {
    let tagged = |wanted| reference.profiles.iter().enumerate().filter(move |(_, (tag, _))| *tag == wanted);
    let lists =
        tagged(IiopProfile::COMPONENTS_TAG).filter_map(|(_, (_, bytes))| Component::decode_list(bytes).ok());
    let common: Vec<_> =
        lists.flatten().filter(|one| matches!(one, Component::CodeSets(_) | Component::OrbType(_))).collect();
    tagged(IiopProfile::TAG).take(MAX_ROUTES).filter_map(move |(index, (_, bytes))| {
        let mut profile = IiopProfile::decode(bytes).ok()?;
        profile.components.extend_from_slice(&common);
        Some((index, profile))
    })
}

fn offer(profile: &IiopProfile) -> Option<&CodeSetOffer> {
    profile.components.iter().find_map(|component| match component {
        Component::CodeSets(offer) if profile.minor_version > 0 => Some(offer),
        _ => None,
    })
}

/// The JDK's ORB does not name itself, but like every ORB of Java it is big-endian.
fn dialect(components: &[Component], profile: &[u8]) -> Dialect {
    match components.iter().find(|component| matches!(component, Component::OrbType(_))) {
        Some(Component::OrbType(JACORB)) => Dialect::JacOrb,
        None if profile.first() == Some(&0) => Dialect::AsWritten,
        _ => Dialect::Standard,
    }
}

/// A profile's addresses, those with TLS first.
fn addresses(profile: &IiopProfile) -> impl Iterator<Item = Address> {
    let at = |host: &str, port, tls| Address { host: host.to_owned(), port, tls };
    let (mut secure, mut plain) = (Vec::new(), vec![at(&profile.host, profile.port, false)]);
    for component in &profile.components {
        match component {
            Component::AlternateAddress(host, port) => plain.push(at(host, *port, false)),
            Component::Ssl(ssl) => secure.push(at(&profile.host, ssl.port, true)),
            Component::SecurityMechanisms { tls, .. } => {
                secure.extend(tls.iter().map(|(host, port)| at(host, *port, true)));
            }
            _ => {}
        }
    }
    secure.dedup();
    secure.into_iter().chain(plain).filter(|address| address.port != 0)
}
