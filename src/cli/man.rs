//! `cosnotify man`: one page for all commands, made from their own descriptions.

use std::io;

use clap::Command;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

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
    "Through a symbolic link with the name of TAO's, omniNotify's or JacORB's service, such as tao_cosnotification, \
     the program takes that service's start line instead, and -h lists those flags.",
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

pub(super) fn page(mut program: Command) -> io::Result<String> {
    program.build();
    let mut page = Vec::new();
    let overview = Man::new(program.clone().long_about(DESCRIPTION.join("\n\n"))).source("cosnotify");
    overview.render_title(&mut page)?;
    overview.render_name_section(&mut page)?;
    overview.render_synopsis_section(&mut page)?;
    overview.render_description_section(&mut page)?;
    for command in leaves(&program) {
        let (manual, mut part) = (Man::new(command.clone()), Vec::new());
        Roff::new().control("SH", [command.get_bin_name().unwrap_or_default()]).to_writer(&mut page)?;
        manual.render_description_section(&mut part)?;
        manual.render_synopsis_section(&mut part)?;
        manual.render_options_section(&mut part)?;
        page.extend(String::from_utf8_lossy(&part).replace("\n.SH ", "\n.SS ").bytes());
    }
    let mut end = Roff::new();
    let exits = Exit::MEANINGS.map(|(exit, meaning)| ((exit as u8).to_string(), meaning));
    section(&mut end, "EXIT STATUS", [("0".to_owned(), "Success.")].into_iter().chain(exits));
    section(&mut end, "ENVIRONMENT", VARIABLES);
    section(&mut end, "FILES", FILES);
    section(&mut end, "SIGNALS", SIGNALS);
    section(&mut end, "EXAMPLES", EXAMPLES);
    end.to_writer(&mut page)?;
    String::from_utf8(page).map_err(io::Error::other)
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
