//! Secrets and certificates, made by the commands that users have.

use super::{Service, cosnotify};

pub struct Token {
    pub secret: String,
    pub hash: String,
}

impl Token {
    pub fn new() -> Self {
        let output =
            String::from_utf8(cosnotify().args(["credential", "token"]).output().unwrap().stdout).unwrap();
        let (secret, hash) = output.trim().split_once('\n').unwrap();
        Self { secret: secret.to_owned(), hash: hash.to_owned() }
    }
}

pub fn password_hash(password: &str) -> String {
    let mut command = assert_cmd::Command::from_std(cosnotify());
    let output = command.args(["credential", "password"]).write_stdin(format!("{password}\r\n")).unwrap();
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

impl Service {
    /// Makes `tls/ca.pem`, `tls/server.pem` and one for each client, and has the service use them.
    pub fn tls(self, clients: &[&str]) -> Self {
        self.make_certificates("tls", clients);
        self.args(&["--set", "tls.certificate_file=tls/server.pem", "--set", "tls.ca_file=tls/ca.pem"])
    }

    pub fn make_certificates(&self, folder: &str, clients: &[&str]) {
        let clients = clients.iter().flat_map(|name| ["--client", name]);
        let output = cosnotify().arg("certificate").arg(self.path(folder)).args(clients).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
}
