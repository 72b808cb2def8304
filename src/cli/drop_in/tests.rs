//! The defaults that a test of the running program cannot use: every interface, and files in /tmp.

use std::path::Path;

use super::translation::Translation;
use super::{omninotify, tao};
use crate::net::Service;
use crate::server::config::{Config, Sources};

fn translated(line: &str) -> (Config, Vec<String>) {
    let mut words: Vec<_> = line.split_whitespace().map(String::from).collect();
    let mut translation = Translation::over(Sources::default());
    let variables = |name: &str| (name == "OMNIORB_CONFIG").then(|| "no such file".to_owned());
    match words.remove(0).as_str() {
        "notifd" => omninotify::translate(words, &variables, &mut translation).unwrap(),
        _ => tao::translate(words, &mut translation).unwrap(),
    }
    let config = translation.finish().unwrap();
    (config, translation.without_effect.into_iter().map(|(option, _)| option).collect())
}

#[test]
fn iiop_listens_where_the_other_orb_would_and_the_admin_port_stays_local() {
    for (line, expected) in [
        ("tao", "0.0.0.0:0"),
        ("tao -ORBEndpoint iiop://:4000", "0.0.0.0:4000"),
        ("tao -ORBEndpoint iiop://1.2@[::1]:4000,other:1;uiop:///tmp/x", "[::1]:4000"),
        ("notifd -ORBendPoint giop:unix: -ORBendPoint giop:tcp:127.0.0.2:", "127.0.0.2:0"),
    ] {
        let (config, _) = translated(line);
        let address = |service| config.bind_address(service, &config.table(service)).to_string();
        assert_eq!([Service::Iiop, Service::Admin].map(address), [expected, "127.0.0.1:0"], "{line}");
        assert!(config.enabled().all(|(service, _)| service != Service::PortMapper));
    }
}

#[test]
fn each_endpoint_that_is_not_served_is_reported() {
    let (_, ignored) =
        translated("tao -NoNameSvc -ORBEndpoint iiop://a:1 -ORBEndpoint iiop://b:2;diop://c:3");
    assert_eq!(ignored, ["-ORBEndpoint iiop://b:2", "-ORBEndpoint diop://c:3"]);
}

#[test]
fn notifd_writes_the_files_that_its_sites_read() {
    let (config, _) = translated("notifd -n -ORBendPoint giop:tcp:127.0.0.1:");
    let files: Vec<_> = config.ior_files().map(|(file, _)| file).collect();
    assert_eq!(files, ["/tmp/rdichan.ior", "/tmp/rdifact.ior"].map(Path::new));
}

#[test]
fn a_start_line_opens_iiop_to_anybody_and_no_other_service() {
    let mut sources = Sources::default();
    sources.set_text("test", "bind", "0.0.0.0");
    let mut translation = Translation::over(sources);
    tao::translate(Vec::new(), &mut translation).unwrap();
    let refusal = translation.finish().unwrap_err().to_string();
    assert!(refusal.contains("[services.native]") && !refusal.contains("iiop"), "{refusal}");
}
