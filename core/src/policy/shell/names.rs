//! Lists of programs' names. Every word of a command is looked up in several, so a miss is quick.

/// Names that spaces divide, in lower case.
pub struct Names {
    list: &'static str,
    /// For each first byte, a bit for each length that a name with it has. Both count modulo 32.
    lengths: [u32; 32],
}

impl Names {
    pub const fn new(list: &'static str) -> Self {
        let (bytes, mut lengths) = (list.as_bytes(), [0; 32]);
        let (mut start, mut end) = (0, 0);
        while end <= bytes.len() {
            if end == bytes.len() || bytes[end] == b' ' {
                lengths[bytes[start] as usize % 32] |= 1 << ((end - start) % 32);
                start = end + 1;
            }
            end += 1;
        }
        Self { list, lengths }
    }

    /// In any case, as on Windows.
    pub fn has(&self, word: &str) -> bool {
        let Some(first) = word.bytes().next() else { return false };
        self.lengths[usize::from(first) % 32] & 1 << (word.len() % 32) != 0
            && is_among(self.list, word)
    }
}

/// As [`Names::has`], for a list that is short or seldom used.
pub fn is_among(list: &str, word: &str) -> bool {
    list.as_bytes().split(|byte| *byte == b' ').any(|one| one.eq_ignore_ascii_case(word.as_bytes()))
}
