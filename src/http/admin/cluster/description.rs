//! Tells OpenAPI what a cluster adds to the answers that its nodes put together.

use utoipa::openapi::path::{ParameterBuilder, ParameterIn};
use utoipa::openapi::{AllOfBuilder, ObjectBuilder, OpenApi, RefOr, Type};
use utoipa::{Modify, PartialSchema, ToSchema};

use super::lists::LISTS;
use super::request::NoAnswer;
use super::totals::NodeStatus;
use crate::http::described::operations;

/// In a cluster, the nodes whose part is missing.
#[derive(ToSchema)]
#[expect(dead_code, reason = "it is only described")]
struct Aggregated {
    #[schema(inline)]
    unanswered: Option<Vec<NoAnswer>>,
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "it is only described")]
struct Rows {
    #[schema(inline)]
    items: Vec<Row>,
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "it is only described")]
struct Row {
    /// In a cluster, the node that it comes from.
    node: Option<String>,
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "it is only described")]
struct Nodes {
    /// In a cluster, the nodes whose figures have been added up.
    #[schema(inline)]
    nodes: Option<Vec<NodeStatus>>,
}

pub(in crate::http::admin) struct Aggregation;

impl Modify for Aggregation {
    fn modify(&self, description: &mut OpenApi) {
        let lists = LISTS.iter().map(|list| (list.path, Some(Rows::schema())));
        let others = [("/v1/status", Some(Nodes::schema())), ("/v1/channels", None), ("/v1/reload", None)];
        for (path, addition) in lists.chain(others) {
            let item = description.paths.paths.get_mut(path).expect("every route is described");
            let (_, operation) = operations(item).next().expect("it has an operation");
            if path != "/v1/channels" {
                let node = ParameterBuilder::new().name("node").parameter_in(ParameterIn::Query);
                let node = node.description(Some("In a cluster, only the node of this name."));
                let node = node.schema(Some(ObjectBuilder::new().schema_type(Type::String)));
                operation.parameters.get_or_insert_default().push(node.build().into());
            }
            let Some(RefOr::T(answer)) = operation.responses.responses.get_mut("200") else { continue };
            for content in answer.content.values_mut() {
                let RefOr::T(content) = content else { continue };
                let parts =
                    content.schema.take().into_iter().chain([Aggregated::schema()]).chain(addition.clone());
                content.schema = Some(parts.fold(AllOfBuilder::new(), AllOfBuilder::item).into());
            }
        }
    }
}
