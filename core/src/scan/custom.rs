//! Compiles the patterns that users write in the config, for either detector.

use regex::{Regex, RegexBuilder};

use crate::Error;
use crate::config::CustomPattern;

impl CustomPattern {
    /// `place` is the entry's key path in the config.
    pub(crate) fn compile(&self, place: &str) -> Result<Regex, Error> {
        let mut builder = RegexBuilder::new(&self.pattern);
        for flag in self.flags.as_deref().unwrap_or("gi").chars() {
            match flag {
                'i' => builder.case_insensitive(true),
                'm' => builder.multi_line(true),
                's' => builder.dot_matches_new_line(true),
                // Every match is always wanted, and Unicode is always on.
                'g' | 'u' | 'd' => continue,
                _ => {
                    let problem = format!("unsupported flag `{flag}`; use any of `gimsu`");
                    return Err(Error::config(format!("{place}.flags"), problem));
                }
            };
        }
        let invalid = |problem: String| Error::config(format!("{place}.pattern"), problem);
        let regex = builder.build().map_err(|error| invalid(error.to_string()))?;
        if regex.is_match("") {
            return Err(invalid("the pattern matches empty text".into()));
        }
        Ok(regex)
    }
}
