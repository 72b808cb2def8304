//! A small blocking HTTP client, independent of the library that the service uses.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::Value;

use super::{PATIENCE, Service};

pub trait Socket: Read + Write + Send {}

impl<T: Read + Write + Send> Socket for T {}

#[derive(Clone)]
pub struct Http<'a> {
    service: &'a Service,
    name: &'a str,
    headers: String,
    certificate: Option<&'a str>,
}

pub struct Reply {
    pub status: u16,
    pub head: String,
    /// Requests are HTTP/1.0, so the body ends with the connection.
    pub body: BufReader<Box<dyn Socket>>,
}

impl Service {
    /// A client of an HTTP or admin service. For TLS it trusts `tls/ca.pem`.
    pub fn http<'a>(&'a self, name: &'a str) -> Http<'a> {
        Http { service: self, name, headers: String::new(), certificate: None }
    }

    /// A client of `admin`, with the generated token.
    pub fn admin(&self) -> Http<'_> {
        self.http("admin").token(std::fs::read_to_string(self.data_dir().join("admin.token")).unwrap().trim())
    }

    pub fn connect(&self, name: &str) -> TcpStream {
        let socket = TcpStream::connect(self.address(name)).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket
    }

    pub fn socket(&self, name: &str, certificate: Option<&str>) -> Box<dyn Socket> {
        self.secure(name, self.connect(name), certificate)
    }

    /// Adds TLS if the service has it, and then as the holder of `tls/CERTIFICATE.pem`.
    pub fn secure(&self, name: &str, tcp: TcpStream, certificate: Option<&str>) -> Box<dyn Socket> {
        if name.starts_with("ssl") || name == "https" {
            return Box::new(rustls::StreamOwned::new(tls(&self.path("tls"), certificate), tcp));
        }
        Box::new(tcp)
    }
}

fn tls(folder: &Path, certificate: Option<&str>) -> rustls::ClientConnection {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(folder.join("ca.pem")).unwrap()).unwrap();
    #[expect(deprecated, reason = "it is the provider that the service is built with")]
    let config = rustls::ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
    let config = match certificate.map(|name| folder.join(format!("{name}.pem"))) {
        Some(file) => {
            let chain = vec![CertificateDer::from_pem_file(&file).unwrap()];
            config.with_client_auth_cert(chain, PrivateKeyDer::from_pem_file(&file).unwrap()).unwrap()
        }
        None => config.with_no_client_auth(),
    };
    rustls::ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap()).unwrap()
}

impl<'a> Http<'a> {
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }

    pub fn token(self, token: &str) -> Self {
        self.header("Authorization", &format!("Bearer {token}"))
    }

    pub fn password(self, user: &str, password: &str) -> Self {
        let pair = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, format!("{user}:{password}"));
        self.header("Authorization", &format!("Basic {pair}"))
    }

    pub fn certificate(self, name: &'a str) -> Self {
        Self { certificate: Some(name), ..self }
    }

    pub fn get(&self, path: &str) -> Reply {
        self.request("GET", path, "").unwrap()
    }

    pub fn post(&self, path: &str, body: impl AsRef<[u8]>) -> Reply {
        self.request("POST", path, body).unwrap()
    }

    pub fn request(&self, method: &str, path: &str, body: impl AsRef<[u8]>) -> io::Result<Reply> {
        let (body, host) = (body.as_ref(), self.service.address(self.name));
        let head = format!("{method} {path} HTTP/1.0\r\nHost: {host}\r\nContent-Length: {}\r\n", body.len());
        let mut socket = self.service.socket(self.name, self.certificate);
        socket.write_all(&[head.as_bytes(), self.headers.as_bytes(), b"\r\n", body].concat())?;
        Reply::read(socket)
    }
}

impl Reply {
    pub fn read(socket: Box<dyn Socket>) -> io::Result<Self> {
        let (mut body, mut head) = (BufReader::new(socket), String::new());
        while !head.ends_with("\r\n\r\n") {
            if body.read_line(&mut head)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(Self { status: head.split(' ').nth(1).unwrap().parse().unwrap(), head, body })
    }

    pub fn text(mut self) -> String {
        let mut text = String::new();
        self.body.read_to_string(&mut text).unwrap();
        text
    }

    /// The body, after checking the status.
    #[track_caller]
    pub fn json(self, status: u16) -> Value {
        let (actual, text) = (self.status, self.text());
        assert_eq!(actual, status, "{text}");
        if text.is_empty() { Value::Null } else { serde_json::from_str(&text).unwrap() }
    }
}

impl Service {
    /// What `admin` reports of one connection service.
    pub fn status_of(&self, name: &str) -> Value {
        let services = self.admin().get("/v1/services").json(200);
        services["items"].as_array().unwrap().iter().find(|service| service["name"] == name).unwrap().clone()
    }
}

impl Http<'_> {
    /// Returns the session's path.
    #[track_caller]
    pub fn open_session(&self, channel: &str, settings: &str) -> String {
        let opened = self.post(&format!("/v1/channels/{channel}/sessions"), settings).json(201);
        format!("/v1/sessions/{}", opened["session"].as_str().unwrap())
    }

    /// Pulls once without acknowledging, and returns the field `n` of each event.
    #[track_caller]
    pub fn pull_numbers(&self, session: &str) -> Vec<i64> {
        let pulled = self.get(&format!("{session}/events?wait=20s")).json(200);
        pulled["events"]
            .as_array()
            .unwrap()
            .iter()
            .map(|event| event["data"]["n"].as_i64().unwrap())
            .collect()
    }
}

impl Reply {
    /// The next server-sent message: its name, if it has one, and its data.
    pub fn message(&mut self) -> (String, Value) {
        let mut name = String::new();
        for line in self.body.by_ref().lines().map(Result::unwrap) {
            match line.split_once(": ") {
                Some(("event", text)) => name = text.to_owned(),
                Some(("data", text)) => return (name, serde_json::from_str(text).unwrap()),
                _ => {}
            }
        }
        panic!("the stream ended");
    }
}
