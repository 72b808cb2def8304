//! Backups: every row of a store as of one moment, in a stream that any kind of store can take.
//!
//! After the heading and the version, each row is its key and its value, each after a little-endian 32-bit
//! length. An empty key ends the stream; its value is the number of rows, as little-endian 64 bits.

use std::io::ErrorKind;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use tokio::io::{AsyncRead, AsyncReadExt, BufReader};

use super::check::{Checker, Summary};
use super::format::{FIRST_VERSION, VERSION, damaged, newer_version};
use super::rows::{PIECE_BYTES, Piece, Row};
use super::transfer::Pieces;
use super::{Location, Result, Store, StoreError, transfer};

const HEADING: &[u8] = b"cosnotify backup\n";

impl Store {
    /// The bytes of a backup, while the store goes on working. After an error they are of no use.
    pub fn backup(&self) -> BoxStream<'static, Result<Bytes>> {
        let heading = Bytes::from([HEADING, &[VERSION]].concat());
        let start = Some((self.snapshot(), Checker::default(), 0_u64));
        let rest = stream::try_unfold(start, |state| async move {
            let Some((mut pieces, mut checker, count)) = state else { return Ok(None) };
            let Some(rows) = pieces.try_next().await? else {
                checker.finish()?;
                let end = Row { key: Vec::new(), value: count.to_le_bytes().into() };
                return Ok(Some((frame(&[end]), None)));
            };
            rows.iter().try_for_each(|row| checker.add(row))?;
            Ok(Some((frame(&rows), Some((pieces, checker, count + rows.len() as u64)))))
        });
        stream::iter([Ok(heading)]).chain(rest).boxed()
    }

    /// Makes a new store from a backup. `progress` is told of the bytes restored so far.
    pub async fn restore(
        backup: impl AsyncRead + Send + Unpin,
        target: &Location,
        progress: impl Fn(u64),
    ) -> Result<Summary> {
        transfer::fill(target, read(backup).await?, progress).await
    }
}

/// Checks the heading, and gives the rows after it.
pub(super) async fn read<'a>(backup: impl AsyncRead + Send + Unpin + 'a) -> Result<Pieces<'a>> {
    let mut input = BufReader::with_capacity(PIECE_BYTES, backup);
    let mut heading = Vec::new();
    (&mut input).take(HEADING.len() as u64 + 1).read_to_end(&mut heading).await?;
    match heading.strip_prefix(HEADING) {
        Some([FIRST_VERSION..=VERSION]) => {}
        Some([version]) => return Err(newer_version(version).at("the backup")),
        _ => return Err(StoreError::Unusable("the file is not a cosnotify backup".into())),
    }
    let pieces = stream::try_unfold(Some((input, 0)), |state| async move {
        let Some((mut input, mut count)) = state else { return Ok(None) };
        let (rows, more) = read_piece(&mut input, &mut count).await?;
        Ok(Some((rows, more.then_some((input, count)))))
    });
    Ok(pieces.boxed())
}

fn frame(rows: &[Row]) -> Bytes {
    let mut out = Vec::with_capacity(rows.iter().map(|row| row.bytes() + 2 * size_of::<u32>()).sum());
    for part in rows.iter().flat_map(|row| [&row.key, &row.value]) {
        out.extend((part.len() as u32).to_le_bytes());
        out.extend_from_slice(part);
    }
    out.into()
}

/// Some rows, and whether more follow.
async fn read_piece(input: &mut (impl AsyncRead + Unpin), count: &mut u64) -> Result<(Vec<Row>, bool)> {
    let mut piece = Piece::default();
    loop {
        let row = Row { key: read_part(input).await?, value: read_part(input).await? };
        if row.key.is_empty() {
            let whole = row.value == count.to_le_bytes() && input.read(&mut [0]).await? == 0;
            return if whole { Ok((piece.rows, false)) } else { Err(damaged("the backup's end is wrong")) };
        }
        *count += 1;
        if let Some(full) = piece.add(row) {
            return Ok((full, true));
        }
    }
}

async fn read_part(input: &mut (impl AsyncRead + Unpin)) -> Result<Vec<u8>> {
    let cut_short = || damaged("the backup is cut short");
    let length = match input.read_u32_le().await {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Err(cut_short()),
        length => length? as usize,
    };
    // The length is not trusted: the buffer grows only as bytes arrive.
    let mut part = Vec::with_capacity(length.min(PIECE_BYTES));
    input.take(length as u64).read_to_end(&mut part).await?;
    if part.len() == length { Ok(part) } else { Err(cut_short()) }
}
