//! Reads docs/limits.md for the tests, which so try each limit at the value that the manual states.

const PAGE: &str = include_str!("../docs/limits.md");

/// The first two cells of each row in the tables of limits.
pub fn rows() -> impl Iterator<Item = (&'static str, &'static str)> {
    let tables = PAGE.split("\n\n").filter(|paragraph| paragraph.starts_with("| Limit |"));
    tables.flat_map(|table| table.lines().skip(2)).map(|row| {
        let mut cells = row.split('|').skip(1).map(str::trim);
        (cells.next().unwrap(), cells.next().unwrap())
    })
}

/// The row that has this title, or else the only one whose title starts so.
#[track_caller]
pub fn row(title: &str) -> (&'static str, &'static str) {
    let found: Vec<_> = rows().filter(|(whole, _)| whole.starts_with(title)).collect();
    let exact = found.iter().find(|(whole, _)| *whole == title);
    assert!(exact.is_some() || found.len() == 1, "{title:?} fits {} rows of docs/limits.md", found.len());
    *exact.unwrap_or(&found[0])
}

/// A row's value, as a count, in bytes or in seconds.
#[track_caller]
pub fn stated(title: &str) -> usize {
    let (_, value) = row(title);
    let (number, unit) = value.split_once(' ').unwrap_or((value, ""));
    let factor = match unit {
        "" | "bytes" | "s" => 1,
        "KiB" => 1 << 10,
        "MiB" => 1 << 20,
        "GiB" => 1 << 30,
        "min" => 60,
        "h" => 3600,
        _ => panic!("{value:?} has an unknown unit"),
    };
    number.replace(',', "").parse::<usize>().unwrap() * factor
}
