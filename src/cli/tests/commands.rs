//! Commands, flags, variables, exit codes and the manual page.

use clap::{Arg, Command, CommandFactory};

use super::{ACCEPT, assert_promises, is_updating};
use crate::cli::{Cli, Exit, man};

fn program() -> Command {
    let mut program = Cli::command();
    program.build();
    program
}

/// Without `--help`, which all have.
fn arguments(command: &Command) -> impl Iterator<Item = &Arg> {
    command.get_arguments().filter(|argument| argument.get_id() != "help")
}

/// A fact a line, so that one more choice or spelling is an addition.
fn facts(argument: &Arg) -> Vec<String> {
    let name = match argument.get_long() {
        Some(long) => format!("--{long}"),
        None => format!("argument {}", argument.get_index().unwrap()),
    };
    let takes_value = argument.get_action().takes_values();
    let value = if takes_value && !argument.is_positional() { " VALUE" } else { "" };
    let need = if argument.is_required_set() { " is required" } else { "" };
    let mut facts = vec![format!("{value}{need}")];
    facts.extend(argument.get_short().map(|letter| format!(" is also -{letter}")));
    facts.extend(argument.get_all_aliases().into_iter().flatten().map(|alias| format!(" is also --{alias}")));
    facts.extend(argument.get_env().map(|variable| format!(" is also ${}", variable.display())));
    facts.extend(argument.get_value_delimiter().map(|letter| format!(" splits at {letter}")));
    if takes_value {
        facts.extend(matches!(argument.get_action(), clap::ArgAction::Append).then(|| " repeats".to_owned()));
        facts.extend(argument.get_possible_values().iter().map(|one| format!(" takes {}", one.get_name())));
        facts.extend(
            argument.get_default_values().iter().map(|one| format!(" defaults to {}", one.display())),
        );
    }
    facts.into_iter().map(|fact| format!("{name}{fact}")).collect()
}

/// A flag that a noun's verbs inherit is listed once, with the noun.
fn list(command: &Command, inherited: &[&Arg], into: &mut Vec<String>) {
    let name = command.get_bin_name().unwrap_or(command.get_name());
    into.push(name.to_owned());
    into.extend(command.get_all_aliases().map(|alias| format!("{name} is also {alias}")));
    let own = arguments(command).filter(|one| inherited.iter().all(|other| other.get_id() != one.get_id()));
    into.extend(own.flat_map(facts).map(|fact| format!("{name}: {fact}")));
    let global: Vec<_> = command.get_arguments().filter(|argument| argument.is_global_set()).collect();
    for below in command.get_subcommands().filter(|below| below.get_name() != "help") {
        list(below, &global, into);
    }
}

#[test]
fn commands_keep_their_promises() {
    let mut lines = Vec::new();
    list(&program(), &[], &mut lines);
    lines.extend(man::VARIABLES.map(|(name, _)| format!("variable ${name}")));
    lines.extend(Exit::MEANINGS.map(|(exit, _)| format!("exit code {} is {exit:?}", exit as u8)));
    assert_promises("commands.txt", lines);
}

#[test]
fn every_argument_is_explained() {
    for command in man::leaves(&program()) {
        for argument in arguments(command) {
            assert!(argument.get_help().is_some(), "{:?} {argument}", command.get_bin_name());
        }
    }
}

#[test]
fn the_packaged_manual_page_is_the_one_that_the_program_prints() {
    let (file, page) =
        (concat!(env!("CARGO_MANIFEST_DIR"), "/packaging/cosnotify.1"), man::page(Cli::command()).unwrap());
    assert!(page.is_ascii(), "not every roff reads other letters");
    if is_updating() {
        std::fs::write(file, &page).unwrap();
    }
    assert!(std::fs::read_to_string(file).unwrap() == page, "{file} is out of date; `{ACCEPT}` writes it");
}
