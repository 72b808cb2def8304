//! `cosnotify store`: checks, backups and copies of a store that is opened directly.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use futures_util::TryStreamExt;
use indicatif::{ProgressBar, ProgressStyle};

use super::operator::{Connection, Download};
use super::runtime::block_on;
use super::{Exit, Failure};
use crate::server::files::default_data_dir;
use crate::store::{Location, Missing, Store, StoreError};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Read the whole store, and report what it holds and any damage
    Check(Place),
    /// Write everything in the store to a new file, through the admin API if its service is running
    Backup {
        /// The file to write, which must not exist
        file: PathBuf,
        /// The postgres:// URL of a cluster's store
        #[arg(long, value_name = "URL", conflicts_with = "server")]
        store: Option<String>,
        #[command(flatten)]
        connection: Connection,
    },
    /// Make a new store from a backup
    Restore {
        #[command(flatten)]
        place: Place,
        /// A file from `store backup`
        file: PathBuf,
    },
    /// Copy a stopped site into a new store, of either kind
    Copy {
        /// A data directory or a postgres:// URL
        from: String,
        /// A data directory or a postgres:// URL that holds no store yet
        to: String,
    },
}

// URLs are parsed later, because clap would quote a wrong one with its password.
#[derive(clap::Args)]
#[group(multiple = false)]
pub(super) struct Place {
    /// The directory of an embedded store
    /// [default: the store that `serve` would use, by COSNOTIFY_STORE, COSNOTIFY_DATA_DIR or its own default]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// The postgres:// URL of a cluster's store
    #[arg(long, value_name = "URL")]
    store: Option<String>,
}

impl Place {
    /// The variables are not left to clap, since either flag must override both.
    fn location(self) -> Result<Location, Failure> {
        if let Some(folder) = self.data_dir {
            return Ok(Location::Embedded(folder));
        } else if let Some(url) = self.store.or_else(|| std::env::var("COSNOTIFY_STORE").ok()) {
            return Location::database(&url).map_err(|error| Exit::Usage.because(error));
        }
        let folder = std::env::var_os("COSNOTIFY_DATA_DIR").map(PathBuf::from).or_else(default_data_dir);
        folder.map(Location::Embedded).ok_or_else(|| Exit::Usage.because("give --data-dir or --store"))
    }
}

fn parse(text: &str) -> Result<Location, Failure> {
    Location::parse(text).map_err(|error| Exit::Usage.because(error))
}

impl Command {
    pub fn run(self) -> Result<(), Failure> {
        let style = ProgressStyle::with_template("{spinner} {bytes} ({bytes_per_sec})");
        let bar = ProgressBar::new_spinner().with_style(style.expect("the template is valid"));
        block_on(async {
            let report = self.carry_out(|bytes| bar.set_position(bytes)).await;
            bar.finish_and_clear();
            Ok(writeln!(io::stdout(), "{}", report?)?)
        })
    }

    async fn carry_out(self, progress: impl Fn(u64)) -> Result<String, Failure> {
        match self {
            Self::Check(place) => {
                with_store(&place.location()?, async |store| check(store, progress).await).await
            }
            Self::Backup { file, store, connection } => {
                let place = Place { data_dir: connection.folder().filter(|_| store.is_none()), store };
                if place.store.is_none() {
                    match async { connection.open().await?.backup().await }.await {
                        Ok(backup) => return download(backup, &file, progress).await,
                        // A service that is running after all holds the store's lock, which says so.
                        Err(Failure { exit: Exit::Unreachable, .. }) if connection.server.is_none() => {}
                        Err(failure) => return Err(failure),
                    }
                }
                with_store(&place.location()?, async |store| back_up(store, &file, progress).await).await
            }
            Self::Restore { place, file } => {
                let backup = tokio::fs::File::open(&file).await.map_err(|error| on_file(&file, &error))?;
                let target = place.location()?;
                Ok(format!("restored to {target}; {}", Store::restore(backup, &target, progress).await?))
            }
            Self::Copy { from, to } => {
                let target = parse(&to)?;
                let copy = async |store: &Store| Ok(store.copy_to(&target, progress).await?);
                Ok(format!("copied to {target}; {}", with_store(&parse(&from)?, copy).await?))
            }
        }
    }
}

async fn with_store<T>(
    location: &Location,
    work: impl AsyncFnOnce(&Store) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let store = Store::at(location, Missing::Refuse).await?;
    let outcome = work(&store).await;
    store.close().await;
    outcome
}

async fn check(store: &Store, progress: impl Fn(u64)) -> Result<String, Failure> {
    let (summary, problems) = store.check(progress).await?;
    for problem in &problems {
        writeln!(io::stdout(), "{problem}")?;
    }
    if problems.is_empty() {
        Ok(format!("the store is sound; {summary}"))
    } else {
        Err(Exit::Failed.because("the store failed its check; restore it from a backup"))
    }
}

async fn back_up(store: &Store, path: &Path, progress: impl Fn(u64)) -> Result<String, Failure> {
    let (mut file, mut backup) = (BackupFile::create(path)?, store.backup());
    while let Some(bytes) = backup.try_next().await? {
        progress(file.append(&bytes)?);
    }
    file.finish()
}

async fn download(mut backup: Download, path: &Path, progress: impl Fn(u64)) -> Result<String, Failure> {
    let mut file = BackupFile::create(path)?;
    while let Some(bytes) = backup.next().await? {
        progress(file.append(&bytes)?);
    }
    file.finish()
}

/// A new file that only its owner can read, and that is removed unless it is finished.
struct BackupFile<'a> {
    path: &'a Path,
    file: std::fs::File,
    bytes: u64,
    finished: bool,
}

impl<'a> BackupFile<'a> {
    fn create(path: &'a Path) -> Result<Self, Failure> {
        use std::os::unix::fs::OpenOptionsExt;
        let file = std::fs::File::options().write(true).create_new(true).mode(0o600).open(path);
        Ok(Self { path, file: file.map_err(|error| on_file(path, &error))?, bytes: 0, finished: false })
    }

    /// Returns the length so far.
    fn append(&mut self, bytes: &[u8]) -> Result<u64, Failure> {
        self.file.write_all(bytes).map_err(|error| on_file(self.path, &error))?;
        self.bytes += bytes.len() as u64;
        Ok(self.bytes)
    }

    fn finish(mut self) -> Result<String, Failure> {
        self.file.sync_all().map_err(|error| on_file(self.path, &error))?;
        // Otherwise a loss of power could take the file's name.
        let folder = std::path::absolute(self.path)?.with_file_name("");
        std::fs::File::open(&folder)
            .and_then(|folder| folder.sync_all())
            .map_err(|error| on_file(&folder, &error))?;
        self.finished = true;
        Ok(format!("wrote {} bytes to {}", self.bytes, self.path.display()))
    }
}

impl Drop for BackupFile<'_> {
    fn drop(&mut self) {
        if !self.finished {
            std::fs::remove_file(self.path).ok();
        }
    }
}

fn on_file(path: &Path, error: &io::Error) -> Failure {
    Exit::Failed.because(format_args!("{}: {error}", path.display()))
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        let exit = if matches!(error, StoreError::Unavailable(_)) { Exit::Unreachable } else { Exit::Failed };
        exit.because(error)
    }
}
