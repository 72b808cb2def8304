//! `cosnotify man`: one page for all commands, made from their own descriptions.

use clap::{Arg, Command};
use roff::{Inline, Roff, bold, italic, roman};

use super::Exit;
use super::login::{PASSWORD_VARIABLE, TOKEN_VARIABLE};
use crate::server::config::VARIABLE_PREFIX;
use crate::server::files::{ADDRESS_FILE, TOKEN_FILE};

const DESCRIPTION: [&str; 3] = [
    "cosnotify runs an OMG CORBA Notification Service, publishes and subscribes from the shell, and operates a \
     running service through its admin API. The service needs no set-up, and listens on loopback until it is told \
     otherwise.",
    "A setting of the service comes from its configuration file, from a variable or from a flag, and the later of \
     these wins. A duration has a unit, as in 500ms or 30s. A size may have one, as in 256MiB.",
    "Through a symbolic link named tao_cosnotification, Notify_Service or notifd, the program takes the start line \
     of TAO's or omniNotify's service instead, and -h lists those flags.",
];

/// Those that no flag stands for.
pub(super) const VARIABLES: [(&str, &str); 5] = [
    (TOKEN_VARIABLE, "The token to log in with. Without it, a local service is operated with its own token."),
    (PASSWORD_VARIABLE, "The password of --user."),
    (VARIABLE_PREFIX, "Begins a variable for any key of the configuration, with __ for each dot."),
    ("XDG_STATE_HOME", "The default data directory is cosnotify in this folder, or else in ~/.local/state."),
    ("NO_COLOR", "Turns the colours of the log off."),
];

const FILES: [(&str, &str); 2] = [
    (TOKEN_FILE, "In the data directory: the generated credential of the admin API."),
    (
        ADDRESS_FILE,
        "In the data directory: the process id and the address of each service, while it is ready.",
    ),
];

const SIGNALS: [(&str, &str); 2] = [
    (
        "SIGINT, SIGTERM",
        "The service finishes the calls under way, and exits. A second signal ends it at once.",
    ),
    ("SIGHUP", "The service reads its users and access rules again."),
];

const EXAMPLES: [(&str, &str); 5] = [
    ("cosnotify serve", "Runs the service at corbaloc::127.0.0.1:6809/NotificationService."),
    ("cosnotify subscribe alarms --filter '$severity > 2'", "Prints the matching events of a channel."),
    ("echo '{\"severity\": 3}' | cosnotify publish alarms", "Publishes one event."),
    ("cosnotify teardown list --reason unasked", "Shows which clients the service has dropped, and why."),
    ("cosnotify config example", "Prints a configuration file that explains every key."),
];

/// Every command that has none below it, with the flags that it inherits.
pub(super) fn leaves(command: &Command) -> Vec<&Command> {
    if !command.has_subcommands() {
        return vec![command];
    }
    command.get_subcommands().filter(|below| below.get_name() != "help").flat_map(leaves).collect()
}

/// Without `--help`, which all have.
pub(super) fn arguments(command: &Command) -> impl Iterator<Item = &Arg> {
    command.get_arguments().filter(|argument| argument.get_id() != "help")
}

pub(super) fn page(mut program: Command) -> String {
    program.build();
    let mut page = Roff::new();
    page.control("TH", ["COSNOTIFY", "1", "\"\"", "cosnotify", "User Commands"]);
    // A flag that is hyphenated or stretched cannot be copied.
    page.control("nh", []).control("ad", ["l"]);
    let about = program.get_about().map(ToString::to_string).unwrap_or_default();
    page.control("SH", ["NAME"]).text([roman(format!("cosnotify - {about}"))]);
    page.control("SH", ["SYNOPSIS"]).text([bold("cosnotify "), italic("COMMAND"), roman(" ...")]);
    page.control("br", []).text([
        bold("cosnotify"),
        roman(" ["),
        italic("COMMAND"),
        roman("] "),
        bold("--help"),
    ]);
    page.control("br", []).text([bold("cosnotify --version")]);
    page.control("SH", ["DESCRIPTION"]);
    for paragraph in DESCRIPTION {
        page.text([roman(paragraph)]).control("PP", []);
    }
    page.text([roman("These are its commands:")]);
    for command in program.get_subcommands().filter(|command| command.get_name() != "help") {
        page.control("TP", ["14"]).text([bold(command.get_name())]).text([sentence(command.get_about())]);
    }
    page.control("SH", ["COMMANDS"]);
    let mut shown = Vec::new();
    for command in leaves(&program) {
        describe(command, &mut shown, &mut page);
    }
    let exits = Exit::MEANINGS.map(|(exit, meaning)| ((exit as u8).to_string(), meaning));
    section(&mut page, "EXIT STATUS", [("0".to_owned(), "Success.")].into_iter().chain(exits));
    section(&mut page, "ENVIRONMENT", VARIABLES);
    page.control("PP", []).text([roman("The others are named with their flags.")]);
    section(&mut page, "FILES", FILES);
    section(&mut page, "SIGNALS", SIGNALS);
    section(&mut page, "EXAMPLES", EXAMPLES);
    page.render()
}

fn section<T: Into<String>>(
    page: &mut Roff,
    title: &str,
    entries: impl IntoIterator<Item = (T, &'static str)>,
) {
    page.control("SH", [title]);
    for (term, meaning) in entries {
        page.control("TP", []).text([bold(term)]).text([roman(meaning)]);
    }
}

/// A term and its explanation.
type Entry = [Vec<Inline>; 2];

/// `shown` has the groups of flags so far, each with the command that it stands under.
fn describe<'a>(command: &'a Command, shown: &mut Vec<(Vec<Entry>, &'a str)>, page: &mut Roff) {
    let name = command.get_bin_name().unwrap_or_default();
    let usage = command.clone().render_usage().to_string();
    page.control("SS", [name]).text([roman(usage.trim_start_matches("Usage: "))]);
    page.control("PP", []).text([sentence(command.get_about())]);
    let mut headings = vec![None];
    for heading in arguments(command).map(Arg::get_help_heading) {
        if !headings.contains(&heading) {
            headings.push(heading);
        }
    }
    for heading in headings {
        let mut group: Vec<_> = arguments(command).filter(|one| one.get_help_heading() == heading).collect();
        group.sort_by_key(|argument| !argument.is_positional());
        let entries: Vec<_> = group.into_iter().map(entry).collect();
        if let Some(heading) = heading {
            page.control("PP", []);
            if let Some((_, first)) = shown.iter().find(|(earlier, _)| *earlier == entries) {
                page.text([roman(format!("{heading}: as for ")), bold(*first), roman(".")]);
                continue;
            }
            page.text([roman(format!("{heading}:"))]);
            shown.push((entries.clone(), name));
        }
        for [term, explanation] in entries {
            page.control("TP", []).text(term).text(explanation);
        }
    }
}

fn entry(argument: &Arg) -> Entry {
    let short = argument.get_short().map(|letter| format!("-{letter}, "));
    let flag = argument.get_long().map(|long| bold(format!("{}--{long} ", short.unwrap_or_default())));
    let takes_value = argument.get_action().takes_values();
    let value = argument.get_value_names().filter(|_| takes_value).map(|names| italic(names.join(" ")));
    let mut notes = Vec::new();
    if takes_value {
        let choices =
            Vec::from_iter(argument.get_possible_values().iter().map(|one| one.get_name().to_owned()));
        notes.extend((!choices.is_empty()).then(|| format!(" One of {}.", choices.join(", "))));
        notes.extend(
            argument.get_default_values().iter().map(|value| format!(" Default: {}.", value.display())),
        );
    }
    notes.extend(argument.get_env().map(|name| format!(" Variable: {}.", name.display())));
    [flag.into_iter().chain(value).collect(), vec![sentence(argument.get_help()), roman(notes.concat())]]
}

/// Help texts end without a full stop, and some with a default in brackets.
fn sentence(help: Option<&impl ToString>) -> Inline {
    let text = help.map(ToString::to_string).unwrap_or_default();
    match text.strip_suffix(']').and_then(|text| text.split_once(" [default")) {
        Some((meaning, default)) => roman(format!("{meaning}. Default{default}.")),
        None => roman(format!("{text}.")),
    }
}
