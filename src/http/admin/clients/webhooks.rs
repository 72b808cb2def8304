//! Creating webhooks. Afterwards they are clients like any other.

use axum::Json;
use axum::http::StatusCode;
use serde::Deserialize;
use utoipa::ToSchema;

use super::ClientDetail;
use crate::http::admin::names::check_new_name;
use crate::http::admin::operator::{Resource, Result};
use crate::http::error::ApiError;
use crate::http::request::JsonBody;
use crate::http::settings::Properties;
use crate::http::webhook::WebhookSettings;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::http::admin) struct WebhookRequest {
    name: String,
    webhook: WebhookSettings,
    #[serde(default)]
    qos: Properties,
}

/// Creates a consumer that the service posts events to. It needs the right to subscribe too.
#[utoipa::path(post, path = "/v1/channels/{channel}/webhooks", operation_id = "create_webhook",
    request_body = WebhookRequest, responses((status = 201, body = ClientDetail)))]
pub(in crate::http::admin) async fn create(
    resource: Resource,
    JsonBody(WebhookRequest { name, webhook, qos }): JsonBody<WebhookRequest>,
) -> Result<(StatusCode, Json<ClientDetail>)> {
    let creation = async {
        resource.check_reads_events()?;
        check_new_name(&name)?;
        let new = webhook.check(&name, qos.settings()?, false).map_err(ApiError::bad_request)?;
        Ok(resource.channel.administer().put_webhook(new).await?)
    };
    let uid = resource.change("create_webhook", &name, creation).await?;
    Ok((StatusCode::CREATED, Json(ClientDetail::of(&resource.channel, uid)?)))
}
