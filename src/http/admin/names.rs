//! How admins and clients are named: `c0` is consumer admin 0, and `s2.7` proxy 7 of supplier admin 2.

use super::operator::Result;
use crate::broker::{Channel, Inspection, Named};
use crate::http::error::ApiError;
use crate::model::{AdminId, ProxyId, Side, Uid};

pub(super) const SIDES: [Side; 2] = [Side::Supplier, Side::Consumer];

pub(super) struct Object {
    pub uid: Uid,
    /// `None` for the channel itself.
    pub id: Option<String>,
}

fn letter(side: Side) -> char {
    if side == Side::Consumer { 'c' } else { 's' }
}

pub(super) fn admin_id(side: Side, admin: AdminId) -> String {
    format!("{}{admin}", letter(side))
}

pub(super) fn client_id(side: Side, admin: AdminId, proxy: ProxyId) -> String {
    format!("{}.{proxy}", admin_id(side, admin))
}

fn admin_with_id(view: Inspection<'_>, id: &str) -> Option<Uid> {
    SIDES.into_iter().find_map(|side| view.find_admin(side, id.strip_prefix(letter(side))?.parse().ok()?))
}

fn client_with_id(view: Inspection<'_>, id: &str) -> Option<Uid> {
    let (admin, proxy) = id.split_once('.')?;
    Some(view.find_proxy(admin_with_id(view, admin)?, proxy.parse().ok()?).ok()??.uid)
}

pub(super) fn find_admin(channel: &Channel, key: &str) -> Result<Object> {
    let describe = |view: Inspection<'_>, uid| view.admin(uid).ok().map(|one| admin_id(one.side, one.id));
    find(channel, Named::Admin, key, admin_with_id, describe)
}

pub(super) fn find_client(channel: &Channel, key: &str) -> Result<Object> {
    let describe = |view: Inspection<'_>, uid| {
        view.proxy(uid).ok().map(|one| client_id(one.kind.side(), one.admin, one.id))
    };
    find(channel, Named::Proxy, key, client_with_id, describe)
}

/// By id first, so that no client's choice of a name can stand in for another object.
fn find(
    channel: &Channel,
    kind: Named,
    key: &str,
    with_id: fn(Inspection<'_>, &str) -> Option<Uid>,
    id_of: impl Fn(Inspection<'_>, Uid) -> Option<String>,
) -> Result<Object> {
    let mut found = channel.inspect(|view| {
        let named = || SIDES.iter().filter_map(|&side| view.find_named(kind, side, key)).collect();
        let uids: Vec<_> = with_id(view, key).map_or_else(named, |uid| vec![uid]);
        uids.into_iter().map(|uid| Object { uid, id: id_of(view, uid) }).collect::<Vec<_>>()
    });
    if found.len() > 1 {
        let ids: Vec<_> = found.into_iter().filter_map(|one| one.id).collect();
        return Err(ApiError::bad_request(format!("both sides have a {key:?}; say {}", ids.join(" or "))));
    }
    found.pop().ok_or_else(|| {
        let (noun, more) = match kind {
            Named::Admin => ("admin", ""),
            Named::Proxy => ("client", ", and `cosnotify teardown list` those that have gone"),
        };
        let missing = format!("the channel {:?} has no {noun} {key:?}", channel.label());
        ApiError::not_found(format!("{missing}; `cosnotify {noun} list` shows those there are{more}"))
    })
}

/// For what an operator creates. Spaces at its ends would make a name look like another, or like none.
pub(super) fn check_new_name(name: &str) -> Result<()> {
    if name.trim() == name {
        return Ok(());
    }
    Err(ApiError::bad_request(format!("the name {name:?} begins or ends with a space")))
}

/// Adds to a "not found" the command that lists what there is.
pub(super) fn with_hint(mut error: ApiError, command: &str) -> ApiError {
    if error.body.error.status() == axum::http::StatusCode::NOT_FOUND {
        error.body.message += &format!("; `cosnotify {command}` shows those there are");
    }
    error
}
