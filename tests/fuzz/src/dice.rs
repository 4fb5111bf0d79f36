//! Reads an input as a row of choices, so that random bytes already make telling cases.

/// Once the input has run out, every choice is the first.
pub struct Dice<'a>(&'a [u8]);

impl<'a> Dice<'a> {
    pub fn new(input: &'a [u8]) -> Self {
        Self(input)
    }

    pub fn is_spent(&self) -> bool {
        self.0.is_empty()
    }

    fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or_default()
    }

    pub fn below(&mut self, bound: usize) -> usize {
        let high = if bound > 256 { usize::from(self.byte()) << 8 } else { 0 };
        (high | usize::from(self.byte())) % bound.max(1)
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == count - 1
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// Takes one of `items` out, if there is any.
    pub fn take<T>(&mut self, items: &mut Vec<T>) -> Option<T> {
        (!items.is_empty()).then(|| items.remove(self.below(items.len())))
    }

    /// Up to `most` pieces: ASCII as it stands in the input, `words` (split at `¦`), characters
    /// and stray bytes.
    pub fn bytes(&mut self, words: &str, most: usize) -> Vec<u8> {
        let (words, mut bytes) = (Vec::from_iter(words.split('¦')), Vec::new());
        for _ in 0..self.below(most + 1).min(self.0.len()) {
            match self.byte() {
                ascii @ 0..0x80 => bytes.push(ascii),
                0xff => bytes.push(self.byte()),
                plane @ 0xfb..=0xfe => {
                    let code =
                        [0, [0, 0, 1, 14][usize::from(plane - 0xfb)], self.byte(), self.byte()];
                    let character = char::from_u32(u32::from_be_bytes(code)).unwrap_or_default();
                    bytes.extend(character.encode_utf8(&mut [0; 4]).bytes());
                }
                word => bytes.extend(words[usize::from(word - 0x80) % words.len()].bytes()),
            }
        }
        bytes
    }

    pub fn text(&mut self, words: &str, most: usize) -> String {
        String::from_utf8_lossy(&self.bytes(words, most)).into()
    }

    /// `bytes` with a short stretch replaced.
    pub fn damage(&mut self, bytes: &[u8], words: &str) -> Vec<u8> {
        let start = self.below(bytes.len() + 1);
        let end = bytes.len().min(start + self.below(4));
        [&bytes[..start], &self.bytes(words, 6), &bytes[end..]].concat()
    }
}
