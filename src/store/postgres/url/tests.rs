use super::*;

fn read(url: &str, variables: &[(&str, &str)]) -> Result<Settings, String> {
    Settings::read(url, &|name| variables.iter().find(|one| one.0 == name).map(|one| one.1.into()))
}

#[test]
fn hosts_and_passwords_are_found_where_libpq_finds_them() {
    let variables = [("PGHOST", "usual"), ("PGPASSWORD", "usual")];
    for (url, place, password) in [
        ("ann:a?b@one,two:6000/events", "one:5432,two:6000/events", "a?b"),
        ("db/events?port=6000&password=a@b", "db:6000/events", "a@b"),
        ("db?password=a@b", "db:5432/", "a@b"),
        ("ann@db/events?password=a@b", "db:5432/events", "a@b"),
        ("/events?host=a,b&port=1", "a:1,b:1/events", "usual"),
        ("ann:%40%2F@[::1]:7/events?dbname=other", "[::1]:7/other", "@/"),
        ("%2Frun%2Fdb/events", "/run/db:5432/events", "usual"),
        ("?hostaddr=192.0.2.1&host=", "192.0.2.1:5432/", "usual"),
        ("/events", "usual:5432/events", "usual"),
    ] {
        let url = PostgresUrl(Arc::new(read(&format!("postgres://{url}"), &variables).unwrap()));
        assert_eq!(format!("{url:?}"), format!("postgres://{place}"));
        assert_eq!(url.0.hosts[0].password.as_deref(), Some(password));
    }
}

#[test]
fn tls_parameters_and_variables_mean_what_they_do_in_libpq() {
    use SslMode::{Disable, Prefer, Require};
    let ca = |check_host| Trust::File { file: "ca.pem".into(), check_host };
    let strict = &[("PGSSLMODE", "verify-full"), ("PGSSLROOTCERT", "ca.pem")][..];
    for (query, variables, encryption, trust) in [
        ("", &[][..], &[Prefer, Disable][..], Trust::Anyone),
        ("sslmode=allow", &[], &[Disable, Require], Trust::Anyone),
        ("ssl=true", &[], &[Require], Trust::Anyone),
        ("sslmode=require&sslrootcert=ca.pem", &[], &[Require], ca(false)),
        ("sslmode=verify-full", &[], &[Require], Trust::System),
        ("sslrootcert=system", &[], &[Require], Trust::System),
        ("", strict, &[Require], ca(true)),
        ("sslmode=disable", strict, &[Disable], Trust::Anyone),
        ("", &[("PGREQUIRESSL", "1")], &[Require], Trust::Anyone),
    ] {
        let settings = read(&format!("postgres://db/events?{query}"), variables).unwrap();
        assert_eq!((settings.encryption, settings.tls.trust), (encryption, trust), "{query} {variables:?}");
    }
}

#[test]
fn the_files_in_the_home_directory_are_used() {
    use std::os::unix::fs::PermissionsExt;
    let home = tempfile::tempdir().unwrap();
    let (file, passwords) = (home.path().join(".postgresql/root.crt"), home.path().join(".pgpass"));
    std::fs::create_dir(file.parent().unwrap()).unwrap();
    std::fs::write(&file, "").unwrap();
    std::fs::write(&passwords, "two:5432:events:ann:hunter2\n").unwrap();
    let read_with_mode = |mode| {
        std::fs::set_permissions(&passwords, PermissionsExt::from_mode(mode)).unwrap();
        read("postgres://ann@one,two/events?sslmode=require", &[("HOME", home.path().to_str().unwrap())])
    };
    assert!(read_with_mode(0o644).err().unwrap().contains("0600"));
    let Settings { hosts, tls, .. } = read_with_mode(0o600).unwrap();
    assert_eq!([hosts[0].password.as_deref(), hosts[1].password.as_deref()], [None, Some("hunter2")]);
    assert_eq!(tls.trust, Trust::File { file, check_host: false });
}

#[test]
fn a_wrong_url_is_explained_without_its_password() {
    for (url, cause) in [
        ("ann:hunter2@db:port/events", "port"),
        ("ann:x@hunter2@db/events", "%40"),
        ("ann:12/hunter2@db/events", "%2F"),
        ("ann:hunter2/events", "port"),
        ("db/events?password=a&hunter2=b", "%26"),
        ("ann:hunter2@db/events?sslmode=always", "sslmode (or PGSSLMODE) must be one of disable, allow"),
        ("ann:hunter2@db/events?colour=red", "colour"),
        ("ann:hunter2@db/events?sslkey=key.pem", "sslcert"),
        ("db/events?sslrootcert=system&sslmode=require", "verify-full"),
        ("db/events?sslpassword=hunter2", "openssl pkey"),
        ("db/events?gssencmode=require", "not supported"),
        ("db/events?ssl_max_protocol_version=TLSv1.1", "TLSv1.2"),
        ("/events?host=a,b,c&port=1,2", "one for each host"),
        ("db/a%00b", "NUL"),
    ] {
        let message = read(&format!("postgres://{url}"), &[]).err().unwrap();
        assert!(message.contains(cause) && !message.contains("hunter2"), "{url}: {message}");
    }
}
