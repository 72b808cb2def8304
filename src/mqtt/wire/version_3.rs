//! MQTT 3.1.1's packets as those of MQTT 5, and back.

use mqtt_proto::v3::{self, ConnectReturnCode, SubscribeReturnCode};
use mqtt_proto::v5::{self, ConnectReasonCode, Packet};

use crate::mqtt::refusal::{Code, Refusal};

pub(super) fn upgrade(packet: v3::Packet) -> Result<Packet, Refusal> {
    Ok(match packet {
        v3::Packet::Connect(v3::Connect { username: None, password: Some(_), .. }) => {
            return Err(Code::Malformed.because("a password needs a user name"));
        }
        v3::Packet::Connect(old) => {
            let mut new = v5::Connect::new(old.client_id, old.keep_alive);
            (new.username, new.password, new.clean_start) = (old.username, old.password, old.clean_session);
            new.properties.session_expiry_interval = (!old.clean_session).then_some(u32::MAX);
            new.last_will = old.last_will.map(|will| v5::LastWill {
                retain: will.retain,
                ..v5::LastWill::new(will.qos, will.topic_name, will.message)
            });
            new.into()
        }
        v3::Packet::Publish(v3::Publish { dup, retain, qos_pid, topic_name, payload }) => {
            v5::Publish { dup, retain, ..v5::Publish::new(qos_pid, topic_name, payload) }.into()
        }
        v3::Packet::Puback(id) => v5::Puback::new_success(id).into(),
        v3::Packet::Pubrec(id) => v5::Pubrec::new_success(id).into(),
        v3::Packet::Pubrel(id) => v5::Pubrel::new_success(id).into(),
        v3::Packet::Pubcomp(id) => v5::Pubcomp::new_success(id).into(),
        v3::Packet::Subscribe(v3::Subscribe { pid, topics }) => {
            let with_options = |(filter, qos)| {
                (
                    filter,
                    v5::SubscriptionOptions {
                        retain_as_published: false,
                        ..v5::SubscriptionOptions::new(qos)
                    },
                )
            };
            v5::Subscribe::new(pid, topics.into_iter().map(with_options).collect()).into()
        }
        v3::Packet::Unsubscribe(v3::Unsubscribe { pid, topics }) => v5::Unsubscribe::new(pid, topics).into(),
        v3::Packet::Pingreq => Packet::Pingreq,
        v3::Packet::Disconnect => v5::Disconnect::new_normal().into(),
        _ => return Err(Code::ProtocolError.because("only a server sends this packet")),
    })
}

/// `None` for what MQTT 3.1.1 cannot say.
pub(super) fn downgrade(packet: &Packet) -> Option<v3::Packet> {
    Some(match packet {
        Packet::Connack(answer) => {
            let code = match answer.reason_code {
                ConnectReasonCode::Success => ConnectReturnCode::Accepted,
                ConnectReasonCode::UnsupportedProtocolVersion => {
                    ConnectReturnCode::UnacceptableProtocolVersion
                }
                ConnectReasonCode::ClientIdentifierNotValid => ConnectReturnCode::IdentifierRejected,
                ConnectReasonCode::BadUserNameOrPassword => ConnectReturnCode::BadUserNameOrPassword,
                ConnectReasonCode::NotAuthorized => ConnectReturnCode::NotAuthorized,
                ConnectReasonCode::MalformedPacket | ConnectReasonCode::ProtocolError => return None,
                _ => ConnectReturnCode::ServerUnavailable,
            };
            v3::Connack::new(answer.session_present, code).into()
        }
        Packet::Puback(answer) => v3::Packet::Puback(answer.pid),
        Packet::Pubrec(answer) => v3::Packet::Pubrec(answer.pid),
        Packet::Pubrel(answer) => v3::Packet::Pubrel(answer.pid),
        Packet::Pubcomp(answer) => v3::Packet::Pubcomp(answer.pid),
        Packet::Suback(answer) => {
            let code =
                |&code| SubscribeReturnCode::from_u8(code as u8).unwrap_or(SubscribeReturnCode::Failure);
            v3::Suback::new(answer.pid, answer.topics.iter().map(code).collect()).into()
        }
        Packet::Unsuback(answer) => v3::Packet::Unsuback(answer.pid),
        Packet::Pingresp => v3::Packet::Pingresp,
        _ => return None,
    })
}
