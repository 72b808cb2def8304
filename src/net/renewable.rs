//! Something read from files that may be replaced while the service runs.

use std::io;
use std::path::PathBuf;
use std::time::SystemTime;

use parking_lot::Mutex;

type Stamps = Vec<Option<(SystemTime, u64)>>;

/// Looks at its files whenever it is used, which costs little beside a TLS handshake and needs no timer.
pub(crate) struct Renewable<T> {
    files: Vec<PathBuf>,
    load: Box<dyn Fn() -> io::Result<T> + Send + Sync>,
    loaded: Mutex<(Stamps, T)>,
}

impl<T: Clone> Renewable<T> {
    pub fn new(
        files: Vec<PathBuf>,
        load: impl Fn() -> io::Result<T> + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let loaded = Mutex::new((stamps(&files), load()?));
        Ok(Self { files, load: Box::new(load), loaded })
    }

    /// While the files are unusable, as between the renewal of a certificate and of its key, the old value serves.
    pub fn current(&self) -> T {
        let now = stamps(&self.files);
        let (seen, value) = &mut *self.loaded.lock();
        if *seen != now {
            *seen = now;
            match (self.load)() {
                Ok(renewed) => {
                    *value = renewed;
                    tracing::info!("certificates reloaded");
                }
                Err(error) => tracing::warn!(%error, "keeping the old certificates"),
            }
        }
        value.clone()
    }
}

fn stamps(files: &[PathBuf]) -> Stamps {
    let stamp = |file: &PathBuf| file.metadata().and_then(|about| Ok((about.modified()?, about.len()))).ok();
    files.iter().map(stamp).collect()
}
