//! Kubernetes quantities, read exactly.

use std::{borrow::Cow, fmt};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize};

/// An amount such as `100Gi`, `100G` or `500m`, as the user wrote it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct Quantity(String);

impl Quantity {
    /// The amount in whole units, rounded up. `None` if it is malformed, negative or too large.
    pub fn value(&self) -> Option<u64> {
        u64::try_from(self.shifted(0)?).ok()
    }

    /// The amount in thousandths, as processors are shared out.
    pub(crate) fn thousandths(&self) -> Option<u128> {
        self.shifted(3)
    }

    fn shifted(&self, places: i32) -> Option<u128> {
        let text = self.0.strip_prefix('+').unwrap_or(&self.0);
        let (number, suffix) =
            text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
        let position = |units: [&str; 6]| units.iter().zip(1..).find(|(unit, _)| **unit == suffix).map(|(_, n)| n);
        let (twos, tens): (i32, i32) = match suffix {
            "" => (0, 0),
            "m" => (0, -3),
            _ => match (position(["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]), position(["k", "M", "G", "T", "P", "E"])) {
                (Some(power), _) => (10 * power, 0),
                (_, Some(power)) => (0, 3 * power),
                _ => (0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?),
            },
        };
        let tens = tens.checked_sub(i32::try_from(fraction.len()).ok()?)?.checked_add(places)?;
        let (scaled, scale) = (digits.checked_mul(1 << twos)?, 10_u128.checked_pow(tens.unsigned_abs())?);
        if tens < 0 { Some(scaled.div_ceil(scale)) } else { scaled.checked_mul(scale) }
    }
}

impl From<&str> for Quantity {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        match serde_json::Value::deserialize(from)? {
            serde_json::Value::String(text) => Ok(Self(text)),
            serde_json::Value::Number(number) => Ok(Self(number.to_string())),
            _ => Err(serde::de::Error::custom("expected a quantity such as 100Gi")),
        }
    }
}

impl JsonSchema for Quantity {
    fn schema_name() -> Cow<'static, str> {
        "RingwrightQuantity".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "x-kubernetes-int-or-string": true,
            "pattern": r"^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][+-]?[0-9]+)?$",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimal_and_binary_units_give_the_right_byte_counts() {
        let cases = [
            ("100G", 100_000_000_000),
            ("100Gi", 107_374_182_400),
            ("1.5Ti", 1_649_267_441_664),
            ("1e9", 1_000_000_000),
            ("1E", 1_000_000_000_000_000_000),
            ("1500m", 2),
            ("9007199254740993", 9_007_199_254_740_993),
        ];
        for (text, bytes) in cases {
            assert_eq!(Quantity::from(text).value(), Some(bytes), "{text}");
        }
    }

    #[test]
    fn malformed_quantities_have_no_value() {
        for text in ["", "Gi", "-1Gi", "100GB", "100gi", "1.2.3", "1 Gi", "16Ei", "1e99", "1e-2147483648", ".", "1K"] {
            assert_eq!(Quantity::from(text).value(), None, "{text}");
        }
    }
}
