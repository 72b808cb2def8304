//! Routes, JSON fields, error words and metrics, as a running service gives them.

use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::assert_promises;
use crate::http::ErrorCode;
use crate::server::{Server, Service};

async fn get(service: Service, path: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let builder = Server::builder().data_dir(&folder).set("channels.alarms", "{}");
    let server = builder.listen(service, "127.0.0.1:0").start().await.unwrap();
    let credential = server.admin_token().map(|token| format!("Authorization: Bearer {token}\r\n"));
    let mut socket = TcpStream::connect(server.address(service).unwrap()).await.unwrap();
    let request = format!("GET {path} HTTP/1.0\r\n{}\r\n", credential.unwrap_or_default());
    socket.write_all(request.as_bytes()).await.unwrap();
    let mut answer = String::new();
    socket.read_to_string(&mut answer).await.unwrap();
    server.shutdown().await.unwrap();
    answer.split_once("\r\n\r\n").unwrap().1.to_owned()
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Spells schemas out where they are used, since their names are not on the wire.
struct Flattener<'a> {
    description: &'a Value,
    lines: Vec<String>,
}

impl Flattener<'_> {
    fn operation(&mut self, route: &str, operation: &Value) {
        self.lines.push(format!("{route} is {}", operation["operationId"].as_str().unwrap()));
        for parameter in items(&operation["parameters"]).filter(|parameter| parameter["in"] != "path") {
            let [place, name] = ["in", "name"].map(|key| parameter[key].as_str().unwrap());
            let need = if parameter["required"] == true { "!" } else { "" };
            self.schema(&format!("{route} {place} {name}{need}"), &parameter["schema"], false);
        }
        for (media_type, body) in entries(&operation["requestBody"]["content"]) {
            self.schema(&format!("{route} takes {} $", short(media_type)), &body["schema"], false);
        }
        for (status, response) in entries(&operation["responses"]).filter(|(status, _)| *status != "default")
        {
            self.lines.push(format!("{route} {status}"));
            for (media_type, body) in entries(&response["content"]) {
                self.schema(&format!("{route} {status} {} $", short(media_type)), &body["schema"], true);
            }
        }
    }

    /// `!` marks what a request must have, and `?` what an answer may lack or give as null.
    fn schema(&mut self, place: &str, schema: &Value, is_answer: bool) {
        if let Some(reference) = schema["$ref"].as_str() {
            return self.schema(place, self.description.pointer(&reference[1..]).unwrap(), is_answer);
        }
        let parts: Vec<_> = ["allOf", "oneOf", "anyOf"].iter().flat_map(|key| items(&schema[key])).collect();
        if !parts.is_empty() {
            let parts = parts.into_iter().filter(|part| part["type"] != "null");
            parts.for_each(|part| self.schema(place, part, is_answer));
        } else if schema["enum"].is_array() {
            self.lines.extend(items(&schema["enum"]).map(|word| format!("{place} = {word}")));
        } else if schema["properties"].is_object() {
            for (name, field) in entries(&schema["properties"]) {
                let mark = match (is_answer, items(&schema["required"]).any(|required| required == name)) {
                    (false, true) => "!",
                    (true, false) => "?",
                    _ => "",
                };
                self.schema(&format!("{place}.{name}{mark}"), field, is_answer);
            }
        } else if schema["items"].is_object() {
            self.schema(&format!("{place}[]"), &schema["items"], is_answer);
        } else if schema["additionalProperties"].is_object() {
            self.schema(&format!("{place}.NAME"), &schema["additionalProperties"], is_answer);
        } else {
            let kind = items(&schema["type"]).next().unwrap_or(&schema["type"]);
            self.lines.push(format!("{place}: {}", kind.as_str().unwrap_or("any")));
        }
    }
}

fn short(media_type: &str) -> &str {
    media_type.trim_start_matches("application/")
}

async fn routes(service: Service) -> Vec<String> {
    let description: Value = serde_json::from_str(&get(service, "/openapi.json").await).unwrap();
    let mut flattener = Flattener { description: &description, lines: Vec::new() };
    for (path, item) in entries(&description["paths"]) {
        for (method, operation) in entries(item) {
            flattener.operation(&format!("{path} {}", method.to_uppercase()), operation);
        }
    }
    flattener.lines
}

#[tokio::test]
async fn the_http_api_keeps_its_promises() {
    assert_promises("http-api.txt", routes(Service::Http).await);
}

#[tokio::test]
async fn the_admin_api_keeps_its_promises() {
    assert_promises("admin-api.txt", routes(Service::Admin).await);
}

#[tokio::test]
async fn errors_keep_their_promises() {
    let description: Value = serde_json::from_str(&get(Service::Http, "/openapi.json").await).unwrap();
    let mut flattener = Flattener { description: &description, lines: Vec::new() };
    flattener.schema("$", &description["components"]["schemas"]["ErrorBody"], true);
    let fields = flattener.lines.into_iter().filter(|line| !line.starts_with("$.error ="));
    let words =
        ErrorCode::ALL.iter().map(|code| format!("$.error = \"{code}\" with {}", code.status().as_u16()));
    assert_promises("http-errors.txt", fields.chain(words));
}

#[tokio::test]
async fn metrics_keep_their_promises() {
    let text = get(Service::Admin, "/metrics").await;
    let types =
        text.lines().filter_map(|line| line.strip_prefix("# TYPE ")).map(|line| line.replace(' ', " is a "));
    let series = text.lines().filter(|line| !line.starts_with('#')).map(|line| {
        let series = line.rsplit_once(' ').unwrap().0;
        let Some((name, labels)) = series.trim_end_matches('}').split_once('{') else {
            return series.to_owned();
        };
        // The reasons are a fixed set. The other labels' values come from the site.
        let labels = labels.split(',').map(|label| match label.split_once('=').unwrap().0 {
            "reason" => label,
            name => name,
        });
        format!("{name}{{{}}}", labels.collect::<Vec<_>>().join(","))
    });
    assert_promises("metrics.txt", types.chain(series));
}
