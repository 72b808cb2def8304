//! Under the name of TAO's, omniNotify's or JacORB's program, the command takes that program's start line.
//!
//! The start line is only translated: all that it can ask for is a key of the configuration.

mod data_dir;
#[cfg(any(test, feature = "unstable-fuzzing"))]
pub(crate) mod fuzzing;
mod jacorb;
mod omninotify;
mod omniorb;
mod svc_conf;
mod tao;
mod tao_logs;
mod tao_orb;
#[cfg(test)]
mod tests;
mod translation;

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use clap::Parser;
use tracing::warn;

use self::translation::Translation;
use super::runtime::block_on;
use super::{Exit, Failure, logging, serve, usage_failure};
use crate::corba::LogFamily;

/// Set for the process that [`relaunch`] starts.
const RELAUNCHED: &str = "COSNOTIFY_RELAUNCHED";

#[derive(Clone, Copy)]
pub(super) enum Program {
    Tao,
    TaoLogs(LogFamily),
    OmniNotify,
    JacOrb,
}

/// The variables of `serve` hold here too.
#[derive(Parser)]
struct Environment {
    #[command(flatten)]
    serve: serve::Arguments,
}

impl Program {
    /// The one that this process was started as, if any.
    pub fn invoked() -> Option<Self> {
        match Path::new(&std::env::args_os().next()?).file_name()?.to_str()? {
            "tao_cosnotification" | "tao-cosnotification" | "Notify_Service" => Some(Self::Tao),
            "tao_tls_basic" | "tao-tls-basic" | "Basic_Logging_Service" => {
                Some(Self::TaoLogs(LogFamily::Basic))
            }
            "tao_tls_event" | "tao-tls-event" | "Event_Logging_Service" => {
                Some(Self::TaoLogs(LogFamily::Event))
            }
            "tao_tls_notify" | "tao-tls-notify" | "Notify_Logging_Service" => {
                Some(Self::TaoLogs(LogFamily::Notify))
            }
            "notifd" => Some(Self::OmniNotify),
            "ntfy" | "jaco" => Some(Self::JacOrb),
            _ => None,
        }
    }

    pub fn run(self) -> Result<(), Failure> {
        let words = std::env::args_os().skip(1).map(OsString::into_string).collect::<Result<Vec<_>, _>>();
        let words = words.map_err(|word| Exit::Usage.because(format!("{} is not UTF-8", word.display())))?;
        if let Some(text) = words.iter().find_map(|word| self.information(word)) {
            return Ok(writeln!(std::io::stdout(), "{text}")?);
        }
        let environment = Environment::try_parse_from(["serve"]).map_err(usage_failure)?;
        let mut translation = Translation::over(environment.serve.sources()?);
        let variables = |name: &str| std::env::var(name).ok();
        let translated = match self {
            Self::Tao => tao::translate(words, &mut translation),
            Self::TaoLogs(family) => tao_logs::translate(family, words, &mut translation),
            Self::OmniNotify => omninotify::translate(words, &variables, &mut translation),
            Self::JacOrb => jacorb::translate(words, installation().as_deref(), &variables, &mut translation),
        };
        translated.map_err(|cause| Exit::Usage.because(cause))?;
        let mut config = translation.finish()?;
        let Translation { sources, without_effect, daemon, log_file, pid_file, output, .. } = translation;
        if (daemon || log_file.is_some()) && std::env::var_os(RELAUNCHED).is_none() {
            return relaunch(daemon, log_file.as_deref());
        }
        if let Some(path) = pid_file {
            std::fs::write(&path, format!("{}\n", std::process::id())).map_err(unwritable(&path))?;
        }
        logging::install(config.log_format, config.log_level);
        for (option, why) in without_effect {
            warn!(option, why, "option has no effect");
        }
        let _claim = config.data_dir.is_none().then(|| data_dir::choose(&mut config));
        block_on(serve::serve(config, sources, output))
    }

    fn information(self, word: &str) -> Option<&'static str> {
        match (self, word) {
            (_, "-v" | "--version") => Some(concat!("cosnotify ", env!("CARGO_PKG_VERSION"))),
            (Self::Tao, "-?" | "-h" | "--help") => Some(tao::USAGE),
            (Self::TaoLogs(_), "-?" | "-h" | "--help") => Some(tao_logs::USAGE),
            (Self::OmniNotify, "-?" | "-h" | "--help") => Some(omninotify::USAGE),
            (Self::JacOrb, "-?" | "-h" | "-help" | "--help") => Some(jacorb::USAGE),
            _ => None,
        }
    }
}

fn unwritable(path: &Path) -> impl Fn(std::io::Error) -> Failure {
    move |cause| Exit::Failed.because(format!("cannot write {}: {cause}", path.display()))
}

/// The folder above the one that holds the link by which this process was started.
fn installation() -> Option<PathBuf> {
    let link = PathBuf::from(std::env::args_os().next()?);
    let folder = link.parent().filter(|folder| *folder != Path::new("")).map(Path::to_owned);
    let on_path =
        || std::env::split_paths(&std::env::var_os("PATH")?).find(|folder| folder.join(&link).exists());
    Some(folder.or_else(on_path)?.join(".."))
}

/// Runs the same command again, in the background or in place of this process, with its log in a file.
fn relaunch(daemon: bool, log_file: Option<&Path>) -> Result<(), Failure> {
    let (mut command, mut words) = (Command::new(std::env::current_exe()?), std::env::args_os());
    command.arg0(words.next().unwrap_or_default()).args(words).env(RELAUNCHED, "1");
    if daemon {
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    }
    if let Some(path) = log_file {
        command.stderr(File::options().create(true).append(true).open(path).map_err(unwritable(path))?);
    }
    if daemon { Ok(command.spawn().map(drop)?) } else { Err(command.exec().into()) }
}
