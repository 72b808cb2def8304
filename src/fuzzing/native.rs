//! The frames of the native protocol, in both directions.

use std::fmt::Debug;

use futures_util::FutureExt;

use crate::data;
use crate::native::wire::{Frame, FrameReader, Message, Reply, Request, Versions, event_ranges, put_frame};

const MAX_PAYLOAD_BYTES: usize = 2048;

/// How many bytes arrive at a time, and the frames. Its lowest bit says whether the service sends them.
pub fn native(data: &[u8]) {
    let [step, stream @ ..] = data else { return };
    if let Some(Ok(Ok(theirs))) = Versions::read(&mut { stream }).now_or_never() {
        let _ = (theirs.overlap(Versions::OURS), theirs.to_string());
    }
    if step & 1 == 0 { check::<Request>(stream, *step) } else { check::<Reply>(stream, *step) }
}

fn check<M: Message + PartialEq + Debug>(stream: &[u8], step: u8) {
    let whole = frames::<M>(stream, usize::MAX);
    assert_eq!(frames(stream, usize::from(step) + 1), whole, "the cuts in a stream do not matter");
    for Frame { session, message, payload, .. } in whole {
        for range in event_ranges(&payload).flatten() {
            let _ = data::Contents::from_native(&payload[range]).and_then(|contents| contents.to_json());
        }
        let Some(message) = message else { continue };
        let mut written = Vec::new();
        put_frame(&mut written, session, &message, &payload);
        let size = written.len();
        assert_eq!(frames(&written, usize::MAX), [Frame { size, session, message: Some(message), payload }]);
    }
}

/// Those before the first that is malformed.
fn frames<M: Message>(stream: &[u8], step: usize) -> Vec<Frame<M>> {
    let (mut reader, mut frames) = (FrameReader::new(), Vec::new());
    reader.trust(MAX_PAYLOAD_BYTES);
    for mut piece in stream.chunks(step) {
        while !piece.is_empty() {
            reader.fill(&mut piece).now_or_never().unwrap().unwrap();
        }
        while let Some(frame) = reader.next().transpose() {
            let Ok(frame) = frame else { return frames };
            frames.push(frame);
        }
    }
    frames
}
