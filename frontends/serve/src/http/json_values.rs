//! A tensor's elements as JSON has them, to and from their bytes.

use std::fmt;

use edgerun::TensorType;
use half::{bf16, f16};
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::Number;
use serde_json::value::{RawValue, to_raw_value};

#[derive(Clone, Copy, Debug)]
pub(super) enum Scalar<'a> {
    Bool(bool),
    Integer(i128),
    Real(f64),
    Text(&'a str),
}

impl fmt::Display for Scalar<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(formatter),
            Self::Integer(value) => value.fmt(formatter),
            Self::Real(value) => write!(formatter, "{value:?}"),
            Self::Text(_) => formatter.write_str("a string"),
        }
    }
}

/// Hands `take` each value in `data`, whose lists may be nested or flat.
pub(super) fn for_each(data: &RawValue, mut take: impl FnMut(Scalar) -> Result<(), String>) -> Result<(), String> {
    Flatten(&mut take)
        .deserialize(&mut serde_json::Deserializer::from_str(data.get()))
        .map_err(|error| error.to_string())
}

struct Flatten<'a>(&'a mut dyn FnMut(Scalar) -> Result<(), String>);

impl<'de> DeserializeSeed<'de> for Flatten<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Flatten<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a value, or a list of them")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        while list.next_element_seed(Flatten(self.0))?.is_some() {}
        Ok(())
    }

    /// That is how a real number comes if any crate of the program turns on serde_json's `arbitrary_precision`.
    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<(), A::Error> {
        let number = Number::deserialize(MapAccessDeserializer::new(map))?;
        self.visit_f64(number.as_f64().ok_or_else(|| de::Error::custom("a number is out of range"))?)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<(), E> {
        self.0(Scalar::Bool(value)).map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<(), E> {
        self.0(Scalar::Integer(value.into())).map_err(E::custom)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        self.0(Scalar::Integer(value.into())).map_err(E::custom)
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        self.0(Scalar::Real(value)).map_err(E::custom)
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<(), E> {
        self.0(Scalar::Text(value)).map_err(E::custom)
    }
}

/// Whether JSON has a form for one such number.
pub(super) fn has_json_form(element: TensorType) -> bool {
    !matches!(element, TensorType::Complex64 | TensorType::Complex128 | TensorType::Int4)
}

/// Writes `value` to `place` as an `element`, unless that cannot hold it.
pub(super) fn store(value: Scalar, element: TensorType, place: &mut [u8]) -> Option<()> {
    let (whole, real) = match value {
        Scalar::Bool(value) => (Some(value.into()).filter(|_| element == TensorType::Bool), None),
        Scalar::Integer(value) => (Some(value), Some(value as f64)),
        Scalar::Real(value) => ((value.fract() == 0.0).then_some(value as i128), Some(value)),
        Scalar::Text(_) => return None,
    };
    let mut put = |bytes: &[u8]| place.copy_from_slice(bytes);
    match element {
        TensorType::Bool => put(&[u8::try_from(whole?).ok().filter(|&value| value <= 1)?]),
        TensorType::Uint8 => put(&u8::try_from(whole?).ok()?.to_le_bytes()),
        TensorType::Uint16 => put(&u16::try_from(whole?).ok()?.to_le_bytes()),
        TensorType::Uint32 => put(&u32::try_from(whole?).ok()?.to_le_bytes()),
        TensorType::Uint64 => put(&u64::try_from(whole?).ok()?.to_le_bytes()),
        TensorType::Int8 => put(&i8::try_from(whole?).ok()?.to_le_bytes()),
        TensorType::Int16 => put(&i16::try_from(whole?).ok()?.to_le_bytes()),
        TensorType::Int32 => put(&i32::try_from(whole?).ok()?.to_le_bytes()),
        TensorType::Int64 => put(&i64::try_from(whole?).ok()?.to_le_bytes()),
        TensorType::Float16 => put(&Some(f16::from_f64(real?)).filter(|value| value.is_finite())?.to_le_bytes()),
        TensorType::Bfloat16 => put(&Some(bf16::from_f64(real?)).filter(|value| value.is_finite())?.to_le_bytes()),
        TensorType::Float32 => put(&Some(real? as f32).filter(|value| value.is_finite())?.to_le_bytes()),
        TensorType::Float64 => put(&real?.to_le_bytes()),
        _ => return None,
    }
    Some(())
}

/// The flat list of the `element`s in `bytes`, unless JSON has no form for one of them.
pub(super) fn list(element: TensorType, bytes: &[u8]) -> Option<Box<RawValue>> {
    fn of<const SIZE: usize, T: Serialize>(bytes: &[u8], read: fn([u8; SIZE]) -> T) -> Option<Box<RawValue>> {
        to_raw_value(&Vec::from_iter(bytes.as_chunks().0.iter().map(|&chunk| read(chunk)))).ok()
    }
    let list = match element {
        TensorType::Bool => of(bytes, |[byte]| byte != 0),
        TensorType::Uint8 => of(bytes, u8::from_le_bytes),
        TensorType::Uint16 => of(bytes, u16::from_le_bytes),
        TensorType::Uint32 => of(bytes, u32::from_le_bytes),
        TensorType::Uint64 => of(bytes, u64::from_le_bytes),
        TensorType::Int8 => of(bytes, i8::from_le_bytes),
        TensorType::Int16 => of(bytes, i16::from_le_bytes),
        TensorType::Int32 => of(bytes, i32::from_le_bytes),
        TensorType::Int64 => of(bytes, i64::from_le_bytes),
        TensorType::Float16 => of(bytes, |chunk| f16::from_le_bytes(chunk).to_f32()),
        TensorType::Bfloat16 => of(bytes, |chunk| bf16::from_le_bytes(chunk).to_f32()),
        TensorType::Float32 => of(bytes, f32::from_le_bytes),
        TensorType::Float64 => of(bytes, f64::from_le_bytes),
        _ => None,
    };
    // That is what serde_json writes for an infinity or a NaN.
    list.filter(|list| !list.get().contains("null"))
}

#[cfg(test)]
#[test]
fn values_come_back_as_they_were_or_are_refused() {
    use TensorType::*;
    let round_trip = |element: TensorType, json: &str| {
        let mut bytes = Vec::new();
        let append = |value: Scalar| {
            let mut place = vec![0; element.bits() / 8];
            store(value, element, &mut place).map(|()| bytes.extend(place)).ok_or_else(|| value.to_string())
        };
        for_each(serde_json::from_str(json).unwrap(), append).ok()?;
        Some(list(element, &bytes)?.get().to_owned())
    };
    for (element, json) in [
        (Bool, "[true,false]"),
        (Int8, "[-128,127]"),
        (Uint64, "[18446744073709551615]"),
        (Int64, "[-9223372036854775808]"),
        (Float16, "[0.5,-65504.0]"),
        (Float32, "[0.1,1e-45]"),
    ] {
        assert_eq!(round_trip(element, json).as_deref(), Some(json));
    }
    assert_eq!(round_trip(Uint8, "[[1,2.0],[[3]]]").as_deref(), Some("[1,2,3]"));
    for (element, json) in [
        (Uint8, "[256]"),
        (Uint8, "[-1]"),
        (Int32, "[0.5]"),
        (Int8, "[true]"),
        (Float32, "[1e39]"),
        (Float32, "[null]"),
    ] {
        assert_eq!(round_trip(element, json), None, "{json}");
    }
    assert!(list(Float32, &f32::INFINITY.to_le_bytes()).is_none());
}
