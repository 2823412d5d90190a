//! How a key's name is stored.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum KeyFormat {
    Plain,
    /// As a serialized Java string, which is what Spring's default `RedisTemplate` makes of both
    /// keys and values.
    Jdk,
}

impl KeyFormat {
    pub const ALL: [Self; 2] = [Self::Plain, Self::Jdk];

    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Jdk => "jdk",
        }
    }

    pub fn other(self) -> Self {
        if self == Self::Plain { Self::Jdk } else { Self::Plain }
    }

    pub fn encode(self, name: &str) -> Vec<u8> {
        if self == Self::Plain {
            return name.into();
        }
        // Java's "modified UTF-8" encodes each UTF-16 unit on its own.
        let mut text = Vec::new();
        for unit in name.encode_utf16() {
            let six_bits = |shift: u16| 0x80 | (unit >> shift & 0x3f) as u8;
            match unit {
                1..=0x7f => text.push(unit as u8),
                0 | 0x80..=0x7ff => text.extend([0xc0 | (unit >> 6) as u8, six_bits(0)]),
                _ => text.extend([0xe0 | (unit >> 12) as u8, six_bits(6), six_bits(0)]),
            }
        }
        let length = u16::try_from(text.len()).unwrap_or(u16::MAX).to_be_bytes();
        [&[0xac, 0xed, 0x00, 0x05, 0x74][..], &length, &text].concat()
    }
}

/// A name that stays in the key's Cluster slot, whatever plain text is put around it.
pub(crate) fn in_slot_of(key: &[u8]) -> Vec<u8> {
    let after_brace = key.splitn(2, |byte| *byte == b'{').nth(1);
    match after_brace.and_then(|rest| rest.iter().position(|byte| *byte == b'}')) {
        Some(1..) => key.into(),
        _ => [b"{", key, b"}"].concat(),
    }
}

#[cfg(test)]
mod tests {
    use super::KeyFormat;

    /// The bytes are those that an `ObjectOutputStream` writes.
    #[test]
    fn a_name_is_serialized_as_java_does_it() {
        assert_eq!(KeyFormat::Jdk.encode("job"), b"\xac\xed\x00\x05t\x00\x03job");
        assert_eq!(
            KeyFormat::Jdk.encode("é锁🛒"),
            b"\xac\xed\x00\x05t\x00\x0b\xc3\xa9\xe9\x94\x81\xed\xa0\xbd\xed\xbb\x92"
        );
    }
}
