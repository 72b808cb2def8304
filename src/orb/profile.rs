//! IIOP profiles: where an object is, and how to talk to it.

use super::code_sets::CodeSetOffer;
use super::ior::ENCODING;
use crate::cdr::{self, Reader, Writer};
use crate::model::{CharSet, Encoding};

const ORB_TYPE: u32 = 0;
const CODE_SETS: u32 = 1;
const ALTERNATE_ADDRESS: u32 = 3;
const SSL: u32 = 20;
const SECURITY_MECHANISMS: u32 = 33;
const TLS_TRANSPORT: u32 = 36;

const READ_AS: Encoding = Encoding { chars: CharSet::Latin1, ..ENCODING };

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct IiopProfile {
    /// The `x` of IIOP 1.x.
    pub minor_version: u8,
    pub host: String,
    /// 0 if the object is reached only through TLS.
    pub port: u16,
    pub key: Vec<u8>,
    pub components: Vec<Component>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Component {
    OrbType(u32),
    CodeSets(CodeSetOffer),
    AlternateAddress(String, u16),
    Ssl(SslPort),
    /// CSIv2, of which only the TLS addresses are understood.
    SecurityMechanisms {
        tls: Vec<(String, u16)>,
        bytes: Vec<u8>,
    },
    /// Unknown, or known but malformed.
    Other(u32, Vec<u8>),
}

/// A TLS port on the profile's host, with CORBA's association options.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SslPort {
    pub supports: u16,
    pub requires: u16,
    pub port: u16,
}

impl SslPort {
    /// Integrity, confidentiality, and trust in either end.
    const PROTECTED: u16 = 0x66;
    const INTEGRITY_AND_CONFIDENTIALITY: u16 = 0x06;

    pub fn new(port: u16) -> Self {
        Self { supports: Self::PROTECTED, requires: Self::INTEGRITY_AND_CONFIDENTIALITY, port }
    }
}

impl IiopProfile {
    pub const TAG: u32 = 0;
    /// The tag of a profile that holds only components.
    pub const COMPONENTS_TAG: u32 = 1;

    pub fn decode(bytes: &[u8]) -> cdr::Result<Self> {
        let mut input = Reader::encapsulated(bytes, READ_AS)?;
        let (1, minor_version) = (input.u8()?, input.u8()?) else {
            return Err(cdr::Error::Malformed("the IIOP version is not 1.x"));
        };
        let (host, port) = read_address(&mut input)?;
        let key = input.octets()?.to_vec();
        let has_components = minor_version > 0 && input.remaining() >= 4;
        let components = if has_components { input.sequence(8, Component::read)? } else { Vec::new() };
        Ok(Self { minor_version, host, port, key, components })
    }

    /// The tag and the bytes, as a reference holds them.
    pub fn encode(&self) -> (u32, Vec<u8>) {
        let mut out = Writer::encapsulated(ENCODING);
        out.raw(&[1, self.minor_version]);
        write_address(&mut out, &self.host, self.port);
        out.octets(&self.key);
        if self.minor_version > 0 {
            out.count(self.components.len());
            self.components.iter().for_each(|component| component.write(&mut out));
        }
        (Self::TAG, out.into_bytes())
    }
}

impl Component {
    /// The contents of a profile with [`IiopProfile::COMPONENTS_TAG`].
    pub fn decode_list(bytes: &[u8]) -> cdr::Result<Vec<Self>> {
        Reader::encapsulated(bytes, READ_AS)?.sequence(8, Self::read)
    }

    fn read(input: &mut Reader<'_>) -> cdr::Result<Self> {
        let (tag, bytes) = (input.u32()?, input.octets()?);
        Ok(Self::decode(tag, bytes).unwrap_or_else(|_| Self::Other(tag, bytes.to_vec())))
    }

    fn decode(tag: u32, bytes: &[u8]) -> cdr::Result<Self> {
        let input = &mut Reader::encapsulated(bytes, READ_AS)?;
        Ok(match tag {
            ORB_TYPE => Self::OrbType(input.u32()?),
            CODE_SETS => Self::CodeSets(CodeSetOffer::read(input)?),
            ALTERNATE_ADDRESS => {
                read_address(input).map(|(host, port)| Self::AlternateAddress(host, port))?
            }
            SSL => Self::Ssl(SslPort { supports: input.u16()?, requires: input.u16()?, port: input.u16()? }),
            SECURITY_MECHANISMS => {
                Self::SecurityMechanisms { tls: read_tls_addresses(input)?, bytes: bytes.into() }
            }
            _ => Self::Other(tag, bytes.to_vec()),
        })
    }

    fn write(&self, out: &mut Writer) {
        let mut tagged = |tag, write: &dyn Fn(&mut Writer)| {
            out.u32(tag);
            write(out);
        };
        match self {
            Self::OrbType(id) => tagged(ORB_TYPE, &|out| out.encapsulation(|out| out.u32(*id))),
            Self::CodeSets(offer) => tagged(CODE_SETS, &|out| out.encapsulation(|out| offer.write(out))),
            Self::AlternateAddress(host, port) => {
                tagged(ALTERNATE_ADDRESS, &|out| out.encapsulation(|out| write_address(out, host, *port)));
            }
            Self::Ssl(ssl) => tagged(SSL, &|out| {
                out.encapsulation(|out| {
                    [ssl.supports, ssl.requires, ssl.port].into_iter().for_each(|field| out.u16(field))
                });
            }),
            Self::SecurityMechanisms { bytes, .. } => tagged(SECURITY_MECHANISMS, &|out| out.octets(bytes)),
            Self::Other(tag, bytes) => tagged(*tag, &|out| out.octets(bytes)),
        }
    }
}

pub(super) fn read_address(input: &mut Reader<'_>) -> cdr::Result<(String, u16)> {
    Ok((input.string()?.into_owned(), input.u16()?))
}

fn write_address(out: &mut Writer, host: &str, port: u16) {
    out.string_bytes(host.as_bytes());
    out.u16(port);
}

/// Looks only at the first mechanism, which is the one that the server prefers.
fn read_tls_addresses(mechanisms: &mut Reader<'_>) -> cdr::Result<Vec<(String, u16)>> {
    let _stateful = mechanisms.bool()?;
    if mechanisms.count(1)? == 0 {
        return Ok(Vec::new());
    }
    let _requires = mechanisms.u16()?;
    if mechanisms.u32()? != TLS_TRANSPORT {
        return Ok(Vec::new());
    }
    let mut transport = mechanisms.encapsulation()?;
    let (_supports, _requires) = (transport.u16()?, transport.u16()?);
    transport.sequence(6, read_address)
}
