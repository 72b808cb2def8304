//! `cosnotify credential`: the hashes that the configuration file holds in place of secrets.

use std::io::{self, IsTerminal, Write};

use super::{Exit, Failure};
use crate::access::secret::{PasswordHash, TokenHash, new_token};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Read a password from the terminal or standard input, and print its hash
    Password,
    /// Print a new token, and on a second line its hash
    Token,
}

impl Command {
    pub fn run(self) -> Result<(), Failure> {
        let text = match self {
            Self::Password => PasswordHash::of(&read_password()?)?.to_string(),
            Self::Token => {
                let token = new_token()?;
                format!("{token}\n{}", TokenHash::of(&token))
            }
        };
        Ok(writeln!(io::stdout(), "{text}")?)
    }
}

fn read_password() -> Result<String, Failure> {
    let password = if io::stdin().is_terminal() {
        let password = rpassword::prompt_password("Password: ")?;
        if password != rpassword::prompt_password("Again: ")? {
            return Err(Exit::Usage.because("the two passwords differ"));
        }
        password
    } else {
        let line = io::stdin().lines().next().transpose()?.unwrap_or_default();
        line.trim_start_matches('\u{feff}').to_owned()
    };
    if password.is_empty() {
        return Err(Exit::Usage.because("the password is empty"));
    }
    Ok(password)
}
