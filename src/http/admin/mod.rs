//! The API of the ADMIN services, and the console that uses it.

mod actions;
mod admins;
mod backup;
mod channels;
mod clients;
mod cluster;
mod console;
mod dead_letters;
mod description;
mod events;
mod explain;
mod figures;
mod groups;
mod health;
mod histogram;
mod login;
mod metrics;
mod names;
mod nodes;
mod operator;
mod page;
mod past;
mod qos;
mod queue;
mod rights;
mod services;
mod status;
mod tap;
mod teardowns;
mod test_client;
mod types;

use std::sync::Arc;
use std::time::Instant;

use axum::routing::{delete, get, post, put};
use axum::{Json, Router, middleware};
use utoipa::OpenApi;

use self::clients::{control, sessions};
use self::description::Description;
pub(crate) use self::health::starting_router;
pub(super) use self::nodes::elsewhere;
pub(crate) use self::services::{Control, ServiceStatus};
use super::described;
use crate::broker::Broker;

#[derive(Clone)]
struct Admin {
    broker: Broker,
    control: Arc<dyn Control>,
    started: Instant,
    passes: Arc<login::Passes>,
    cursors: Arc<cluster::Cursors>,
}

pub(crate) fn router(broker: Broker, control: Arc<dyn Control>) -> Router {
    let (passes, cursors) = (login::Passes::restore(&*control).into(), Arc::default());
    let admin = Admin { broker, control, started: Instant::now(), passes, cursors };
    let api = Router::new()
        .route("/v1/status", get(status::show))
        .route("/v1/rights", get(rights::show))
        .route("/v1/channels", get(channels::list).post(channels::create))
        .nest("/v1/channels/{channel}", channel_routes())
        .nest("/v1/channels/{channel}/clients/{client}", client_routes())
        .route("/v1/clients", get(clients::list::list))
        .route("/v1/sessions", get(sessions::list))
        .route("/v1/teardowns", get(teardowns::list))
        .route("/v1/actions", get(actions::list))
        .route("/v1/groups", get(groups::list))
        .route("/v1/groups/{name}", get(groups::show).put(groups::declare).delete(groups::destroy))
        .route("/v1/types", get(types::list))
        .route("/v1/types/{*name}", get(types::show).put(types::declare).delete(types::destroy))
        .route("/v1/services", get(services::list))
        .route("/v1/reload", post(services::reload))
        .route("/v1/nodes", get(nodes::list))
        .route("/v1/nodes/{name}", delete(nodes::forget))
        .route("/v1/nodes/{name}/drain", post(nodes::drain))
        .route("/v1/nodes/{name}/resume", post(nodes::resume))
        .route("/v1/backup", get(backup::back_up))
        .route("/v1/console/ticket", post(login::ticket))
        .route("/v1/console/session", post(login::open).delete(login::close))
        .route("/metrics", get(metrics::show));
    let api = api.route_layer(middleware::from_fn_with_state(admin.clone(), cluster::route));
    described::enforce(api, Description::openapi())
        .route("/openapi.json", get(async || Json(Description::openapi())))
        // Every route above needs a credential. Each handler checks its own right.
        .route_layer(middleware::from_fn_with_state(admin.clone(), login::authenticate))
        .route("/healthz", get(health::healthy))
        .route("/readyz", get(health::ready))
        .merge(console::routes())
        .with_state(admin)
}

fn channel_routes() -> Router<Admin> {
    Router::new()
        .route("/", get(channels::show).delete(channels::destroy))
        .route("/qos", get(qos::show).patch(qos::set))
        .route("/name", put(channels::give_name))
        .route("/node", put(nodes::move_channel).delete(nodes::unpin))
        .route("/learn", post(types::learn))
        .route("/history", get(past::history).delete(past::delete_history))
        .route("/history/counts", get(histogram::count))
        .route("/state", get(past::state).delete(past::delete_state))
        .route("/tap", get(tap::tap))
        .route("/admins", get(admins::list))
        .route("/admins/{admin}", get(admins::show).delete(admins::destroy))
        .route("/admins/{admin}/qos", get(qos::show).patch(qos::set))
        .route("/clients", post(control::create))
        .route("/webhooks", post(clients::webhooks::create))
        .route("/dead-letters", get(dead_letters::list))
        .route("/dead-letters/counts", get(dead_letters::count))
        .route("/dead-letters/{id}", get(dead_letters::show))
        .route("/dead-letters/replay", post(dead_letters::replay))
        .route("/dead-letters/discard", post(dead_letters::discard))
        .route("/test-clients/{name}", put(test_client::subscribe).delete(test_client::destroy))
        .route("/test-clients/{name}/fetch", post(test_client::fetch))
        .route("/test-clients/{name}/publish", post(test_client::publish))
}

fn client_routes() -> Router<Admin> {
    Router::new()
        .route("/", get(clients::show).delete(control::destroy))
        .route("/qos", get(qos::show).patch(qos::set))
        .route("/queue", get(queue::browse).delete(queue::purge))
        .route("/replay", post(past::replay))
        .route("/skip", post(queue::skip))
        .route("/explain", post(explain::explain))
        .route("/suspend", post(control::suspend))
        .route("/resume", post(control::resume))
        .route("/disconnect", post(control::disconnect))
        .route("/sessions/{session}", delete(sessions::disconnect))
}
