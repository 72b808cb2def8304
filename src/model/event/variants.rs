//! The re-encodings of an event, kept so that each form is made once for all its consumers.

use std::sync::atomic::{AtomicUsize, Ordering};

use once_cell::race::OnceBox;

use super::{Event, Form};

/// How many bytes of re-encodings the whole process keeps. Beyond it they are made afresh for each use.
const MAX_VARIANT_BYTES: usize = 16 << 20;
static VARIANT_BYTES: AtomicUsize = AtomicUsize::new(0);

pub(super) type Variants = OnceBox<Variant>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum VariantKey {
    Cdr(Form),
    Mqtt,
}

impl From<Form> for VariantKey {
    fn from(form: Form) -> Self {
        Self::Cdr(form)
    }
}

/// The event's bytes in another form: a link in a list that only grows.
pub(super) struct Variant {
    form: VariantKey,
    bytes: Box<[u8]>,
    next: Variants,
}

impl Event {
    /// The bytes in `form`, if they were kept.
    pub fn variant(&self, form: impl Into<VariantKey>) -> Option<&[u8]> {
        let (form, mut variant) = (form.into(), self.0.header.header.variants.get()?);
        while variant.form != form {
            variant = variant.next.get()?;
        }
        Some(&variant.bytes)
    }

    /// Keeps the bytes in `form` for other consumers, if the budget allows.
    pub fn keep_variant(&self, form: impl Into<VariantKey>, bytes: &[u8]) {
        let form = form.into();
        let charge = |used| Some(used + Variant::cost(bytes)).filter(|&total| total <= MAX_VARIANT_BYTES);
        if VARIANT_BYTES.fetch_update(Ordering::Relaxed, Ordering::Relaxed, charge).is_err() {
            return;
        }
        let mut new = Box::new(Variant { form, bytes: bytes.into(), next: OnceBox::new() });
        let mut slot = &self.0.header.header.variants;
        while let Err(refused) = slot.set(new) {
            match slot.get() {
                Some(other) if other.form != form => (slot, new) = (&other.next, refused),
                _ => return,
            }
        }
    }
}

impl Variant {
    fn cost(bytes: &[u8]) -> usize {
        size_of::<Self>() + bytes.len()
    }
}

impl Drop for Variant {
    fn drop(&mut self) {
        VARIANT_BYTES.fetch_sub(Self::cost(&self.bytes), Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Contents, Encoding, Shape};

    const FORM: Form = Form { shape: Shape::Structured, encoding: Encoding::NATIVE, phase: 4 };

    #[test]
    fn variants_are_kept_by_form_within_the_budget() {
        let event = Event::new(FORM, Contents::default(), b"abc");
        let (second, third) = (Form { phase: 0, ..FORM }, Form { shape: Shape::Any, ..FORM });
        event.keep_variant(second, b"two");
        event.keep_variant(third, &vec![0; MAX_VARIANT_BYTES]);
        assert_eq!((event.variant(second), event.variant(third)), (Some(&b"two"[..]), None));
        event.keep_variant(third, b"three");
        assert_eq!(event.variant(third), Some(&b"three"[..]));
    }
}
