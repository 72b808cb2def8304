//! Certificates: the service's, its clients', and their renewal.

use crate::support::Service;

const OPERATOR: &str = "[users.olga]\ncertificates = ['olga']\nallow = [{ rights = ['observe'] }]\n";

#[test]
fn a_client_certificate_counts_only_if_the_authority_signed_it() {
    let service = Service::new("ssladmin").tls(&["olga", "stranger"]).config(OPERATOR).started();
    service.make_certificates("elsewhere", &["olga"]);
    std::fs::copy(service.path("elsewhere/olga.pem"), service.path("tls/impostor.pem")).unwrap();
    let status = |name| {
        service
            .http("ssladmin")
            .certificate(name)
            .request("GET", "/v1/services", "")
            .map(|reply| reply.status)
    };
    assert_eq!(status("olga").unwrap(), 200);
    assert_eq!(status("stranger").unwrap(), 401);
    assert!(status("impostor").is_err());
    service.wait_for_log(&["connection refused", "invalid peer certificate"]);
}

#[test]
fn a_service_can_require_a_certificate() {
    let config = "[services.ssladmin]\nclient_certificates = 'required'";
    let service = Service::new("ssladmin").tls(&["olga"]).config(config).started();
    assert!(service.http("ssladmin").request("GET", "/healthz", "").is_err());
    assert_eq!(service.http("ssladmin").certificate("olga").get("/healthz").status, 200);
}

#[test]
fn renewed_certificates_are_served_without_a_restart_and_broken_ones_are_not() {
    let service = Service::new("ssladmin").tls(&[]).started();
    std::fs::write(service.path("tls/server.pem"), "half written").unwrap();
    assert_eq!(service.http("ssladmin").get("/healthz").status, 200);
    service.wait_for_log(&["keeping the old certificates", "server.pem"]);

    // The client now trusts a new authority only.
    std::fs::remove_dir_all(service.path("tls")).unwrap();
    service.make_certificates("tls", &[]);
    assert_eq!(service.http("ssladmin").get("/healthz").status, 200);
}
