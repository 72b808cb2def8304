//! From a request to open, through the access rules, to a session of the broker.

use super::{Peer, settings};
use crate::access::Right;
use crate::broker::{self, Channel, ClientRequest, Error, NotAdmitted, SessionInfo};
use crate::model::{self, Flow, Group, Level, Qos, QosName, Setting, Side, Storage, TimeT};
use crate::native::wire::{Code, Failure, MAX_LIST, Open, Opened, Role, Sharing};

/// A session, and what its user's right to it was judged on.
pub(super) struct Admitted {
    pub session: broker::Session,
    pub right: Right,
    pub channel: String,
    pub group: String,
}

/// Gives the session, and its answer once the connection has room for it.
pub(super) async fn open(peer: &Peer<'_>, open: &Open) -> Result<(Admitted, Opened), Failure> {
    let (broker, principal) = (&peer.native.broker, &peer.principal);
    if broker.is_draining() {
        return Err(Error::ShuttingDown.into());
    }
    let (side, right) = match open.role {
        Role::Publisher { .. } => (Side::Supplier, Right::Publish),
        _ => (Side::Consumer, Right::Subscribe),
    };
    let group = open.group.as_deref().unwrap_or(Group::TRANSIENT);
    let joined = broker.channel_to_join(principal, &open.channel, group, side, Some(&open.client_id)).await;
    let (channel, exists) = joined.map_err(|cause| refusal(peer, cause))?;
    let (session, created) = match &open.role {
        Role::Publisher { .. } => open_publisher(peer, open, &channel, group, exists).await?,
        _ => open_consumer(peer, open, &channel, group, exists).await?,
    };
    peer.output.turn().await;
    let opened = describe(&session, side, created)?;
    Ok((Admitted { session, right, channel: channel.label().into_owned(), group: group.into() }, opened))
}

pub(super) fn refusal(peer: &Peer<'_>, cause: NotAdmitted) -> Failure {
    match cause {
        NotAdmitted::Broker(Error::Elsewhere(node)) => Failure::moved(node, peer.connection.service),
        other => other.into(),
    }
}

fn describe(session: &broker::Session, side: Side, created: bool) -> broker::Result<Opened> {
    let channel = session.channel();
    let persistent = Some(channel.inspect(|view| view.channel().qos.is_on(QosName::EventReliability)));
    let mut opened = Opened { state: session.proxy().0, resumed: !created, persistent, ..Opened::default() };
    if side == Side::Consumer {
        opened.continues = created && session.is_resumed();
        opened.subscriptions = settings::subscriptions_of(session)?;
    } else {
        let declared = channel.broker().document_types();
        let names = |storage| {
            let stated = declared.iter().filter(|one| one.stated_storage() == Some(storage));
            stated.take(MAX_LIST).map(|one| one.event_type.clone().into()).collect()
        };
        (opened.guaranteed_types, opened.volatile_types.0) =
            (names(Storage::Guaranteed), names(Storage::Volatile));
    }
    Ok(opened)
}

fn request(peer: &Peer<'_>, open: &Open, exists: bool) -> Result<ClientRequest, Failure> {
    let session = |flow| SessionInfo {
        service: peer.connection.service.name().into(),
        address: peer.connection.peer.to_string().into(),
        flow,
        token: Some(open.token),
    };
    let request = match open.role {
        Role::Publisher { queued, grace, .. } => ClientRequest {
            linger: TimeT(grace),
            lasting: queued,
            ..ClientRequest::new(Side::Supplier, session(Flow::Push))
        },
        Role::Consumer { pull, sharing, .. } => ClientRequest {
            sharing: match sharing {
                Sharing::Exclusive => model::Sharing::Exclusive,
                Sharing::ByPublisher => model::Sharing::ByPublisher,
                Sharing::Unordered => model::Sharing::Unordered,
            },
            ..ClientRequest::new(Side::Consumer, session(if pull { Flow::Pull } else { Flow::Push }))
        },
        Role::Reader(_) => return Err(Error::WrongKind.into()),
    };
    let mut qos = Vec::new();
    if !(open.restoring && exists) {
        let start = open.start.from.as_ref().map(|text| Setting::text(QosName::StartFrom, text)).transpose();
        qos = settings::from_wire(&open.qos)?;
        qos.extend(start.map_err(|cause| Failure::new(Code::INVALID_QOS, cause))?);
    }
    Ok(ClientRequest {
        name: Some(open.client_id.clone()),
        application: open.application.clone(),
        qos,
        ..request
    })
}

async fn open_publisher(
    peer: &Peer<'_>,
    open: &Open,
    channel: &Channel,
    group: &str,
    exists: bool,
) -> Result<(broker::Session, bool), Failure> {
    let (mut session, mut created) =
        channel.join(&peer.principal, request(peer, open, exists)?, group, None).await?;
    if !created
        && !matches!(open.role, Role::Publisher { returning_to, .. } if returning_to == Some(session.proxy().0))
    {
        // The state is an earlier publisher's. This one is a new source, and inherits only what was set for the id.
        let inherited = own_qos(&session.qos()?);
        session.destroy_client().await?;
        let mut request = request(peer, open, false)?;
        let is_new = |old: &Setting| request.qos.iter().all(|new| new.name != old.name);
        request.qos.extend(inherited.into_iter().filter(is_new).collect::<Vec<_>>());
        (session, created) = channel.join(&peer.principal, request, group, None).await?;
    }
    Ok((session, created))
}

fn own_qos(qos: &Qos) -> Vec<Setting> {
    let own =
        qos.list(Level::Proxy).filter(|&(name, _)| qos.set_at(name) == Some(Level::Proxy) && !name.is_text());
    own.map(|(name, value)| Setting::new(name, value.number())).collect()
}

async fn open_consumer(
    peer: &Peer<'_>,
    open: &Open,
    channel: &Channel,
    group: &str,
    exists: bool,
) -> Result<(broker::Session, bool), Failure> {
    let subscriptions: Option<Vec<_>> = match &open.role {
        Role::Consumer { replace_subscriptions: true, subscriptions, .. } if !(open.restoring && exists) => {
            Some(subscriptions.iter().cloned().map(Into::into).collect())
        }
        _ => None,
    };
    // A state from before the channel was made has positions of another.
    let resume_from = open
        .start
        .resume
        .filter(|&(state, ..)| state > channel.uid().0)
        .map(|(_, complete, highest)| complete..highest);
    let request = ClientRequest { resume_from, ..request(peer, open, exists)? };
    Ok(channel.join(&peer.principal, request, group, subscriptions.as_deref()).await?)
}
