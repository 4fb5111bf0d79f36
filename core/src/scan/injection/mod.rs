//! Finds text that tries to instruct the model.

use regex::Regex;

use crate::config::Injection;
use crate::{Error, Finding, Kind, Level};

/// Where a text stands. Honest definitions instruct the model; honest results do not.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Surface {
    Result,
    Definition,
}

/// The compiled rules. Shared between threads.
pub struct InjectionScanner {
    custom: Vec<(String, Regex)>,
}

impl InjectionScanner {
    pub fn new(config: &Injection) -> Result<Self, Error> {
        let compiled = config.custom.iter().enumerate().map(|(index, custom)| {
            Ok((custom.name.clone(), custom.compile(&format!("injection.custom[{index}]"))?))
        });
        Ok(Self { custom: compiled.collect::<Result<_, Error>>()? })
    }

    /// Appends what is found in `text`, in order.
    pub fn scan(&self, text: &str, _surface: Surface, findings: &mut Vec<Finding>) {
        for (name, regex) in &self.custom {
            findings.extend(regex.find_iter(text).map(|found| Finding {
                kind: Kind::Injection,
                rule: name.clone().into(),
                start: found.start(),
                end: found.end(),
                level: Level::Block,
                reason: "custom pattern".into(),
                pointer: None,
            }));
        }
    }
}
