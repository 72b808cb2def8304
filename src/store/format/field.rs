//! How numbers, text and collections are written.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;

use super::damaged;
use crate::store::Result;

/// Something with a stored form. Every form takes at least one byte.
pub(crate) trait Field: Sized {
    fn put(&self, out: &mut Vec<u8>);
    fn take(input: &mut Input) -> Result<Self>;

    /// Writes the optional fields, which only the whole value of a row can have.
    fn put_optional(&self, _: &mut Vec<u8>) {}

    /// Reads one optional field. Returns false if its number is not known.
    fn take_optional(&mut self, _number: u32, _: &mut Input) -> Result<bool> {
        Ok(false)
    }
}

/// A field at its default is left out, so that a record which uses nothing new keeps its old form.
pub(super) fn put_optional<T: Field + Default + PartialEq>(number: u32, value: &T, out: &mut Vec<u8>) {
    if *value != T::default() {
        let mut bytes = Vec::new();
        value.put(&mut bytes);
        number.put(out);
        put_bytes(&bytes, out);
    }
}

/// The bytes that are still to be read.
pub(crate) struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    pub fn take<T: Field>(&mut self) -> Result<T> {
        T::take(self)
    }

    pub fn bytes(&mut self) -> Result<&'a [u8]> {
        let length = self.take()?;
        self.0.split_off(..length).ok_or_else(|| damaged("it ends within a field"))
    }

    fn list<T: Field, C: FromIterator<T>>(&mut self) -> Result<C> {
        (0..self.take::<usize>()?).map(|_| self.take()).collect()
    }
}

pub(crate) fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    bytes.len().put(out);
    out.extend_from_slice(bytes);
}

pub(super) fn put_list<'a, T: Field + 'a>(items: impl ExactSizeIterator<Item = &'a T>, out: &mut Vec<u8>) {
    items.len().put(out);
    items.for_each(|item| item.put(out));
}

/// LEB128: seven bits a byte, lowest first, with the top bit set on all but the last.
macro_rules! unsigned {
    ($($type:ty),*) => {$(
        impl Field for $type {
            fn put(&self, out: &mut Vec<u8>) {
                let mut rest = *self;
                while rest >= 0x80 {
                    out.push(rest as u8 | 0x80);
                    rest >>= 7;
                }
                out.push(rest as u8);
            }

            fn take(input: &mut Input) -> Result<Self> {
                let mut value = 0;
                for shift in (0..Self::BITS).step_by(7) {
                    let byte = *input.0.split_off_first().ok_or_else(|| damaged("it ends within a number"))?;
                    let bits = Self::from(byte & 0x7f);
                    if bits.leading_zeros() < shift {
                        break;
                    }
                    value |= bits << shift;
                    if byte < 0x80 {
                        return Ok(value);
                    }
                }
                Err(damaged("a number is too large"))
            }
        }
    )*};
}
unsigned!(u16, u32, u64, u128, usize);

/// Zigzag: 0, -1, 1, -2 are written as 0, 1, 2, 3.
macro_rules! signed {
    ($($type:ty as $unsigned:ty),*) => {$(
        impl Field for $type {
            fn put(&self, out: &mut Vec<u8>) {
                ((self << 1) ^ (self >> (Self::BITS - 1))).cast_unsigned().put(out);
            }

            fn take(input: &mut Input) -> Result<Self> {
                let zigzag: $unsigned = input.take()?;
                Ok((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
            }
        }
    )*};
}
signed!(i16 as u16, i64 as u64, i128 as u128);

impl Field for bool {
    fn put(&self, out: &mut Vec<u8>) {
        out.push(u8::from(*self));
    }

    fn take(input: &mut Input) -> Result<Self> {
        match input.take::<u16>()? {
            flag @ (0 | 1) => Ok(flag == 1),
            other => Err(damaged(format!("{other} is not a flag"))),
        }
    }
}

impl Field for Bytes {
    fn put(&self, out: &mut Vec<u8>) {
        put_bytes(self, out);
    }

    fn take(input: &mut Input) -> Result<Self> {
        input.bytes().map(Self::copy_from_slice)
    }
}

macro_rules! text {
    ($($type:ty),*) => {$(
        impl Field for $type {
            fn put(&self, out: &mut Vec<u8>) {
                put_bytes(self.as_bytes(), out);
            }

            fn take(input: &mut Input) -> Result<Self> {
                str::from_utf8(input.bytes()?).map(Self::from).map_err(|_| damaged("a text is not UTF-8"))
            }
        }
    )*};
}
text!(String, Arc<str>);

macro_rules! lists {
    ($($type:ty: $($bound:ident)?),*) => {$(
        impl<T: Field $(+ $bound)?> Field for $type {
            fn put(&self, out: &mut Vec<u8>) {
                put_list(self.iter(), out);
            }

            fn take(input: &mut Input) -> Result<Self> {
                input.list::<T, _>()
            }
        }
    )*};
}
lists!(Vec<T>:, Arc<[T]>:, BTreeSet<T>: Ord);

impl<K: Field + Ord, V: Field> Field for BTreeMap<K, V> {
    fn put(&self, out: &mut Vec<u8>) {
        self.len().put(out);
        for (key, value) in self {
            key.put(out);
            value.put(out);
        }
    }

    fn take(input: &mut Input) -> Result<Self> {
        input.list::<(K, V), _>()
    }
}

impl<T: Field> Field for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        put_list(self.iter(), out);
    }

    fn take(input: &mut Input) -> Result<Self> {
        input.take::<bool>()?.then(|| input.take()).transpose()
    }
}

impl<T: Field> Field for Arc<T> {
    fn put(&self, out: &mut Vec<u8>) {
        T::put(self, out);
    }

    fn take(input: &mut Input) -> Result<Self> {
        input.take().map(Self::new)
    }
}

impl<A: Field, B: Field> Field for (A, B) {
    fn put(&self, out: &mut Vec<u8>) {
        self.0.put(out);
        self.1.put(out);
    }

    fn take(input: &mut Input) -> Result<Self> {
        Ok((input.take()?, input.take()?))
    }
}

impl<T: Field> Field for [T; 2] {
    fn put(&self, out: &mut Vec<u8>) {
        self.iter().for_each(|item| item.put(out));
    }

    fn take(input: &mut Input) -> Result<Self> {
        Ok([input.take()?, input.take()?])
    }
}

/// Fixes the order and types of a struct's stored fields. A change to the struct fails to compile here.
///
/// A row's value may have optional fields after a semicolon: `Marks { sequence: u64; 1 => gaps: Vec<u64> }`.
/// A release that does not know a number passes over it if it is odd, and refuses the row if it is even.
macro_rules! fields {
    ($($name:ident {
        $($field:tt: $type:ty),* $(,)? $(; $($number:literal => $optional:ident: $optional_type:ty),* $(,)?)?
    })*) => {$(
        impl Field for $name {
            fn put(&self, out: &mut Vec<u8>) {
                $(<$type as Field>::put(&self.$field, out);)*
            }

            fn take(input: &mut Input) -> Result<Self> {
                Ok(Self { $($field: input.take::<$type>()?,)* $($($optional: Default::default(),)*)? })
            }

            $(
                fn put_optional(&self, out: &mut Vec<u8>) {
                    $(super::field::put_optional::<$optional_type>($number, &self.$optional, out);)*
                }

                fn take_optional(&mut self, number: u32, input: &mut Input) -> Result<bool> {
                    match number {
                        $($number => self.$optional = input.take()?,)*
                        _ => return Ok(false),
                    }
                    Ok(true)
                }
            )?
        }
    )*};
}

/// Fixes the number that stands for each variant of an enum.
macro_rules! codes {
    ($($name:ident { $($variant:ident = $code:literal),* $(,)? })*) => {$(
        impl Field for $name {
            fn put(&self, out: &mut Vec<u8>) {
                out.push(match self { $(Self::$variant => $code),* });
            }

            fn take(input: &mut Input) -> Result<Self> {
                match input.take::<u16>()? {
                    $($code => Ok(Self::$variant),)*
                    code => Err(StoreError::NewerFormat(format!("unknown {} {code}", stringify!($name)))),
                }
            }
        }
    )*};
}

pub(super) use {codes, fields};
