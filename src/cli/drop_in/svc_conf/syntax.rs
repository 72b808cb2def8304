//! Reads `static NAME "ARGUMENTS"` and `dynamic NAME … "ARGUMENTS"`, and the same in XML.

use crate::cli::drop_in::translation::Refusal;

const KEYWORDS: [&str; 6] = ["static", "dynamic", "remove", "suspend", "resume", "stream"];

/// A service that is loaded or set up.
#[derive(Debug, PartialEq, Eq)]
pub(in crate::cli::drop_in) struct Directive {
    /// The file and the line.
    pub origin: String,
    pub service: String,
    pub arguments: Vec<String>,
}

struct Word {
    line: usize,
    text: String,
    is_quoted: bool,
}

pub(in crate::cli::drop_in) fn parse(file: &str, text: &str) -> Result<Vec<Directive>, Refusal> {
    let place = |line: usize| format!("{file}, line {line}");
    let directive = |line, service: &str, arguments: &str| {
        let words = split(arguments, false).map_err(|_| format!("{}: a quote is not closed", place(line)))?;
        let arguments = words.into_iter().map(|word| expand(word.text)).collect();
        Ok(Directive { origin: place(line), service: service.to_owned(), arguments })
    };
    if text.trim_start().starts_with('<') {
        return xml_entries(text)
            .iter()
            .map(|(line, service, arguments)| directive(*line, service, arguments))
            .collect();
    }
    let words = split(text, true).map_err(|line| format!("{}: a quote is not closed", place(line)))?;
    let is_keyword = |word: &Word| !word.is_quoted && KEYWORDS.contains(&word.text.as_str());
    let entries = words.chunk_by(|_, next| !is_keyword(next)).filter_map(|entry| match entry {
        [first, ..] if !is_keyword(first) => {
            Some(Err(format!("{}: expected static or dynamic, not {:?}", place(first.line), first.text)))
        }
        [first, name, rest @ ..] if matches!(first.text.as_str(), "static" | "dynamic") => {
            let arguments = rest.last().filter(|word| word.is_quoted).map_or("", |word| &word.text);
            Some(directive(first.line, &name.text, arguments))
        }
        [first] => Some(Err(format!("{}: {} needs the name of a service", place(first.line), first.text))),
        _ => None,
    });
    entries.collect()
}

/// Splits at white space outside quotes. The error is the line on which an unclosed quote opens.
fn split(text: &str, has_comments: bool) -> Result<Vec<Word>, usize> {
    let (mut words, mut line, mut letters) = (Vec::new(), 1, text.chars().peekable());
    while let Some(letter) = letters.next() {
        match letter {
            '\n' => line += 1,
            '#' if has_comments => while letters.next_if(|&next| next != '\n').is_some() {},
            '"' | '\'' => {
                let mut text = String::new();
                loop {
                    match letters.next().ok_or(line)? {
                        '\\' if letters.next_if_eq(&letter).is_some() => text.push(letter),
                        closing if closing == letter => break,
                        other => text.push(other),
                    }
                }
                let lines = text.matches('\n').count();
                words.push(Word { line, text, is_quoted: true });
                line += lines;
            }
            _ if letter.is_whitespace() => {}
            _ => {
                let rest =
                    std::iter::from_fn(|| letters.next_if(|&next| !next.is_whitespace() && next != '"'));
                words.push(Word { line, text: [letter].into_iter().chain(rest).collect(), is_quoted: false });
            }
        }
    }
    Ok(words)
}

/// A word may start with `$VARIABLE`. One that is not set stays as it is.
fn expand(word: String) -> String {
    let Some(rest) = word.strip_prefix('$') else { return word };
    let (name, tail) =
        rest.split_at(rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(rest.len()));
    std::env::var(name).map(|value| value + tail).unwrap_or(word)
}

/// The line, the `id` and the `params` of each `static` or `dynamic` element.
fn xml_entries(text: &str) -> Vec<(usize, String, String)> {
    let (mut entries, mut rest) = (Vec::<(usize, String, String)>::new(), text);
    while let Some((_, tag)) = rest.split_once('<') {
        let line = 1 + text[..text.len() - tag.len()].matches('\n').count();
        let body;
        (body, rest) = tag.split_once(if tag.starts_with("!--") { "-->" } else { ">" }).unwrap_or((tag, ""));
        match body.split_whitespace().next() {
            Some("static" | "dynamic") => {
                entries.push((line, attribute(body, "id"), attribute(body, "params")))
            }
            Some("initializer") => {
                entries.last_mut().into_iter().for_each(|entry| entry.2 = attribute(body, "params"))
            }
            _ => {}
        }
    }
    entries
}

fn attribute(tag: &str, name: &str) -> String {
    let value = tag.match_indices(name).find_map(|(at, _)| {
        let after = tag[at + name.len()..].trim_start().strip_prefix('=')?.trim_start();
        let quote = after.chars().next().filter(|_| tag[..at].ends_with(char::is_whitespace))?;
        after[quote.len_utf8()..].split(quote).next()
    });
    value.unwrap_or_default().replace("&quot;", "\"").replace("&apos;", "'").replace("&amp;", "&")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(text: &str) -> Vec<String> {
        let line = |one: Directive| format!("{}: {} {}", one.origin, one.service, one.arguments.join("|"));
        parse("f", text).unwrap().into_iter().map(line).collect()
    }

    #[test]
    fn both_syntaxes_give_the_same_directives() {
        let plain = "# it's a comment\r\nstatic A \"-x 1\" # static B\r\n\
            dynamic C Service_Object * lib:_make_C()\"-o \\\"a #b\\\"\n -y\"\nremove A\nstatic D";
        let xml = "<?xml version='1.0'?><ACE_Svc_Conf><!-- <static id='B'/> -->\n<static id='A' params = \"-x 1\"/>\n\
            <dynamic id=\"C\" type=\"Service_Object\">\n<initializer path='lib' params='-o &quot;a #b&quot; -y'/>\n\
            </dynamic>\n<static id=\"D\"/></ACE_Svc_Conf>";
        for text in [plain, xml] {
            assert_eq!(summary(text), ["f, line 2: A -x|1", "f, line 3: C -o|a #b|-y", "f, line 6: D "]);
        }
    }

    #[test]
    fn a_variable_is_replaced_if_it_is_set() {
        let folder = env!("CARGO_MANIFEST_DIR");
        assert_eq!(
            summary("static A '$CARGO_MANIFEST_DIR/x $NOT_SET_ $'"),
            [format!("f, line 1: A {folder}/x|$NOT_SET_|$")]
        );
    }

    #[test]
    fn a_mistake_is_given_its_line() {
        for (text, expected) in [
            ("\nstatic A \"-x\n", "f, line 2: a quote is not closed"),
            ("statik A", "f, line 1: expected static or dynamic, not \"statik\""),
            ("static A\n\nstatic", "f, line 3: static needs the name of a service"),
        ] {
            assert_eq!(parse("f", text).unwrap_err(), expected);
        }
    }
}
