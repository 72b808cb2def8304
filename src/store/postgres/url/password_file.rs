//! libpq's password file, whose lines are `host:port:database:user:password`.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// The password for a host, port, database and user. A file that is missing has none.
pub(super) fn look_up(file: &Path, wanted: [&str; 4]) -> Result<Option<String>, String> {
    let Some((about, text)) = file.metadata().ok().zip(std::fs::read(file).ok()) else { return Ok(None) };
    let password = find(&String::from_utf8_lossy(&text), wanted);
    if password.is_some() && about.permissions().mode() & 0o077 != 0 {
        return Err(format!("others can read the password file {}; give it the mode 0600", file.display()));
    }
    Ok(password)
}

fn find(text: &str, wanted: [&str; 4]) -> Option<String> {
    let mut entries = text.lines().filter(|line| !line.starts_with('#')).map(fields);
    let fits = |entry: &Vec<String>| {
        entry.len() > wanted.len()
            && entry.iter().zip(wanted).all(|(field, one)| field == "*" || field == one)
    };
    entries.find(fits).map(|mut entry| entry.swap_remove(wanted.len()))
}

fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut letters) = (Vec::new(), String::new(), line.chars());
    while let Some(letter) = letters.next() {
        match letter {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(letters.next().unwrap_or(letter)),
            _ => field.push(letter),
        }
    }
    fields.push(field);
    fields
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_first_line_that_fits_counts() {
        let text = "#*:*:*:*:comment\ndb:1:*:ann\ndb:5432:*:ann:a\\:b\\\\\n*:*:*:ann:later\n";
        let find = |host, user| super::find(text, [host, "5432", "events", user]);
        assert_eq!(find("db", "ann").as_deref(), Some(r"a:b\"));
        assert_eq!((find("other", "ann").as_deref(), find("db", "bob")), (Some("later"), None));
    }
}
