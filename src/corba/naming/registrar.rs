//! Keeps the service's objects bound in the site's Naming Service, and in the built-in one.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tracing::{debug, info, warn};

use super::name::write_components;
use super::{CALL_TIMEOUT, Locator, Name};
use crate::cdr::Writer;
use crate::corba::Corba;
use crate::corba::marshal::iiop_profiles;
use crate::corba::peers::{call_within, raised};
use crate::corba::references::leads_to;
use crate::model::ObjectRef;
use crate::orb::{CallError, ExceptionKind, Remote, read_object, write_object};

/// How often the bindings are checked, and a Naming Service that is down is tried.
const CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// How long the start waits for the first registration.
const FIRST_WAIT: Duration = Duration::from_secs(5);

/// What is known of one name in the site's Naming Service.
#[derive(Clone, Default)]
struct Standing {
    bound_to: Option<ObjectRef>,
    /// The last trouble that was logged, so that it is not logged at each check.
    trouble: Option<String>,
}

impl Corba {
    /// Fills the built-in Naming Service.
    pub async fn provide_names(&self) {
        for (name, announced) in self.naming.plan.bindings.iter().filter(|_| self.naming.plan.serve) {
            if let Err(cause) = self.naming.directory.provide(name, announced).await {
                warn!(%name, %cause, "cannot bind a name in the built-in Naming Service");
            }
        }
    }

    /// Returns after the first attempt, since scripts take the IOR file as the sign that the names are bound.
    pub async fn register(self: &Arc<Self>) {
        let Some(url) = self.naming.plan.url.clone() else { return };
        let (tried, first) = oneshot::channel();
        self.broker.spawn(self.clone().stay_registered(url, tried));
        timeout(FIRST_WAIT, first).await.ok();
    }

    async fn stay_registered(self: Arc<Self>, url: Locator, tried: oneshot::Sender<()>) {
        let mut standings = vec![Standing::default(); self.naming.plan.bindings.len()];
        let (mut tried, mut context, mut is_down) = (Some(tried), None, false);
        while !self.broker.is_draining() {
            match self.check_names(&url, &mut context, &mut standings).await {
                Ok(()) if std::mem::take(&mut is_down) => info!(%url, "the Naming Service answers again"),
                Ok(()) => {}
                Err(cause) if std::mem::replace(&mut is_down, true) => debug!(%url, %cause, "naming retried"),
                Err(cause) => warn!(%url, %cause, "cannot reach the Naming Service; will keep trying"),
            }
            drop(tried.take());
            sleep(CHECK_INTERVAL).await;
        }
    }

    /// `context` is kept between checks, and with it the connection.
    async fn check_names(
        &self,
        url: &Locator,
        context: &mut Option<(ObjectRef, Remote)>,
        standings: &mut [Standing],
    ) -> Result<(), String> {
        let reference = url.follow(&self.client).await?;
        context.take_if(|(known, _)| *known != reference);
        let (_, context) = context.get_or_insert_with(|| (reference.clone(), self.client.remote(reference)));
        for ((name, announced), standing) in self.naming.plan.bindings.iter().zip(standings) {
            let yields = self.naming.plan.yielding.contains(name);
            let trouble = match standing.check(context, name, self.reference_to(announced), yields).await {
                Ok(trouble) => trouble.map(String::from),
                Err(cause) if concerns_one_name(&cause) => Some(cause.to_string()),
                Err(cause) => return Err(cause.to_string()),
            };
            if let Some(cause) = trouble.as_ref().filter(|_| trouble != standing.trouble) {
                warn!(%name, %url, %cause, "not registered in the Naming Service");
            }
            standing.trouble = trouble;
        }
        Ok(())
    }
}

impl Standing {
    /// A name that somebody has since given to another object is left to it, so that two services never fight.
    async fn check(
        &mut self,
        context: &Remote,
        name: &Name,
        wanted: ObjectRef,
        yields: bool,
    ) -> Result<Option<&'static str>, CallError> {
        let was_bound = self.bound_to.as_ref() == Some(&wanted);
        if was_bound || yields {
            match call_within(CALL_TIMEOUT, context, "resolve", |out| name.write(out)).await {
                Ok(reply) => {
                    let found = read_object(&mut reply.reader())?;
                    let key =
                        |reference: &ObjectRef| iiop_profiles(reference).next().map(|profile| profile.key);
                    // The same key at another address is from this service's last run.
                    if was_bound || key(&found) != key(&wanted) {
                        return Ok((!leads_to(&found, &wanted))
                            .then_some("the name has been given to another object"));
                    }
                }
                Err(cause) if raised(&cause, "NotFound") => {}
                Err(cause) => return Err(cause),
            }
        }
        rebind(context, name, &wanted).await?;
        info!(%name, "registered in the Naming Service");
        self.bound_to = Some(wanted);
        Ok(None)
    }
}

fn concerns_one_name(error: &CallError) -> bool {
    matches!(error, CallError::User { .. } | CallError::Unencodable(_))
        || error.kind() == ExceptionKind::NoPermission
}

/// Makes the contexts on the way, where they are missing.
async fn rebind(context: &Remote, name: &Name, object: &ObjectRef) -> Result<(), CallError> {
    let arguments = |out: &mut Writer| name.write(out).map(|()| write_object(out, object));
    match call_within(CALL_TIMEOUT, context, "rebind", arguments).await {
        Err(cause) if raised(&cause, "NotFound") => {}
        outcome => return outcome.map(drop),
    }
    for length in 1..name.0.len() {
        let path = |out: &mut Writer| write_components(out, &name.0[..length]);
        match call_within(CALL_TIMEOUT, context, "bind_new_context", path).await {
            Err(cause) if !raised(&cause, "AlreadyBound") => return Err(cause),
            _ => {}
        }
    }
    call_within(CALL_TIMEOUT, context, "rebind", arguments).await.map(drop)
}
