//! The OpenAPI description.

use utoipa::openapi::path::{Parameter, ParameterBuilder, ParameterIn};
use utoipa::openapi::security::SecurityRequirement;
use utoipa::openapi::{ObjectBuilder, Required, Type};
use utoipa::{Modify, OpenApi};

use super::clients::{control, list, sessions};
use super::cluster::Aggregation;
use super::{
    actions, admins, backup, channels, clients, dead_letters, explain, groups, health, histogram, login,
    metrics, nodes, past, qos, queue, rights, services, status, tap, teardowns, test_client, types,
};
use crate::data::Integers;
use crate::http::caller::Credentials;
use crate::http::described::operations;
use crate::http::error::{ErrorBody, Errors};
use crate::http::render::Format;

#[derive(OpenApi)]
#[openapi(
    info(title = "cosnotify admin API", description = "What the operator's commands and the console use."),
    paths(
        status::show, rights::show,
        channels::list, channels::create, channels::show, channels::give_name, channels::destroy, tap::tap, qos::show, qos::set,
        admins::list, admins::show, admins::destroy,
        list::list, clients::show, control::create, clients::webhooks::create, control::destroy, control::disconnect, control::suspend,
        control::resume, queue::browse, queue::purge, queue::skip, explain::explain, sessions::list, sessions::disconnect,
        dead_letters::list, dead_letters::count, dead_letters::show, dead_letters::replay, dead_letters::discard,
        test_client::subscribe, test_client::fetch, test_client::publish, test_client::destroy,
        past::history, histogram::count, past::state, past::delete_history, past::delete_state, past::replay,
        teardowns::list, actions::list,
        groups::list, groups::show, groups::declare, groups::destroy,
        types::list, types::show, types::declare, types::destroy, types::learn,
        services::list, services::reload, backup::back_up, metrics::show,
        nodes::list, nodes::drain, nodes::resume, nodes::forget, nodes::move_channel, nodes::unpin,
        login::ticket, login::open, login::close, health::healthy, health::ready,
    ),
    components(schemas(ErrorBody, Format, Integers)),
    modifiers(&Credentials, &Completion, &Aggregation, &Errors),
)]
pub(super) struct Description;

/// Adds what all operations have alike.
struct Completion;

impl Modify for Completion {
    fn modify(&self, description: &mut utoipa::openapi::OpenApi) {
        // Here nobody is anonymous.
        description
            .security
            .iter_mut()
            .for_each(|ways| ways.retain(|way| *way != SecurityRequirement::default()));
        let paths = &mut description.paths.paths;
        for below in ["admin", "client"] {
            let mut qos = paths["/v1/channels/{channel}/qos"].clone();
            for (_, operation) in operations(&mut qos) {
                operation.operation_id = operation.operation_id.take().map(|id| format!("{id}_of_{below}"));
            }
            paths.insert(format!("/v1/channels/{{channel}}/{below}s/{{{below}}}/qos"), qos);
        }
        for (path, item) in paths {
            let names = path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
            for (_, operation) in operations(item) {
                let in_path = names.clone().map(|name| path_parameter(name).into());
                operation.parameters.get_or_insert_default().splice(0..0, in_path);
            }
        }
    }
}

fn path_parameter(name: &str) -> Parameter {
    let (kind, meaning) = match name {
        "channel" => (Type::String, "Its id, or its name."),
        "admin" => (Type::String, "Its id, such as `c0` or `s2`, or its name."),
        "client" => (Type::String, "Its id, such as `c0.7`, or its name."),
        "name" => (Type::String, "Percent-encoded, a slash too."),
        _ => (Type::Integer, "As its list gives it."),
    };
    let parameter =
        ParameterBuilder::new().name(name).parameter_in(ParameterIn::Path).required(Required::True);
    parameter.description(Some(meaning)).schema(Some(ObjectBuilder::new().schema_type(kind))).build()
}
