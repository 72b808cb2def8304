//! The arguments and results of `Cosnotify::BridgeHost`. idl/Cosnotify.idl says what each member means.

use crate::cdr::{self, Reader, Writer};
use crate::model::Event;

pub(super) const BRIDGE_HOST: &str = "IDL:Cosnotify/BridgeHost:1.0";
/// The most events in one batch.
pub(super) const MAX_BATCH_EVENTS: usize = 256;
const MAX_NUMBER: u64 = 1 << 62;

pub(super) struct Identity {
    pub name: String,
    pub service: u64,
    pub address: String,
    pub max_message_bytes: u64,
    pub is_reconnection: bool,
}

#[derive(Default)]
pub(super) struct Batch {
    pub queue: u64,
    pub run: u64,
    pub sender: u64,
    pub serial: u64,
    pub lost: u64,
    pub may_have_lost: bool,
    pub events: Vec<Numbered>,
}

pub(super) struct Numbered {
    pub number: u64,
    pub is_number_lasting: bool,
    pub redelivered: bool,
    pub event: Event,
}

#[derive(Default)]
pub(super) struct Receipt {
    pub sender: u64,
    pub serial: u64,
    pub taken: u32,
    pub refusal: String,
    pub is_refusal_final: bool,
}

impl Identity {
    pub fn write(&self, out: &mut Writer) -> cdr::Result<()> {
        out.string(&self.name)?;
        out.u64(self.service);
        out.string(&self.address)?;
        out.u64(self.max_message_bytes);
        out.bool(self.is_reconnection);
        Ok(())
    }

    pub fn read(input: &mut Reader<'_>) -> cdr::Result<Self> {
        Ok(Self {
            name: input.string()?.into(),
            service: input.u64()?,
            address: input.string()?.into(),
            max_message_bytes: input.u64()?,
            is_reconnection: input.bool()?,
        })
    }
}

impl Batch {
    pub fn write(&self, out: &mut Writer) {
        [self.queue, self.run, self.sender, self.serial, self.lost]
            .into_iter()
            .for_each(|number| out.u64(number));
        out.bool(self.may_have_lost);
        out.count(self.events.len());
        for one in &self.events {
            let (form, bytes) = one.event.to_stored();
            out.u64(one.number);
            out.bool(one.is_number_lasting);
            out.bool(one.redelivered);
            out.u16(form);
            out.octets(bytes);
        }
    }

    pub fn read(input: &mut Reader<'_>) -> cdr::Result<Self> {
        let (queue, run) = (input.u64()?, input.u64()?);
        let (sender, serial, lost) = (input.u64()?, input.u64()?, input.u64()?);
        let (may_have_lost, count) = (input.bool()?, input.count(16)?);
        if count > MAX_BATCH_EVENTS {
            return Err(cdr::Error::Limit("a bridge's batch has more than 256 events"));
        }
        let events = (0..count).map(|_| Numbered::read(input)).collect::<cdr::Result<_>>()?;
        Ok(Self { queue, run, sender, serial, lost, may_have_lost, events })
    }
}

impl Numbered {
    fn read(input: &mut Reader<'_>) -> cdr::Result<Self> {
        let (number, is_number_lasting, redelivered) = (input.u64()?, input.bool()?, input.bool()?);
        if !(1..=MAX_NUMBER).contains(&number) {
            return Err(cdr::Error::Malformed("an event's number is out of range"));
        }
        let unknown = cdr::Error::Malformed("an event's form is not known");
        let form = Event::from_stored(input.u16()?, &[]).ok_or(unknown)?.form();
        let mut bytes = Reader::at_offset(input.octets()?, form.phase.into(), form.encoding);
        Ok(Self { number, is_number_lasting, redelivered, event: cdr::read_event(&mut bytes, form.shape)? })
    }
}

impl Receipt {
    pub fn write(&self, out: &mut Writer) -> cdr::Result<()> {
        out.u64(self.sender);
        out.u64(self.serial);
        out.u32(self.taken);
        out.string(&self.refusal)?;
        out.bool(self.is_refusal_final);
        Ok(())
    }

    pub fn read(input: &mut Reader<'_>) -> cdr::Result<Self> {
        Ok(Self {
            sender: input.u64()?,
            serial: input.u64()?,
            taken: input.u32()?,
            refusal: input.string()?.into(),
            is_refusal_final: input.bool()?,
        })
    }
}
