use super::*;

fn from_text(text: &[u8], name: &str) -> (Result<ConnectionFactory>, PathBuf) {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("site.toml");
    std::fs::write(&file, text).unwrap();
    (ConnectionFactory::from_file(&file, name), directory.path().into())
}

#[test]
fn code_a_url_and_a_file_make_the_same_factory() {
    let text = "\u{feff}[other]\r\nx = 1\r\n[factories.plant]\r\naddresses = ['a', 'tls://b:1']\r\norder = 'random'\r\n\
                rounds = 4\r\nreconnect = false\r\nping_interval = '1m 30s'\r\npublish_window = '1MiB'\r\n\
                user = 'ann'\r\npassword = '1&2%'\r\nca_file = 'ca.pem'\r\n";
    let (file, directory) =
        from_text(&text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(), "plant");
    let ca = directory.join("ca.pem");
    let url = "a,tls://b:1?order=random&rounds=4&reconnect=false&ping_interval=90s&publish_window=1024k\
               &user=ann&password=1%262%25";
    let code = ConnectionFactory::from_url("a,tls://b:1")
        .unwrap()
        .random_order()
        .rounds(4)
        .reconnect(false)
        .ping_interval(Duration::from_secs(90))
        .publish_window(1 << 20)
        .password("ann", "1&2%")
        .ca_file(&ca);
    assert_eq!(file.unwrap().0, code.0);
    assert_eq!(ConnectionFactory::from_url(url).unwrap().ca_file(&ca).0, code.0);
    assert!(!format!("{code:?}").contains("1&2"));
}

#[test]
fn a_bad_file_names_the_line_and_no_secret() {
    for (text, expected) in [
        ("[factories.plant]\n\nprefech = 5", "line 3: unknown field `prefech`"),
        ("[factories.plant]\nrounds = 2\nping_interval = 30", "line 3: \"30\" is not a duration"),
        ("[factories.plant]\npassword = \"hunter2", "line 2: "),
        ("[factories.office]", "there is no [factories.plant]; the file has [\"office\"]"),
    ] {
        let error = from_text(text.as_bytes(), "plant").0.unwrap_err().to_string();
        assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_bad_url_names_the_setting() {
    for (url, expected) in [
        ("a?prefetch=0", "prefetch: \"0\" is not a count"),
        ("a?colour=red", "there is no setting \"colour\""),
        ("a?password=100%", "password: a percent sign"),
        ("a,,b", "bad address \"\""),
    ] {
        let error = ConnectionFactory::from_url(url).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}
