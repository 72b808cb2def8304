//! `cosnotify config`.

use std::io::{self, Write};
use std::path::PathBuf;

use super::{Exit, Failure, serve};
use crate::server::config::EXAMPLE;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Check a configuration and its certificates as `serve` would, and list the services that would run
    Check {
        /// The configuration file, if --config does not name it
        file: Option<PathBuf>,
        #[command(flatten)]
        flags: Box<serve::Arguments>,
    },
    /// Print a configuration file that explains every key
    Example,
}

impl Command {
    pub fn run(self) -> Result<(), Failure> {
        let mut out = io::stdout().lock();
        let Self::Check { file, flags } = self else { return Ok(out.write_all(EXAMPLE.as_bytes())?) };
        let mut sources = flags.sources()?;
        sources.file = file.or(sources.file);
        let file = sources.file.as_ref().ok_or_else(|| Exit::Usage.because("name the file to check"))?;
        let config = sources.load()?;
        crate::server::check_certificates(&config)?;
        writeln!(out, "{} is valid", file.display())?;
        for (service, table) in config.enabled() {
            writeln!(out, "{service:10}  {}", config.bind_address(service, &table))?;
        }
        for name in config.factories.keys() {
            writeln!(out, "{:10}  {name}", "factory")?;
        }
        Ok(())
    }
}
