//! How a command fails: one line on standard error, and an exit code that scripts can act on.

use std::fmt::Display;

use clap::error::ErrorKind;

use crate::client::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Failed = 1,
    Usage = 2,
    Unreachable = 3,
    Denied = 4,
    NotFound = 5,
}

impl Exit {
    pub const MEANINGS: [(Self, &str); 5] = [
        (Self::Failed, "The command failed, as with a port in use or an unwritable file."),
        (Self::Usage, "A bad flag, configuration or input."),
        (Self::Unreachable, "The service cannot be reached, or a node of its cluster does not answer."),
        (Self::Denied, "No credential, a wrong one, or too few rights."),
        (Self::NotFound, "No such channel, client or other object."),
    ];

    pub fn because(self, cause: impl Display) -> Failure {
        Failure { exit: self, message: cause.to_string() }
    }
}

#[derive(Debug)]
pub(crate) struct Failure {
    pub exit: Exit,
    pub message: String,
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Exit::Failed.because(error)
    }
}

impl From<crate::server::Error> for Failure {
    fn from(error: crate::server::Error) -> Self {
        match error {
            crate::server::Error::Config(_) => Exit::Usage.because(error),
            _ => Exit::Failed.because(error),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let exit = match error {
            Error::Settings(_) | Error::InvalidFilter(_) | Error::InvalidQos(_) | Error::Data(_) => {
                Exit::Usage
            }
            Error::Unreachable(_)
            | Error::ProtocolMismatch(_)
            | Error::Tls(_)
            | Error::Discarded(_)
            | Error::OutcomeUnknown(_) => Exit::Unreachable,
            Error::Unauthenticated(_) | Error::Denied(_) | Error::ForbiddenType(_) => Exit::Denied,
            Error::NoSuchChannel(_) | Error::NoSuchGroup(_) => Exit::NotFound,
            _ => Exit::Failed,
        };
        match error {
            Error::Unreachable(_) => {
                exit.because(format!("{error}; check that the service runs, and that --server names it"))
            }
            _ => exit.because(error),
        }
    }
}

/// Shortens clap's report to one line. Help and the version are printed whole, and end the process.
pub(super) fn usage_failure(error: clap::Error) -> Failure {
    if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        error.exit();
    }
    let report = error.render().to_string();
    let paragraphs = report.trim_start_matches("error: ").split("\n\n");
    let cause =
        paragraphs.filter(|text| !text.starts_with("Usage:") && !text.starts_with("For more information"));
    let cause: Vec<_> = cause.map(|text| text.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    Exit::Usage.because(cause.join("; "))
}
