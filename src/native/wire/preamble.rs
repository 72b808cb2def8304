//! The first eight bytes from each end, which every version of the protocol will keep.

use std::fmt;
use std::io;

use tokio::io::{AsyncRead, AsyncReadExt};

const MAGIC: [u8; 4] = *b"CNFY";

/// The versions that one end speaks. The connection uses the newest that both do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Versions {
    pub oldest: u16,
    pub newest: u16,
}

impl Versions {
    pub const OURS: Self = Self { oldest: 1, newest: 1 };

    pub fn preamble(self) -> Vec<u8> {
        [&MAGIC[..], &self.oldest.to_le_bytes(), &self.newest.to_le_bytes()].concat()
    }

    /// The peer's versions, or the first bytes of whatever else it speaks.
    pub async fn read(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Result<Self, [u8; 4]>> {
        let mut magic = [0; 4];
        stream.read_exact(&mut magic).await?;
        if magic != MAGIC {
            return Ok(Err(magic));
        }
        Ok(Ok(Self { oldest: stream.read_u16_le().await?, newest: stream.read_u16_le().await? }))
    }

    pub fn overlap(self, other: Self) -> bool {
        self.oldest.max(other.oldest) <= self.newest.min(other.newest)
    }
}

impl fmt::Display for Versions {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self { oldest, newest } if oldest == newest => write!(out, "version {oldest}"),
            Self { oldest, newest } => write!(out, "versions {oldest} to {newest}"),
        }
    }
}
