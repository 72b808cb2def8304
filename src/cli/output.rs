//! Tables and fields for people. Whatever a client put in a name or an event stays inert text.

use std::io::{self, Write};

use comfy_table::{CellAlignment, Table, presets};
use indicatif::HumanBytes;
use serde_json::Value;

use crate::cli::Failure;

const ABSENT: &str = "-";
/// A longer cell of a table is cut; `--json` and `show` give it whole.
const MAX_CELL_CHARS: usize = 100;

/// A heading, and how to get the text under it.
pub(super) type Column = (&'static str, Cell);

#[derive(Clone, Copy)]
pub(super) enum Cell {
    /// The field at a JSON pointer. One whose name ends in `_seconds` or `_bytes` is given its unit.
    At(&'static str),
    By(fn(&Value) -> String),
}

impl Cell {
    fn of(self, row: &Value) -> String {
        match self {
            Self::At(pointer) => field(row, pointer),
            Self::By(describe) => {
                Some(describe(row)).filter(|text| !text.is_empty()).unwrap_or(ABSENT.into())
            }
        }
    }
}

pub(super) fn field(row: &Value, pointer: &str) -> String {
    match row.pointer(pointer).unwrap_or(&Value::Null) {
        Value::Number(number) if pointer.ends_with("_seconds") => duration(number.as_f64().unwrap_or(0.0)),
        Value::Number(number) if pointer.ends_with("_bytes") => {
            HumanBytes(number.as_u64().unwrap_or(0)).to_string()
        }
        other => text(other),
    }
}

pub(super) fn text(value: &Value) -> String {
    match value {
        Value::Null => ABSENT.to_owned(),
        Value::Bool(flag) => if *flag { "yes" } else { "no" }.to_owned(),
        Value::String(text) => text.clone(),
        Value::Array(items) if items.is_empty() => "none".to_owned(),
        Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}

pub(super) fn members(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The counts above 0 in an object, as `expired 3, overflow 1`.
pub(super) fn counts(object: &Value) -> String {
    let counted = object.as_object().into_iter().flatten().filter(|(_, count)| count.as_u64() != Some(0));
    counted.map(|(name, count)| format!("{name} {count}")).collect::<Vec<_>>().join(", ")
}

/// A row's channel, by name if it has one.
pub(super) fn channel_of(row: &Value) -> String {
    row["channel_name"].as_str().map_or_else(|| text(&row["channel"]), str::to_owned)
}

fn duration(seconds: f64) -> String {
    let whole = seconds as u64;
    match whole {
        0 => format!("{}ms", (seconds * 1000.0) as u64),
        1..10 => format!("{seconds:.1}s"),
        10..60 => format!("{whole}s"),
        60..3600 => format!("{}m {}s", whole / 60, whole % 60),
        3600..86_400 => format!("{}h {}m", whole / 3600, whole / 60 % 60),
        _ => format!("{}d {}h", whole / 86_400, whole / 3600 % 24),
    }
}

/// Columns in which no row has anything are left out.
pub(super) fn table(rows: &Value, columns: &[Column]) -> String {
    let rows = members(rows);
    let cells =
        |&(heading, cell): &Column| (heading, rows.iter().map(|row| cut(plain(&cell.of(row)))).collect());
    let mut columns: Vec<(&str, Vec<String>)> = columns.iter().map(cells).collect();
    columns.retain(|(_, cells)| cells.is_empty() || cells.iter().any(|cell| cell != ABSENT));
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(columns.iter().map(|(heading, _)| *heading));
    table.add_rows((0..rows.len()).map(|index| columns.iter().map(move |(_, cells)| &cells[index])));
    for (column, (_, cells)) in table.column_iter_mut().zip(&columns) {
        column.set_padding((0, 2));
        if !cells.is_empty() && cells.iter().all(|cell| cell == ABSENT || cell.parse::<i128>().is_ok()) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

/// One object, a field a line. Those that it lacks are left out.
pub(super) fn fields(object: &Value, rows: &[Column]) -> String {
    let width = rows.iter().map(|(heading, _)| heading.len()).max().unwrap_or(0);
    let present =
        rows.iter().map(|(heading, cell)| (heading, cell.of(object))).filter(|(_, text)| text != ABSENT);
    present
        .map(|(heading, text)| format!("{heading:width$}  {}", plain(&text)))
        .collect::<Vec<_>>()
        .join("\n")
}

fn cut(text: String) -> String {
    match text.char_indices().nth(MAX_CELL_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}

/// What would move the cursor, begin an escape sequence or turn the line around.
fn is_unsafe(letter: char) -> bool {
    letter.is_control()
        || matches!(letter, '\u{61c}' | '\u{200e}' | '\u{200f}')
        || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub(super) fn plain(text: &str) -> String {
    replace_unsafe(text, |letter| letter.escape_default().to_string())
}

/// JSON leaves some of those letters as they are, and may escape any.
pub(super) fn json(value: &Value, indented: bool) -> String {
    let text = if indented { format!("{value:#}") } else { value.to_string() };
    replace_unsafe(&text, |letter| {
        if letter == '\n' { letter.into() } else { format!("\\u{:04x}", u32::from(letter)) }
    })
}

fn replace_unsafe(text: &str, escape: fn(char) -> String) -> String {
    text.chars().fold(String::new(), |mut safe, letter| {
        if is_unsafe(letter) {
            safe += &escape(letter)
        } else {
            safe.push(letter)
        }
        safe
    })
}

/// A reader that has seen enough, such as `head`, ends the command quietly.
pub(super) fn print(text: &str) -> Result<(), Failure> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => std::process::exit(0),
        written => Ok(written?),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Cell::At;
    use super::*;

    #[test]
    fn a_table_aligns_wide_letters_and_numbers_and_drops_empty_columns() {
        let rows = json!([{"name": "警報", "n": 5, "age_seconds": 0.25}, {"name": "a", "n": 1200, "age_seconds": 3700}]);
        let columns =
            [("NAME", At("/name")), ("OWNER", At("/owner")), ("N", At("/n")), ("AGE", At("/age_seconds"))];
        assert_eq!(table(&rows, &columns), "NAME     N  AGE\n警報     5  250ms\na     1200  1h 1m");
    }

    #[test]
    fn neither_form_lets_a_name_steer_the_terminal() {
        let name = "a\x1b[2J\n\u{9b}\u{202e}é";
        assert_eq!(plain(name), r"a\u{1b}[2J\n\u{9b}\u{202e}é");
        assert_eq!(super::json(&json!(name), false), r#""a\u001b[2J\n\u009b\u202eé""#);
    }
}
